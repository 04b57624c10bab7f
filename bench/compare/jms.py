"""Finds ActiveMQ's Java client, with which bench/jms generates the load of the JMS workloads."""

import shutil

from servers import DEBIAN_JARS, ROOT, Missing

JARS = [DEBIAN_JARS / f"{name}.jar" for name in (
    "activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf", "slf4j-api", "slf4j-nop")]
CLIENT_WARMUP = 20  # seconds; the client's JIT compiler needs them, whichever the broker is


def require_client() -> None:
    if not shutil.which("javac") or not all(jar.exists() for jar in JARS):
        raise Missing("apt-get install default-jdk-headless libactivemq-java")


def load_command(**settings: object) -> list[object]:
    return ["java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g", "-cp", ":".join(map(str, JARS)),
            *(f"-D{name}={value}" for name, value in settings.items()), ROOT / "bench/jms/Load.java"]
