"""Apache Kafka in KRaft mode, each node both broker and controller."""

import base64
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import downloads
from .ports import HOST
from .process import Group, Server

# Quick to start. Benchmarks want the optimising compiler and a larger heap instead.
QUICK_JVM = ("-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")


def _java(flags: Sequence[str]) -> list[str | Path]:
    return [downloads.program("java"), *flags, "-cp", downloads.kafka_jars() / "*"]


def _write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def _new_id() -> str:
    # A leading "A" keeps it from starting with "-", which tools would take for an option.
    return base64.urlsafe_b64encode(b"\1" + secrets.token_bytes(15)).decode().rstrip("=")


def storage_template() -> Path:
    """Formatted storage. Copying it saves each broker the start of a second JVM."""

    def format_storage(folder: Path) -> None:
        folder.mkdir()
        config = folder / "format.properties"
        properties = {
            "process.roles": "controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:9093",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"CONTROLLER://{HOST}:9093",
            "log.dirs": folder / "data",
        }
        _write_properties(config, properties)
        tool = ("kafka.tools.StorageTool", "format", "-t", _new_id(), "-c", config)
        downloads.run(*_java(QUICK_JVM), *tool)

    return downloads.cached(f"data/{downloads.kafka_jars().name}", format_storage) / "data"


class Broker(Server):
    """`ports` has each listener's port, and `advertised` the one that clients are sent to.

    Changes to `advertised` (a proxy's port, say) and `properties` hold from the next start.
    """

    def __init__(self, node_id: int, cluster_id: str, listeners: Sequence[str]) -> None:
        template = storage_template()
        super().__init__("kafka")
        self.ports = {name: self.claim_port() for name in listeners} | {"PLAINTEXT": self.port}
        self.advertised = dict(self.ports)
        self.node_id = node_id
        self.data = self.directory / "data"
        self.properties: dict[str, object] = {"node.id": node_id, "log.dirs": self.data}
        shutil.copytree(template, self.data)
        identity = {"cluster.id": cluster_id, "node.id": node_id, "directory.id": _new_id()}
        _write_properties(self.data / "meta.properties", {"version": 1} | identity)

    def launch(self) -> None:
        def spell(ports: Mapping[str, int]) -> str:
            return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())

        listeners = {"listeners": spell(self.ports), "advertised.listeners": spell(self.advertised)}
        _write_properties(self.directory / "server.properties", self.properties | listeners)
        super().launch()

    def ready(self) -> bool:
        return "Kafka Server started" in self.latest_log


class Kafka(Group):
    """`listeners` adds to PLAINTEXT, by name and protocol: {"SECURE": "SASL_SSL"}.

    `partitions` is for the journals on it: several, since more can go wrong with those. None leaves
    it to cachetail's default.
    """

    def __init__(
        self,
        brokers: int = 1,
        *,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        jvm: Sequence[str] = QUICK_JVM,
        partitions: int | None = 4,
    ) -> None:
        self.partitions = partitions
        protocols = {"CONTROLLER": "PLAINTEXT", "INTERNAL": "PLAINTEXT", **(listeners or {})}
        cluster_id = _new_id()
        self.brokers = [Broker(n + 1, cluster_id, list(protocols)) for n in range(brokers)]
        self.members = self.brokers
        voters = (f"{b.node_id}@{HOST}:{b.ports['CONTROLLER']}" for b in self.brokers)
        protocols["PLAINTEXT"] = "PLAINTEXT"
        common = {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in protocols.items()),
            "offsets.topic.replication.factor": min(brokers, 3),
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": min(brokers, 3),
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 5000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            # Without this the last broker to stop waits five minutes for a quorum.
            "controlled.shutdown.enable": "false",
        }
        for broker in self.brokers:
            broker.properties |= common | dict(properties or {})
            broker.command = [*_java(jvm), "kafka.Kafka", "server.properties"]

    def bootstrap(self, listener: str = "PLAINTEXT") -> str:
        return ",".join(f"{HOST}:{broker.advertised[listener]}" for broker in self.brokers)

    def settings(self, listener: str = "PLAINTEXT", **more: object) -> dict[str, object]:
        """The `kafka` group of a configuration."""
        return {"brokers": self.bootstrap(listener), "partitions": self.partitions} | more
