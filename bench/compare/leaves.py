"""Measures what a hub's restart costs the hub and each of its leaves, all of which are real processes."""

import contextlib
import json
import re
import socket
import statistics
import time
import urllib.request
from pathlib import Path
from typing import Any

from servers import HOST, START_SECONDS, RunError, Server

SUBSCRIPTIONS = 100  # of the persistent session at each leaf


class Gateway(Server):
    """A gateway with a configuration file. It logs the port of its MQTT listener."""

    def __init__(self, program: str, directory: Path, listeners: list[str], more: str = "") -> None:
        super().__init__(directory)
        self.program = program
        self.write("trestle.toml", f'name = "{directory.name}"\nlisten = {json.dumps([f"mqtt://{HOST}:0", *listeners])}\n{more}')

    def launch(self) -> None:
        self.spawn(self.program, "serve", "--config", "trestle.toml", "--data", "data")

    def ready(self) -> bool:
        return self.has_logged('"ready"')

    def bytes_read(self) -> int:
        return int(Path(f"/proc/{self.pid}/io").read_text().split()[1])

    def connect(self, client_id: str) -> socket.socket:
        """Returns an MQTT 3.1.1 connection with a persistent session."""
        port = re.findall(r"mqtt://[\d.]+:(\d+)", self.log())[-1]
        client = socket.create_connection((HOST, int(port)), timeout=30)
        exchange(client, 0x10, text("MQTT") + bytes([4, 0, 0, 0]) + text(client_id), answer_size=4)
        return client


def text(value: str) -> bytes:
    return len(value).to_bytes(2, "big") + value.encode()


def exchange(client: socket.socket, kind: int, body: bytes, answer_size: int) -> None:
    """Sends a packet of under 16 KiB, and reads its answer."""
    length = bytes([len(body)]) if len(body) < 128 else bytes([len(body) % 128 + 128, len(body) // 128])
    client.sendall(bytes([kind]) + length + body)
    receive(client, answer_size)


def receive(client: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        more = client.recv(size - len(received))
        if not more:
            raise RunError("a gateway closed a connection")
        received += more
    return received


def subscribe(client: socket.socket, filters: list[str]) -> None:
    exchange(client, 0x82, b"\0\1" + b"".join(text(each) + b"\1" for each in filters), answer_size=4 + len(filters))


def publish(client: socket.socket, topic: str) -> None:
    exchange(client, 0x32, text(topic) + b"\0\1", answer_size=4)


def expect(client: socket.socket, topic: str) -> None:
    if text(topic) not in receive(client, 6 + len(topic)):
        raise RunError(f"another message came in place of that on {topic}")


def await_links(api: str, count: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.5)  # each question costs the hub some work for every leaf
        with urllib.request.urlopen(f"http://{api}/api/v1/bridges", timeout=30) as answer:
            if sum(link["state"] == "up" for link in json.load(answer)["items"]) == count:
                return
    raise RunError("not every leaf has connected")


def measure(program: str, folder: Path, first_port: int, count: int) -> dict[str, Any]:
    """Kills and restarts a hub, and then checks that a message still crosses to each leaf and from it."""
    address, api = f"bridge://{HOST}:{first_port}", f"{HOST}:{first_port + 1}"
    hub = Gateway(program, folder / "hub", [address, f"http://{api}"])
    bridge = f'[[bridge]]\nname = "up"\npeers = ["{address}"]\nleaf = true\nremote_prefix = "sites/{{}}/"'
    leaves = [Gateway(program, folder / f"leaf{i}", [], bridge.format(i)) for i in range(count)]
    with contextlib.ExitStack() as stack:
        stack.callback(hub.kill)
        hub.start()
        empty_hub = hub.anonymous_bytes()
        with hub.connect("collector") as collector:
            subscribe(collector, ["sites/+/reports"])
        devices = []
        for leaf in leaves:
            stack.callback(leaf.kill)
            leaf.start()
            devices.append(stack.enter_context(leaf.connect("device")))
            subscribe(devices[-1], [f"commands/{i}" for i in range(SUBSCRIPTIONS)])
        await_links(api, count)

        before = [(leaf.cpu_ms(), leaf.bytes_read()) for leaf in leaves]
        hub.kill()
        hub.start()
        await_links(api, count)
        run = {
            "leaves": count,
            "hub_cpu_ms_per_leaf": hub.cpu_ms() / count,
            "hub_anon_kib_per_leaf": (hub.anonymous_bytes() - empty_hub) / count / 1024,
            "leaf_cpu_ms": statistics.median(leaf.cpu_ms() - cpu for leaf, (cpu, _) in zip(leaves, before)),
            "leaf_bytes_read": statistics.median(leaf.bytes_read() - read for leaf, (_, read) in zip(leaves, before)),
            "leaf_anon_mib": statistics.median(leaf.anonymous_bytes() for leaf in leaves) / (1 << 20),
        }

        operator, collector = stack.enter_context(hub.connect("operator")), stack.enter_context(hub.connect("collector"))
        for i, device in enumerate(devices):
            publish(operator, f"sites/{i}/commands/0")
            expect(device, "commands/0")
            publish(device, "reports")
            expect(collector, f"sites/{i}/reports")
    return {key: round(value, 2) for key, value in run.items()}
