"""Runs one workload against one fresh broker."""

import argparse
import contextlib
import json
import math
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jms
import leaves
from brokers import ADMIN_NAME, ADMIN_PASSWORD, Broker, Mosquitto
from servers import RunError, Server, free_ports
from workloads import DISK_BODIES, STORED_GROWTH, SYNC_DELAY_MS, Workload

DISK_BLOCK = 4 << 20  # bytes between the syncs that measure the disk's own rate

Run = dict[str, Any]  # loadgen's line of JSON; it has "error" if the run was faulty


@contextlib.contextmanager
def background(*argv: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def result_of(loadgen: subprocess.Popen[str]) -> Run:
    output, errors = loadgen.communicate()
    if not output:
        raise RunError("loadgen: " + errors[:300])
    run: Run = json.loads(output)
    return run


def checked(run: Run) -> Run:
    """Ends a workload of several steps at the first faulty one."""
    if "error" in run:
        raise RunError(run["error"])
    return run


def restart(broker: Broker) -> int:
    """Stops the broker cleanly, and returns the milliseconds that it then takes to start."""
    broker.stop()
    return round(broker.start() * 1000)


def count_of(workload: Workload, options: argparse.Namespace) -> int:
    asked = options.connections if workload.name.startswith("idle") else {"backlog": options.backlog}.get(workload.name)
    count: int = asked or math.ceil(workload.count * options.scale)
    if workload.many_connections:  # a broker needs descriptors for its files too
        return min(count, resource.getrlimit(resource.RLIMIT_NOFILE)[1] * 17 // 20)
    return count


class Runner:
    def __init__(self, options: argparse.Namespace, loadgen: Path) -> None:
        self.options, self.loadgen = options, loadgen
        self.ports = free_ports(options.port)

    def run(self, kind: type[Broker], path: str, workload: Workload) -> Run:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=self.options.dir)))
            if workload.needs == "leaves":
                return self.with_leaves(path, folder, count_of(workload, self.options))
            broker = kind(path, folder / "broker", workload, next(self.ports))
            if workload.needs == "mqtt-bridge":
                broker.bridged_to = [Mosquitto(Mosquitto.find(), folder / "far", workload, next(self.ports))]
            elif workload.bridged:
                broker.bridged_to = [kind(path, folder / f"far{i}", workload, next(self.ports)) for i in range(workload.links or 1)]
            if kind.store:
                folder.chmod(0o711)  # the database may run as another user
                broker.database = kind.store(folder / "database", next(self.ports))
            servers: list[Server] = [server for server in (broker.database, *broker.bridged_to, broker) if server]
            try:
                if workload.transport == "tls":
                    broker.certificate.make()
                for server in servers:
                    stack.callback(server.kill)
                    server.start()
                run = self.exercise(broker)
            except RunError as error:
                run = {"error": str(error)}
            if "error" in run and "lost" not in run:
                run["logs"] = {server.dir.name: server.log()[-3000:] for server in servers}
            return run

    def with_leaves(self, path: str, folder: Path, count: int) -> Run:
        try:
            return leaves.measure(path, folder, next(self.ports), count)
        except (RunError, OSError) as error:
            return {"error": str(error)}

    def exercise(self, broker: Broker) -> Run:
        workload = broker.workload
        if workload.name == "crash":
            return self.crash(broker)
        if workload.name.startswith("sync-check"):
            return self.sync_check(broker)
        if workload.columns is STORED_GROWTH:
            return self.grow(broker)
        if workload.needs == "users":
            steps = {"users-memory": self.users_memory, "users-publish": self.users_publish, "users-login": self.users_login}
            return steps[workload.name](broker, count_of(workload, self.options))
        if workload.jms:
            return self.jms_load(broker)
        if workload.columns is DISK_BODIES:
            return self.beside_disk(broker)
        if workload.links:
            return {**self.plain_load(broker), "links": workload.links}
        return self.plain_load(broker)

    def plain_load(self, broker: Broker) -> Run:
        workload = broker.workload
        warmup = broker.warmup if self.options.warmup is None else self.options.warmup
        return self.load(broker, workload.mode, "-count", count_of(workload, self.options),
                         "-warmup", f"{1 if workload.mode == 'idle' else warmup}s",
                         "-duration", f"{self.duration_of(workload)}s", "-settle", "3s" if workload.bridged else "100ms")

    def duration_of(self, workload: Workload) -> float:
        return float(self.options.sustain if workload.name == "sustained" else self.options.duration)

    def load_command(self, broker: Broker, mode: str, *flags: object) -> list[object]:
        timeout = self.options.timeout or broker.workload.timeout + self.duration_of(broker.workload)
        measured = [broker] if broker.workload.links else [broker, *broker.bridged_to]
        return [
            self.loadgen, mode, "-pub-addr", broker.addr(broker.workload.pub),
            "-sub-addr", ",".join(each.addr(broker.workload.sub) for each in broker.bridged_to or [broker]),
            "-pid", ",".join(str(each.pid) for each in measured),
            "-transport", broker.workload.transport, "-ca", broker.certificate.file, "-dir", broker.dir,
            "-size", broker.workload.size or self.options.size, "-inflight", self.options.inflight,
            "-timeout", f"{timeout}s", *flags,
        ]

    def load(self, broker: Broker, mode: str, *flags: object) -> Run:
        with background(*self.load_command(broker, mode, *flags)) as loadgen:
            return result_of(loadgen)

    def jms_load(self, broker: Broker) -> Run:
        options = self.options
        warmup = max(broker.warmup, jms.CLIENT_WARMUP) if options.warmup is None else options.warmup
        command = jms.load_command(
            workload=broker.workload.name, url=f"tcp://{broker.addr('openwire')}", pid=broker.pid,
            size=options.size or 128, inflight=options.inflight, warmup=warmup, duration=options.duration,
            timeout=options.timeout or broker.workload.timeout + warmup + options.duration)
        with background(*command) as client:
            return result_of(client)

    def beside_disk(self, broker: Broker) -> Run:
        """Measures the disk first, while the broker has nothing to write, and then compares the load's rate with it."""
        disk = checked(self.load(broker, "fsync", "-size", DISK_BLOCK, "-duration", "2s"))
        rate = max(disk["append_syncs_per_s"], disk["overwrite_syncs_per_s"]) * DISK_BLOCK / (1 << 20)
        run = self.plain_load(broker)
        return {**run, "disk_mib_per_s": round(rate, 1), "over_disk": round(run.get("mib_per_s", 0) / rate, 3)}

    def crash(self, broker: Broker) -> Run:
        """Kills the broker in mid-stream, restarts it, and counts the acknowledged messages that are gone."""
        with background(*self.load_command(broker, "offline-fill", "-run", 1, "-count", 8000)) as loadgen:
            time.sleep(2.6)
            broker.kill()
            filled = result_of(loadgen)
        if not filled.get("confirmed"):
            raise RunError(filled.get("error", "nothing was acknowledged"))
        broker.start()
        drained = self.load(broker, "offline-drain", "-run", 1, "-count", filled["confirmed"], "-quiet", "3s")
        return {**drained, "acknowledged": filled["confirmed"]}

    def grow(self, broker: Broker) -> Run:
        """Fills the broker, times its start after a kill and after a stop, and checks that it has kept everything."""
        count = count_of(broker.workload, self.options)
        flags = ("-run", 1, "-count", count, "-quiet", "30s")
        empty = broker.anonymous_bytes()
        run = self.load(broker, f"{broker.workload.mode}-fill", *flags)
        if "error" in run:
            return run
        broker.kill()
        run["start_after_kill_ms"] = round(broker.start() * 1000)
        run["start_after_stop_ms"] = restart(broker)
        run["restarted_anon_bytes_per_item"] = round((broker.anonymous_bytes() - empty) / count, 1)
        return {**self.load(broker, f"{broker.workload.mode}-check", *flags), **run}

    def add_users(self, broker: Broker, count: int, batch: int = 1) -> Run:
        """Stores users with generated passwords. Each batch has its own names."""
        return checked(self.load(broker, "users-fill", "-count", count, "-run", batch, "-api-addr", broker.addr("aux1"),
                                 "-login", f"{ADMIN_NAME}:{ADMIN_PASSWORD}"))

    def users_memory(self, broker: Broker, count: int) -> Run:
        """Compares a restarted broker that has stored users with one that has none, and has a sample of them log in."""
        empty_start_ms = restart(broker)
        time.sleep(1)
        empty_resident, empty_anonymous = broker.resident_bytes(), broker.anonymous_bytes()
        run = self.add_users(broker, count)
        run["empty_start_ms"], run["start_ms"] = empty_start_ms, restart(broker)
        time.sleep(1)
        run["rss_bytes_per_user"] = round((broker.resident_bytes() - empty_resident) / count, 1)
        run["anon_bytes_per_user"] = round((broker.anonymous_bytes() - empty_anonymous) / count, 1)
        checked(self.load(broker, "users-login", "-count", 1000))
        return run

    def users_publish(self, broker: Broker, count: int) -> Run:
        """Publishes as a stored user who is the only one, and then as one of many. The broker restarts before each."""
        self.add_users(broker, 1)
        login = (broker.dir / "logins").read_text().strip()
        warmup = broker.warmup if self.options.warmup is None else self.options.warmup

        def publish() -> Run:
            restart(broker)
            broker.wait_until_idle()  # The store goes on sorting the users that have just been added.
            return checked(self.load(broker, "mqtt-qos0", "-login", login,
                                     "-warmup", f"{warmup}s", "-duration", f"{self.options.duration}s"))

        one = publish()
        self.add_users(broker, max(count - 1, 1), batch=2)
        many = publish()
        return {
            **many, "users": max(count, 2), "many_over_one": round(many["msgs_per_s"] / one["msgs_per_s"], 3),
            "one_msgs_per_s": one["msgs_per_s"], "one_cpu_us_per_msg": one["cpu_us_per_msg"],
        }

    def users_login(self, broker: Broker, count: int) -> Run:
        """Has every stored user log in once, at a restarted broker that has seen none of their passwords."""
        self.add_users(broker, count)
        restart(broker)
        return self.load(broker, "users-login")

    def sync_check(self, broker: Broker) -> Run:
        """Slows every sync down. If a lone publisher's acknowledgements slow down too, they wait for the disk."""
        if not shutil.which("strace"):
            raise RunError("strace is missing: apt-get install strace")
        calls, trace, count = "fsync,fdatasync,msync", broker.dir / "trace", 40
        with background("strace", "-f", "-o", trace, "-e", f"trace={calls}", "-p", broker.pid,
                        "-e", f"inject={calls}:delay_exit={SYNC_DELAY_MS * 1000}") as tracer:
            assert tracer.stderr
            if "attached" not in (line := tracer.stderr.readline()):
                raise RunError(line.strip())
            time.sleep(0.5)
            run = self.load(broker, f"sync-{broker.workload.pub}", "-count", count, "-quiet", "20s")
            tracer.terminate()
            tracer.communicate()
        return {**run, "syncs_per_msg": trace.read_text().count("sync(") / count}
