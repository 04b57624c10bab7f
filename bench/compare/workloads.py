"""What each workload asks of a broker, and which of its figures are shown. The load is in loadgen and jms."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

SYNC_DELAY_MS = 50  # what sync-check adds to each of the broker's syncs

Columns = dict[str, str]  # loadgen's key to a heading; ratios are taken on the first

RATE: Columns = {
    "msgs_per_s": "msg/s", "cpu_us_per_msg": "CPU µs/msg", "peak_rss_mib": "peak RSS MiB",
    "broker_cores": "broker cores", "loadgen_cores": "loadgen cores", "other_cores": "other cores",
}
LATENCY: Columns = {
    "p99_us": "p99 µs", "p50_us": "p50 µs", "p999_us": "p99.9 µs",
    "cpu_us_per_msg": "CPU µs/msg", "other_cores": "other cores",
}
IDLE: Columns = {"kib_per_conn": "KiB/connection", "peak_rss_mib": "peak RSS MiB", "connects_per_s": "connects/s"}
BACKLOG: Columns = {
    "peak_anon_mib": "peak anon MiB", "peak_rss_mib": "peak RSS MiB",
    "fill_msgs_per_s": "fill msg/s", "fill_cpu_us_per_msg": "fill CPU µs/msg",
    "drain_msgs_per_s": "drain msg/s", "drain_cpu_us_per_msg": "drain CPU µs/msg",
}
CRASH: Columns = {"lost": "lost", "acknowledged": "acknowledged", "duplicated": "duplicated"}
SYNC: Columns = {"syncs_per_msg": "syncs/msg", "ms_per_ack": f"ms/ack with syncs slowed by {SYNC_DELAY_MS} ms"}
BODIES: Columns = {"msgs_per_s": "msg/s", "mib_per_s": "MiB/s", **RATE}
DISK_BODIES: Columns = {
    "msgs_per_s": "msg/s", "mib_per_s": "MiB/s", "disk_mib_per_s": "disk's MiB/s", "over_disk": "÷ disk", **RATE,
}
TOPICS: Columns = {
    "msgs_per_s": "msg/s", "cached_msgs_per_s": "cached msg/s", "cached_ratio": "cached ÷ many",
    "topics": "topics reached", "changes_per_s": "subscription changes/s", **RATE,
}
SUSTAINED: Columns = {
    "msgs_per_s": "msg/s", "first_msgs_per_s": "first tenth", "last_msgs_per_s": "last tenth",
    "last_over_first": "last ÷ first", "peak_disk_mib": "peak disk MiB", "peak_anon_mib": "peak anon MiB",
    "cpu_us_per_msg": "CPU µs/msg", "other_cores": "other cores",
}
GROWTH: Columns = {
    "us_per_item": "µs/item", "items": "items", "cpu_us_per_item": "CPU µs/item",
    "anon_bytes_per_item": "anon B/item", "peak_anon_mib": "peak anon MiB",
}
STORED_GROWTH: Columns = {
    **GROWTH, "restarted_anon_bytes_per_item": "anon B/item after a start",
    "start_after_stop_ms": "start ms after a stop", "start_after_kill_ms": "start ms after kill -9",
}
USERS_MEMORY: Columns = {
    "rss_bytes_per_user": "resident B/user", "anon_bytes_per_user": "anon B/user", "items": "users",
    "start_ms": "start ms", "empty_start_ms": "start ms with none", "us_per_item": "µs to add a user",
}
USERS_PUBLISH: Columns = {
    "many_over_one": "many users ÷ one", "users": "users", "msgs_per_s": "msg/s", "one_msgs_per_s": "msg/s with one",
    "cpu_us_per_msg": "CPU µs/msg", "one_cpu_us_per_msg": "CPU µs/msg with one", "other_cores": "other cores",
}
USERS_LOGIN: Columns = {"cpu_us_per_item": "CPU µs/login", "items": "logins", "logins_per_s": "logins/s"}
LEAVES: Columns = {
    "leaf_cpu_ms": "leaf's CPU ms", "leaves": "leaves", "leaf_bytes_read": "bytes that a leaf reads", "leaf_anon_mib": "leaf's anon MiB",
    "hub_cpu_ms_per_leaf": "hub's CPU ms/leaf", "hub_anon_kib_per_leaf": "hub's anon KiB/leaf",
}
COST: Columns = {"cpu_us_per_item": "CPU µs/item", "count": "size", "items": "items", "us_per_item": "µs/item"}
STALL: Columns = {
    "stall_ms": "longest stall ms", "count": "sessions", "quiet_stall_ms": "longest ms with no broadcast",
    "broadcast_ms": "ms/broadcast",
}
LINKS: Columns = {"cpu_us_per_msg": "CPU µs/msg", "links": "links", **RATE}
SERIES: Columns = {"msgs_per_s_over_time": "msg/s", "disk_mib_over_time": "peak disk MiB"}  # a figure for each tenth


@dataclass(frozen=True)
class Workload:
    name: str
    pub: str  # the publishers' protocol
    sub: str  # the subscribers'
    columns: Columns
    best: Callable[[Iterable[float]], float] | None = max  # None where a ratio would mean nothing
    durable: bool = False
    load: str = ""  # loadgen's name for it, if that is another
    needs: str = ""  # one of a broker's features
    size: int = 0  # body bytes, if they are what it is about
    count: int = 0  # of devices, connections, subscriptions or stored things
    timeout: int = 70  # seconds for one run of loadgen
    links: int = 0  # of the one broker that is measured, if they are what it is about

    @property
    def usual(self) -> str:
        """The name of the same workload at its usual size."""
        return re.sub(r"-\d+x$", "", self.name)

    @property
    def restarts(self) -> bool:
        """Whether the broker must keep its messages through a kill."""
        return self.name == "crash" or self.columns is STORED_GROWTH

    @property
    def lead(self) -> str:
        return next(iter(self.columns))

    @property
    def mode(self) -> str:
        return self.load or self.name

    @property
    def bridged(self) -> bool:
        """Whether its consumers are on a second broker."""
        return self.needs in ("bridge", "mqtt-bridge")

    @property
    def jms(self) -> bool:
        """Whether the Java client generates its load, in place of loadgen."""
        return self.pub == "openwire"

    @property
    def transport(self) -> str:
        return self.needs if self.needs in ("tls", "ws") else "tcp"

    @property
    def many_connections(self) -> bool:
        return self.mode in ("idle", "fleet-qos0", "fleet-qos1")


def bodies(label: str, size: int) -> list[Workload]:
    stored = DISK_BODIES if size >= 64 << 10 else BODIES
    return [
        Workload(f"body-{label}", "mqtt", "mqtt", BODIES, load="mqtt-qos0", size=size),
        Workload(f"body-{label}-durable", "mqtt", "mqtt", stored, durable=True, load="mqtt-qos1-durable", size=size),
    ]


def growth(what: str, protocol: str, usual: int) -> list[Workload]:
    stored = what != "connections"
    return [
        Workload(name, protocol, protocol, STORED_GROWTH if stored else GROWTH, min, durable=stored,
                 load=what if stored else "idle", count=count, timeout=1800)
        for name, count in ((what, usual), (f"{what}-10x", 10 * usual))
    ]


def cost(what: str, protocol: str, usual: int, larger: int) -> list[Workload]:
    mode = f"cost-{what}"
    return [
        Workload(name, protocol, protocol, COST, min, durable=True, load=mode, needs="costs", count=count, timeout=300)
        for name, count in ((mode, usual), (f"{mode}-{round(larger / usual)}x", larger))
    ]


CORE = [
    Workload("mqtt-qos0", "mqtt", "mqtt", RATE),
    Workload("mqtt-fanout", "mqtt", "mqtt", RATE),
    Workload("mqtt-qos1-durable", "mqtt", "mqtt", RATE, durable=True),
    Workload("stomp-topic", "stomp", "stomp", RATE),
    Workload("stomp-queue-durable", "stomp", "stomp", RATE, durable=True),
    Workload("stomp-queue-sync1", "stomp", "stomp", RATE, durable=True),
    Workload("jms-topic", "openwire", "openwire", RATE),
    Workload("jms-queue-durable", "openwire", "openwire", RATE, durable=True),
    Workload("virtual-topic", "mqtt", "stomp", RATE, durable=True),
    Workload("bridged-qos0", "mqtt", "mqtt", RATE, load="mqtt-qos0", needs="bridge"),
    Workload("bridged-queue", "stomp", "stomp", RATE, durable=True, load="stomp-queue-durable", needs="bridge"),
    Workload("latency", "mqtt", "mqtt", LATENCY, min),
    Workload("idle", "mqtt", "mqtt", IDLE, min, count=10_000),
    Workload("backlog", "stomp", "stomp", BACKLOG, min, durable=True, count=100_000),
    Workload("crash", "mqtt", "mqtt", CRASH, None, durable=True),
]
REAL = [
    Workload("fleet-qos0", "mqtt", "mqtt", RATE, count=10_000, timeout=180),
    Workload("fleet-qos1", "mqtt", "mqtt", RATE, durable=True, count=10_000, timeout=180),
    Workload("many-topics", "mqtt", "mqtt", TOPICS, count=100_000, timeout=300),
    *bodies("16", 16), *bodies("4k", 4 << 10), *bodies("64k", 64 << 10), *bodies("1m", 1 << 20),
    Workload("mqtt5", "mqtt", "mqtt", RATE, needs="mqtt5"),
    Workload("mqtt-qos2", "mqtt", "mqtt", RATE, durable=True, needs="qos2"),
    Workload("websocket", "mqtt", "mqtt", RATE, load="mqtt-qos0", needs="ws"),
    Workload("tls", "mqtt", "mqtt", RATE, load="mqtt-qos0", needs="tls"),
    Workload("idle-websocket", "mqtt", "mqtt", IDLE, min, load="idle", needs="ws", count=10_000, timeout=180),
    Workload("idle-tls", "mqtt", "mqtt", IDLE, min, load="idle", needs="tls", count=10_000, timeout=180),
    Workload("selectors", "stomp", "stomp", RATE, durable=True, needs="selectors"),
]
GROWING = [
    *growth("connections", "mqtt", 10_000), *growth("sessions", "mqtt", 100_000), *growth("retained", "mqtt", 100_000),
    *growth("queues", "stomp", 10_000), *growth("stored", "stomp", 1_000_000),
    Workload("leaves", "mqtt", "mqtt", LEAVES, None, needs="leaves", count=20),
    Workload("leaves-10x", "mqtt", "mqtt", LEAVES, None, needs="leaves", count=200),
]
COSTS = [
    *cost("absent", "mqtt", 1000, 30_000), *cost("backlogs", "stomp", 150, 1500),
    *cost("ack-anywhere", "stomp", 5000, 50_000), *cost("ack-newest", "stomp", 10_000, 99_000),
    *cost("abort", "stomp", 10_000, 99_000), *cost("close", "stomp", 1000, 10_000),
    Workload("broadcast-stall", "mqtt", "mqtt", STALL, min, durable=True, needs="costs", count=100_000, timeout=300),
    Workload("links", "stomp", "stomp", LINKS, min, durable=True, load="stomp-queues", needs="bridge", links=1),
    Workload("links-4x", "stomp", "stomp", LINKS, min, durable=True, load="stomp-queues", needs="bridge", links=4),
]
USERS = [
    Workload("users-memory", "mqtt", "mqtt", USERS_MEMORY, min, needs="users", count=1_000_000, timeout=300),
    Workload("users-publish", "mqtt", "mqtt", USERS_PUBLISH, needs="users", count=1_000_000, timeout=300),
    Workload("users-login", "mqtt", "mqtt", USERS_LOGIN, min, needs="users", count=50_000, timeout=300),
]
UNGROUPED = [
    Workload("bridged-to-mosquitto", "mqtt", "mqtt", RATE, durable=True, load="mqtt-qos1-durable", needs="mqtt-bridge"),
    Workload("sustained", "stomp", "stomp", SUSTAINED, durable=True, count=1_000_000, timeout=900),
    Workload("sync-check", "mqtt", "mqtt", SYNC, None, durable=True),
    Workload("sync-check-stomp", "stomp", "stomp", SYNC, None, durable=True),
]

WORKLOADS: dict[str, Workload] = {
    workload.name: workload for workload in (*CORE, *REAL, *GROWING, *COSTS, *USERS, *UNGROUPED)
}
GROUPS: dict[str, list[str]] = {
    group: [workload.name for workload in members]
    for group, members in (("core", CORE), ("real", REAL), ("growth", GROWING), ("costs", COSTS), ("users", USERS))
}
