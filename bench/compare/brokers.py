"""How each broker is found, set up and started."""

import json
import os
import resource
import secrets
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from certificates import Certificate
from databases import USER, Database, MariaDB, PostgreSQL
from servers import DEBIAN_JARS, HOST, ROOT, Missing, Server, accepts, output_of, version_in
from workloads import WORKLOADS, Workload

ADMIN_NAME, ADMIN_PASSWORD = "admin", secrets.token_hex()  # the login that adds stored users
MOSQUITTO_IN_FLIGHT = 1000  # Mosquitto's window for each connection, which a bridge to it is given too


class Broker(Server):
    """One broker, set up for one workload."""

    program: ClassVar[str]
    variable: ClassVar[str]  # of the environment; it names another place for the program
    install: ClassVar[str]
    version_argument: ClassVar[str] = "--version"
    protocols: ClassVar[Sequence[str]] = ("mqtt",)
    only: ClassVar[Sequence[str] | None] = None  # the workloads it runs, if not all that its protocols allow
    features: ClassVar[Sequence[str]]  # of those that workloads need; with "bridge" it can dial self.far
    syncs: ClassVar[bool] = True  # whether a message is on disk before it is acknowledged
    warmup: ClassVar[float] = 1  # seconds
    store: ClassVar[type[Database] | None] = None  # None for the broker's own files
    peer: ClassVar[bool] = True  # False for the build that is being measured
    compared_in_full: ClassVar[bool] = False  # whether a table shows the ratio to each of its figures

    def __init__(self, path: str, directory: Path, workload: Workload, first_port: int) -> None:
        super().__init__(directory)
        self.path, self.workload = path, workload
        self.ports = {name: first_port + i for i, name in enumerate(("mqtt", "stomp", "aux1", "aux2"))}
        self.ports["openwire"] = self.ports["aux2"]  # no broker with OpenWire has another use for it
        self.bridged_to: list[Broker] = []
        self.database: Database | None = None
        self.certificate = Certificate(directory)  # made only for TLS

    @classmethod
    def find(cls) -> str:
        if path := shutil.which(os.environ.get(cls.variable) or cls.program):
            return os.path.abspath(path)
        raise Missing(f"{cls.install} ({cls.variable} names the program)")

    @classmethod
    def version(cls, path: str) -> str:
        return version_in(output_of(path, cls.version_argument))

    @classmethod
    def speaks_openwire(cls, path: str) -> bool:
        return False

    @classmethod
    def runs(cls, path: str, workload: Workload) -> bool:
        spoken = cls.speaks_openwire(path) if workload.jms else {workload.pub, workload.sub} <= set(cls.protocols)
        able = spoken and workload.needs in ("", *cls.features) and (not workload.links or "costs" in cls.features)
        return able and (cls.only is None or workload.name in cls.only)

    @property
    def far(self) -> "Broker | None":
        """The first broker that this one bridges to. Only Trestle is set up for several."""
        return self.bridged_to[0] if self.bridged_to else None

    @property
    def name(self) -> str:
        return self.dir.name

    def addr(self, port: str) -> str:
        return f"{HOST}:{self.ports[port]}"

    def ready(self) -> bool:
        listeners = [*self.protocols, "openwire"] if self.workload.jms else self.protocols
        return all(accepts(self.ports[protocol]) for protocol in listeners)


class Trestle(Broker):
    program, variable, install = str(ROOT / "bin/trestle"), "TRESTLE", "make build"
    protocols, peer = ("mqtt", "stomp"), False
    features = ("bridge", "mqtt-bridge", "mqtt5", "qos2", "ws", "tls", "selectors", "users", "leaves", "costs")

    @classmethod
    def version(cls, path: str) -> str:
        return "".join(output_of(path, "version").split()[1:2])

    @classmethod
    def speaks_openwire(cls, path: str) -> bool:
        """Earlier builds lack the protocol, and their version may be only a commit's hash, so this reads the program."""
        return b"trestle/protocols/openwire" in Path(path).read_bytes()

    @classmethod
    def runs(cls, path: str, workload: Workload) -> bool:
        if workload.needs == "users" and b"/api/v1/users" not in Path(path).read_bytes():
            return False  # an earlier build, which stores no users
        if workload.needs == "leaves" and b"remote_prefix" not in Path(path).read_bytes():
            return False  # an earlier build, which has no leaves
        if workload.needs == "mqtt-bridge" and b"trestle/bridge/foreign" not in Path(path).read_bytes():
            return False  # an earlier build, which bridges only to gateways
        return super().runs(path, workload)

    def ready(self) -> bool:
        return super().ready() and (self.workload.needs != "users" or self.has_logged('"ready"'))

    def launch(self) -> None:
        flags = ["--store", self.database.url()] if self.database else ["--data", str(self.dir / "data")]
        if self.workload.needs == "bridge":
            flags += ["--name", self.name, "--listen", f"bridge://{self.addr('aux1')}"]
        if self.workload.jms:
            flags += ["--listen", f"openwire://{self.addr('openwire')}"]
        if self.far and self.workload.needs == "mqtt-bridge":
            flags += ["--config", self.write("trestle.toml", f"""
[[bridge]]
name = "bench"
peers = ["mqtt://{self.far.addr('mqtt')}"]
max_in_flight = {MOSQUITTO_IN_FLIGHT}

[[bridge.route]]
match = "bench/#"
""")]
        elif self.far:
            flags += ["--config", self.write("trestle.toml", "".join(f"""
[[bridge]]
name = "{far.name}"
peers = ["bridge://{far.addr('aux1')}"]
""" for far in self.bridged_to))]
        if self.workload.needs == "users":
            flags += ["--listen", f"http://{self.addr('aux1')}", "--config", self.write("trestle.toml", f"""
[[role]]
name = "device"
publish = ["/topic/bench.>", "/topic/plant.%u.>"]
subscribe = ["/topic/bench.>", "/topic/commands.%u"]

[[user]]
name = "{ADMIN_NAME}"
password = "{ADMIN_PASSWORD}"
admin = true
""")]
        scheme = {"tcp": "mqtt", "tls": "mqtt+tls", "ws": "ws"}[self.workload.transport]
        tls = {"TRESTLE_TLS_CERT": self.certificate.file, "TRESTLE_TLS_KEY": self.certificate.key}
        self.spawn(self.path, "serve", *flags,
                   "--listen", f"stomp://{self.addr('stomp')}", "--listen", f"{scheme}://{self.addr('mqtt')}",
                   env=tls if self.workload.transport == "tls" else None)


class TrestleBefore(Trestle):
    program, variable, install = "", "TRESTLE_BEFORE", "keep a copy of an earlier bin/trestle"
    peer = True


class Mosquitto(Broker):
    program, variable, install = "mosquitto", "MOSQUITTO", "apt-get install mosquitto"
    version_argument, features = "-h", ("bridge", "mqtt-bridge", "mqtt5", "qos2", "ws", "tls")
    syncs = False  # it can only write snapshots

    def launch(self) -> None:
        qos = int(self.workload.durable)
        bridge = f"connection bench\naddress {self.far.addr('mqtt')}\ntopic bench/# out {qos}" if self.far else ""
        transport = {
            "tcp": "",
            "tls": f"certfile {self.certificate.file}\nkeyfile {self.certificate.key}",
            # It does not start with a WebSocket listener alone.
            "ws": f"protocol websockets\nsocket_domain ipv4\nlistener {self.ports['aux1']} {HOST}",
        }[self.workload.transport]
        self.spawn(self.path, "-c", self.write("mosquitto.conf", f"""
listener {self.ports['mqtt']} {HOST}
{transport}
allow_anonymous true
{'user root' if os.geteuid() == 0 else ''}
log_type error
max_inflight_messages {MOSQUITTO_IN_FLIGHT}
max_queued_messages 100000
set_tcp_nodelay {str(self.workload.name == 'latency').lower()}
persistence {str(self.workload.durable).lower()}
persistence_location {self.dir}/
autosave_interval 1
{bridge}
"""))


class FlashMQ(Broker):
    program, variable, install = "flashmq", "FLASHMQ", "install the FlashMQ project's package"
    features, compared_in_full = ("bridge", "mqtt5", "qos2", "ws", "tls"), True
    syncs = False  # it can only write snapshots, and is set up to write none
    only = [name for name, workload in WORKLOADS.items() if not workload.restarts and name != "sync-check"]

    def bridge(self) -> str:
        return f"""
bridge {{
  address {HOST}
  port {self.far.ports['mqtt']}
  publish bench/# 0
}}""" if self.far else ""

    def launch(self) -> None:
        transport = {
            "tcp": "protocol mqtt",
            "tls": f"protocol mqtt\n  fullchain {self.certificate.file}\n  privkey {self.certificate.key}",
            "ws": "protocol websockets",
        }[self.workload.transport]
        self.spawn(self.path, "-c", self.write("flashmq.conf", f"""
allow_anonymous true
log_level error
rlimit_nofile {resource.getrlimit(resource.RLIMIT_NOFILE)[0]}
client_max_write_buffer_size {64 << 20}
max_qos_msg_pending_per_client 30000
max_qos_bytes_pending_per_client {64 << 20}
listen {{
  {transport}
  inet_protocol ip4
  inet4_bind_address {HOST}
  port {self.ports['mqtt']}
  tcp_nodelay {str(self.workload.name == 'latency').lower()}
}}
{self.bridge()}
"""))


class Nats(Broker):
    program, variable = "nats-server", "NATS_SERVER"
    install = "go install github.com/nats-io/nats-server/v2@v2.15.3"
    features = ("qos2", "ws", "tls")

    def ready(self) -> bool:
        return self.has_logged("Server is ready") and super().ready()

    def launch(self) -> None:
        sync = ", sync_interval: always" if self.syncs and self.workload.durable else ""
        transport = self.workload.transport
        tls = f', tls {{ cert_file: "{self.certificate.file}", key_file: "{self.certificate.key}" }}'
        websocket = f'websocket {{ listen: "{self.addr("mqtt")}", no_tls: true }}'
        self.spawn(self.path, "-c", self.write("nats.conf", f"""
server_name: bench
listen: "{self.addr('aux1')}"
jetstream {{ store_dir: "{self.dir}/data"{sync} }}
max_payload: 8MB
max_connections: 200000
mqtt {{ listen: "{self.addr('aux2' if transport == 'ws' else 'mqtt')}", max_ack_pending: 1000{tls if transport == 'tls' else ''} }}
{websocket if transport == 'ws' else ''}
"""))


class RabbitMQ(Broker):
    program, variable = "rabbitmq-server", "RABBITMQ_SERVER"
    install = "micromamba create -p DIR -c conda-forge rabbitmq-server"
    protocols, warmup = ("mqtt", "stomp"), 2
    features = ("mqtt5", "ws", "tls")

    @staticmethod
    def script(path: str) -> Path:
        """The real start script: packagers' wrappers switch user and directory."""
        real = Path(path).resolve()
        if real.parent == Path("/usr/lib/rabbitmq/bin") or real.parent == Path("/usr/sbin"):
            return Path("/usr/lib/rabbitmq/bin/rabbitmq-server").resolve()
        return real.with_name("rabbitmq-server")

    @classmethod
    def version(cls, path: str) -> str:
        return version_in("".join(p.name for p in cls.script(path).parent.parent.glob("plugins/rabbit-*")))

    def ready(self) -> bool:
        return self.has_logged("completed with") and super().ready()

    def write_definitions(self, kind: str) -> str:
        # It has no virtual topics; queues bound to the topic exchange do the same job.
        groups = "ABC" if self.workload.name == "virtual-topic" else ""
        bound = [f"Consumer.{group}.VirtualTopic.Orders" for group in groups]
        # Producers that race to create one quorum queue can be disconnected.
        queues = ["bench.backlog"] if self.workload.mode in ("backlog", "sustained", "stored") else bound
        return self.write("definitions.json", json.dumps({
            "vhosts": [{"name": "/", "metadata": {"default_queue_type": kind}}],
            "users": [{"name": "guest", "password": "guest", "tags": []}],
            "permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
            "queues": [{"name": q, "vhost": "/", "durable": True, "auto_delete": False,
                        "arguments": {"x-queue-type": kind}} for q in queues],
            "bindings": [{"source": "amq.topic", "vhost": "/", "destination": q, "destination_type": "queue",
                          "routing_key": "VirtualTopic.Orders", "arguments": {}} for q in bound],
        }))

    def mqtt_listener(self) -> str:
        return {
            "tcp": f"mqtt.listeners.tcp.1 = {self.addr('mqtt')}",
            "tls": f"""mqtt.listeners.tcp = none
mqtt.listeners.ssl.1 = {self.addr('mqtt')}
ssl_options.certfile = {self.certificate.file}
ssl_options.keyfile = {self.certificate.key}
ssl_options.verify = verify_none
ssl_options.fail_if_no_peer_cert = false""",
            "ws": f"""mqtt.listeners.tcp = none
web_mqtt.tcp.ip = {HOST}
web_mqtt.tcp.port = {self.ports['mqtt']}
web_mqtt.ws_path = /mqtt""",
        }[self.workload.transport]

    def launch(self) -> None:
        web = ",rabbitmq_web_mqtt" if self.workload.transport == "ws" else ""
        kind = "quorum" if self.syncs else "classic"
        modern = int(self.version(self.path).split(".")[0] or 0) >= 4
        config = self.write("rabbitmq.conf", f"""
listeners.tcp = none
load_definitions = {self.write_definitions(kind)}
log.file = false
log.console = true
log.console.level = warning
{self.mqtt_listener()}
mqtt.allow_anonymous = true
mqtt.prefetch = 1000
mqtt.durable_queue_type = {kind}
{'mqtt.mailbox_soft_limit = 0' if modern else ''}
stomp.listeners.tcp.1 = {self.addr('stomp')}
stomp.default_user = guest
stomp.default_pass = guest
""")
        env = {
            "PATH": f"{Path(self.path).parent}:{os.environ['PATH']}",
            "HOME": str(self.dir),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self.ports["aux1"]),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            # Its syslog client opens a UDP socket even when unused.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}",
            "RABBITMQ_DIST_PORT": str(self.ports["aux2"]),
            "RABBITMQ_NODENAME": "bench@localhost",
            "RABBITMQ_ALLOW_INPUT": "1",  # makes the script exec, so that its pid is the broker's
            "RABBITMQ_CONF_ENV_FILE": self.write("env.conf", ""),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.write("plugins", f"[rabbitmq_mqtt,rabbitmq_stomp{web}]."),
            "RABBITMQ_MNESIA_BASE": str(self.dir / "data"),
            "RABBITMQ_LOG_BASE": str(self.dir),
        }
        self.spawn("epmd", env=env)
        self.wait_until(lambda: accepts(self.ports["aux1"]))
        self.spawn(str(self.script(self.path)), "-noinput", env=env)


class ActiveMQ(Broker):
    variable = "ACTIVEMQ_HOME"
    install = "apt-get install activemq libmqtt-client-java libhawtdispatch-java"
    protocols, features = ("mqtt", "stomp"), ("bridge", "qos2", "tls", "selectors")
    warmup = 45  # its JIT compiler needs that long

    @classmethod
    def find(cls) -> str:
        home = Path(os.environ.get(cls.variable) or "/usr/share/activemq").absolute()
        if not (home / "bin/activemq.jar").exists() or not shutil.which("java"):
            raise Missing(f"{cls.install} ({cls.variable} names its folder)")
        if cls.store and not all((DEBIAN_JARS / jar).exists() for jar in cls.jdbc_jars()):
            raise Missing(f"apt-get install libcommons-dbcp2-java {cls.store.jdbc_package}")
        return str(home)

    @classmethod
    def jdbc_jars(cls) -> list[str]:
        return ["commons-dbcp2.jar", "commons-pool2.jar", cls.store.jdbc_jar] if cls.store else []

    @classmethod
    def version(cls, path: str) -> str:
        with zipfile.ZipFile(next(Path(path).glob("lib/activemq-broker*.jar"))) as jar:
            return version_in(jar.read("META-INF/maven/org.apache.activemq/activemq-broker/pom.properties").decode())

    @classmethod
    def speaks_openwire(cls, path: str) -> bool:
        return True

    def write_config(self) -> str:
        nio = "+nio" if self.workload.many_connections else ""  # else a thread per connection, which is faster
        ssl = "+ssl" if self.workload.transport == "tls" else ""
        bridged = self.workload.bridged
        listener = f'<transportConnector name="bridge" uri="tcp://{self.addr("aux1")}"/>' if bridged else ""
        if self.workload.jms:
            listener = f'<transportConnector name="openwire" uri="tcp://{self.addr("openwire")}"/>'
        dialler = f'<networkConnector uri="static:(tcp://{self.far.addr("aux1")})"/>' if self.far else ""
        pool, adapter = "", f'<kahaDB directory="{self.dir}/data/kahadb"/>'
        if self.database:
            adapter = '<jdbcPersistenceAdapter dataSource="#pool"/>'
            # The pool's default of eight connections would make producers wait for each other.
            pool = f"""
 <bean id="pool" class="org.apache.commons.dbcp2.BasicDataSource">
  <property name="driverClassName" value="{self.database.jdbc_driver}"/>
  <property name="url" value="{self.database.jdbc_url()}"/><property name="username" value="{USER}"/>
  <property name="maxTotal" value="50"/><property name="maxIdle" value="50"/>
  <property name="poolPreparedStatements" value="true"/>
 </bean>"""
        return self.write("activemq.xml", f"""
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans
  http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
  http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">{pool}
 <broker xmlns="http://activemq.apache.org/schema/core" brokerName="{self.name}" dataDirectory="{self.dir}/data"
   useJmx="false" advisorySupport="{str(bridged).lower()}">
  <networkConnectors>{dialler}</networkConnectors>
  <persistenceAdapter>{adapter}</persistenceAdapter>
  <transportConnectors>
   <transportConnector name="mqtt" uri="mqtt{nio}{ssl}://{self.addr('mqtt')}?maximumConnections=200000"/>
   <transportConnector name="stomp" uri="stomp://{self.addr('stomp')}"/>{listener}
  </transportConnectors>
 </broker>
</beans>""".strip())

    def launch(self) -> None:
        # Debian keeps the MQTT codec and the database drivers outside ActiveMQ's own lib folder.
        (self.dir / "lib").mkdir(exist_ok=True)
        for jar in ("mqtt-client.jar", "hawtdispatch.jar", "hawtdispatch-transport.jar", *self.jdbc_jars()):
            if (DEBIAN_JARS / jar).exists():
                shutil.copy(DEBIAN_JARS / jar, self.dir / "lib")
        logging = self.write("log4j.properties", "log4j.rootLogger=WARN,out\n"
                             "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
                             "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n")
        keys = self.certificate.java_options() if self.workload.transport == "tls" else []
        self.spawn("java", "-Xms64M", "-Xmx1G", "-Djava.net.preferIPv4Stack=true", "-XX:-UsePerfData", *keys,
                   f"-Dactivemq.home={self.path}", f"-Dactivemq.base={self.dir}", f"-Dactivemq.conf={self.dir}",
                   f"-Dactivemq.data={self.dir}/data", f"-Dlog4j.configuration=file:{logging}",
                   "-jar", f"{self.path}/bin/activemq.jar", "start", f"xbean:file:{self.write_config()}")


def unsynced(broker: type[Broker]) -> type[Broker]:
    """The same broker with its default storage, which acknowledges before it syncs."""
    durable = [workload.name for workload in WORKLOADS.values() if workload.durable]
    return type(broker.__name__, (broker,), {"syncs": False, "only": durable})


def on_database(broker: type[Broker], store: type[Database]) -> type[Broker]:
    """The same broker with its messages in a SQL database."""
    return type(broker.__name__, (broker,), {"store": store, "only": ["stomp-queue-durable"]})


DEFAULT_BROKERS: dict[str, type[Broker]] = {
    "trestle": Trestle, "flashmq": FlashMQ, "mosquitto": Mosquitto, "nats": Nats, "rabbitmq": RabbitMQ, "activemq": ActiveMQ,
}
BROKERS: dict[str, type[Broker]] = {
    **DEFAULT_BROKERS,
    "trestle-before": TrestleBefore,
    "trestle-postgres": on_database(Trestle, PostgreSQL),
    "trestle-mariadb": on_database(Trestle, MariaDB),
    "activemq-postgres": on_database(ActiveMQ, PostgreSQL),
    "activemq-mariadb": on_database(ActiveMQ, MariaDB),
    "nats-nosync": unsynced(Nats),
    "rabbitmq-nosync": unsynced(RabbitMQ),
}
