"""The Kafka-based peers, each tuned in its favour. Neither makes a second pass."""

import functools
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from stack import Process, downloads, until
from stack.mysql import PASSWORD, USER

from .contestants import Contestant, Sample, Stage, cpu_seconds, time_drain

JAVA = Path(__file__).parent / "java"
WARM_ROWS = 200_000

KAFKA = {
    "consumer.auto.offset.reset": "earliest",
    "consumer.max.poll.records": 20_000,
    "producer.acks": "all",
    "producer.compression.type": "none",
}
DEBEZIUM = {
    "debezium.name": "peer",
    "debezium.connector.class": "io.debezium.connector.mysql.MySqlConnector",
    "debezium.topic.prefix": "peer",
    "debezium.database.user": USER,
    "debezium.database.password": PASSWORD,
    "debezium.database.ssl.mode": "disabled",
    "debezium.database.allowPublicKeyRetrieval": "true",
    "debezium.snapshot.mode": "no_data",
    "debezium.snapshot.locking.mode": "none",
    "debezium.include.schema.changes": "false",
    "debezium.converter.schemas.enable": "false",
    "debezium.offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
    "debezium.offset.flush.interval.ms": 1000,
    "debezium.schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
    "debezium.poll.interval.ms": 1,
}
MAXWELL = {
    "maxwell.user": "root",  # it keeps its state in MySQL
    "maxwell.jdbc_options": "allowPublicKeyRetrieval=true",
    "maxwell.producer": "kafka",
    "maxwell.bootstrapper": "none",
    "maxwell.output_commit_info": "false",
    "maxwell.exclude_columns": "visits,email,name,about,seen",
}
FOR_THROUGHPUT = {
    "debezium.max.batch.size": 16_384,
    "debezium.max.queue.size": 65_536,
    "debezium.poll.interval.ms": 5,
    "producer.batch.size": 1 << 19,
    "producer.linger.ms": 20,
}
FOR_LATENCY = {"producer.linger.ms": 0}


@functools.cache
def class_path(name: str, *files: str) -> str:
    jars = downloads.maven(name, JAVA / f"{name}.pom.xml")
    sources = [JAVA / f"{file}.java" for file in ("Peer", *files)]

    def build(folder: Path) -> None:
        downloads.run(downloads.program("javac"), "-cp", jars / "*", "-d", folder, *sources)

    digest = downloads.digest("".join(source.read_text() for source in sources))
    return f"{downloads.cached(f'bench-java-{digest}', build)}:{jars}/*"


class JavaPeer(Contestant):
    is_peer = True
    follows = True
    warms_itself = True
    classes: ClassVar[tuple[str, ...]]  # the main one first
    heap: ClassVar[tuple[str, ...]]
    connected: ClassVar[str]  # what it logs once it reads the binlog

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        java = (downloads.program("java"), *self.heap, "-XX:+UseParallelGC")
        path = class_path(self.name, *self.classes)
        self.process = Process(self.name, [*java, "-cp", path, self.classes[0]])
        stage.cleanup.callback(self.process.close)
        self.table = f"app.{stage.workload.name}"

    def own_settings(self) -> Mapping[str, object]:
        raise NotImplementedError

    def launch(self, tuning: Mapping[str, object]) -> None:
        stage = self.stage
        settings = {
            "topic": f"{self.name}-{secrets.token_hex(4)}",
            "table": self.table,
            "prefix": stage.workload.prefix,
            "redis.host": stage.redis.host,
            "redis.port": stage.redis.port,
            "producer.bootstrap.servers": stage.kafka.bootstrap(),
            "consumer.bootstrap.servers": stage.kafka.bootstrap(),
            **KAFKA,
            **self.own_settings(),
            **tuning,
        }
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (self.process.directory / "peer.properties").write_text("".join(lines))
        self.process.launch()

    def await_log(self, text: str) -> None:
        def logged() -> bool:
            assert self.process.running, self.process.latest_log[-4000:]
            return text in self.process.latest_log

        until(logged, 300, f"{self.name} to say {text!r}")

    def follow(self) -> list[Process]:
        self.launch(FOR_LATENCY)
        self.await_log(self.connected)
        return [self.process]

    def drain(self) -> Sample:
        self.launch(FOR_THROUGHPUT | {"warm.rows": min(WARM_ROWS, self.stage.workload.rows)})
        self.await_log("\nwarm\n")
        before = cpu_seconds(self.process)
        sample = time_drain(self.stage, self.process, (self.process.directory / "go").touch)
        sample.cpu, sample.memory = cpu_seconds(self.process) - before, self.process.peak_memory()
        self.process.kill()
        return sample


def new_server_id() -> int:
    return secrets.randbelow(1 << 30) + (1 << 20)


class Debezium(JavaPeer):
    name = "debezium"
    title = "Debezium, Kafka and a consumer"
    classes = ("DebeziumPeer",)
    heap = ("-Xmx2g",)
    connected = "Keepalive thread is running"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        position = self.process.directory / "real"
        position.mkdir()
        # Its first run reads the schema. It stores a position only with an event.
        self.launch({"debezium.heartbeat.interval.ms": 100, "debezium.offset.flush.interval.ms": 0})
        self.await_log(self.connected)
        until(lambda: b"binlog" in (position / "offsets").read_bytes(), 60, "a position")
        self.process.kill()
        shutil.copytree(position, self.process.directory / "warm")

    def own_settings(self) -> Mapping[str, object]:
        return DEBEZIUM | {
            "debezium.database.hostname": self.stage.mysql.host,
            "debezium.database.port": self.stage.mysql.port,
            "debezium.database.server.id": new_server_id(),
            "debezium.table.include.list": self.table,
            "debezium.column.include.list": f"{self.table}.id",
        }


class Maxwell(JavaPeer):
    name = "maxwell"
    title = "Maxwell, Kafka and a consumer"
    classes = ("MaxwellPeer", "ScriptObjectMirror")
    # It holds a whole transaction: on disk, if that takes over a quarter of the heap.
    heap = ("-Xmx12g", "-Xmn700m")
    connected = "Binlog connected"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.position = stage.mysql.position()
        self.database = f"maxwell_{secrets.token_hex(4)}"
        stage.cleanup.callback(stage.mysql.sql, f"DROP DATABASE IF EXISTS {self.database}")

    def own_settings(self) -> Mapping[str, object]:
        return MAXWELL | {
            "maxwell.host": self.stage.mysql.host,
            "maxwell.port": self.stage.mysql.port,
            "maxwell.replica_server_id": new_server_id(),
            "maxwell.schema_database": self.database,
            "maxwell.init_position": "{}:{}".format(*self.position),
            "maxwell.filter": f"exclude: *.*, include: {self.table}",
            "maxwell.kafka.bootstrap.servers": self.stage.kafka.bootstrap(),
        }
