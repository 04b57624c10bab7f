"""Starts and ends a server's processes, in a folder of their own and on loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

ROOT = Path(__file__).resolve().parents[2]
DEBIAN_JARS = Path("/usr/share/java")
HOST = "127.0.0.1"
PORT_RANGE = 400
START_SECONDS = 120


class RunError(Exception):
    """One run failed. The others go on."""


class Missing(Exception):
    """A program is not installed. The text says how to get it."""


def version_in(text: str) -> str:
    found = re.search(r"\d+\.\d+(\.\d+)?", text)
    return found.group() if found else ""


def output_of(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    return done.stdout + done.stderr


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_ports(first: int) -> Iterator[int]:
    """Yields the start of four free ports, moving on each time: a killed broker's may linger."""
    while True:
        found = False
        for start in range(first, first + PORT_RANGE, 4):
            if all(is_free(start + i) for i in range(4)):
                found = True
                yield start
        if not found:
            sys.exit(f"compare: no free ports from {first} on; choose another --port")


class Server:
    """The processes that share a folder and a log. The last one started is the server itself."""

    kill_signal: ClassVar[signal.Signals] = signal.SIGKILL

    def __init__(self, directory: Path, user: int | None = None) -> None:
        self.dir = directory
        self.user = user  # the user and group to run as, if not our own
        self.children: list[subprocess.Popen[bytes]] = []
        self.log_start = 0
        directory.mkdir()
        if user is not None:
            os.chown(directory, user, user)
        self.write("log", "")

    def launch(self) -> None:
        raise NotImplementedError

    def ready(self) -> bool:
        raise NotImplementedError

    @property
    def pid(self) -> int:
        return self.children[-1].pid

    def cpu_ms(self) -> float:
        """Adds up its threads' run times, since a clock tick is far longer than a leaf's work."""
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6

    def wait_until_idle(self) -> None:
        """Returns after a second in which the server has used under 2% of a core."""
        for _ in range(int(START_SECONDS)):
            before = self.cpu_ms()
            time.sleep(1)
            if self.cpu_ms() - before < 20:
                return
        raise RunError(f"was still busy after {START_SECONDS} s without load")

    def anonymous_bytes(self) -> int:
        return self.memory("RssAnon")

    def resident_bytes(self) -> int:
        return self.memory("VmRSS")

    def memory(self, field: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        if found := re.search(rf"{field}:\s*(\d+)", status):
            return int(found[1]) * 1024
        raise RunError("ended: " + self.log()[-150:])

    def write(self, name: str, text: str) -> str:
        path = self.dir / name
        path.write_text(text)
        if self.user is not None:
            os.chown(path, self.user, self.user)
        return str(path)

    def log(self) -> str:
        return (self.dir / "log").read_text(errors="replace")

    def has_logged(self, text: str) -> bool:
        """Whether text has appeared since the latest start."""
        return text in self.log()[self.log_start:]

    def spawn(self, *argv: str, env: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        with open(self.dir / "log", "a") as log:
            try:
                child = subprocess.Popen(
                    argv, cwd=self.dir, env={**os.environ, **(env or {})}, start_new_session=True,
                    user=self.user, group=self.user, extra_groups=None if self.user is None else [],
                    stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            except OSError as error:
                raise RunError(f"did not start: {error}") from error
        self.children.append(child)
        return child

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if self.children[-1].poll() is not None or time.monotonic() > deadline:
                raise RunError("did not start: " + self.log()[-150:])
            time.sleep(0.005)

    def start(self) -> float:
        """Returns the seconds until the server was ready."""
        started = time.monotonic()
        self.log_start = len(self.log())
        self.launch()
        self.wait_until(self.ready)
        return time.monotonic() - started

    def stop(self) -> None:
        """Asks the server to end, and waits for it."""
        self.children[-1].terminate()
        try:
            self.children[-1].wait(START_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise RunError("did not stop: " + self.log()[-150:]) from error
        self.kill()

    def kill(self) -> None:
        while self.children:
            child = self.children.pop()
            if child.returncode is None:
                os.killpg(child.pid, self.kill_signal)
                child.wait()
