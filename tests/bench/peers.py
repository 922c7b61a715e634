"""What a user would pick instead, each tuned in its favour. None makes a second pass."""

import functools
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from stack import Process, downloads, until
from stack.mysql import PASSWORD, USER

from .contestants import Contestant, Sample, Stage, cpu_seconds, time_drain

HERE = Path(__file__).parent
WARM_ROWS = 200_000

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
    "consumer.auto.offset.reset": "earliest",
    "consumer.max.poll.records": 20_000,
    "producer.acks": "all",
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
def go_program(name: str) -> Path:
    sources = sorted(path for path in (HERE / "go").rglob("*") if path.is_file())
    digest = downloads.digest("".join(path.read_text() for path in sources))

    def build(folder: Path) -> None:
        folder.mkdir()
        downloads.run(downloads.program("go"), "build", "-C", HERE / "go", "-o", folder, "./...")

    return downloads.cached(f"bench-go-{digest}", build) / name


@functools.cache
def debezium_class_path() -> str:
    jars, source = (
        downloads.maven("debezium", HERE / "debezium/pom.xml"),
        HERE / "debezium/Peer.java",
    )

    def build(folder: Path) -> None:
        downloads.run(downloads.program("javac"), "-cp", jars / "*", "-d", folder, source)

    classes = downloads.cached(f"bench-java-{downloads.digest(source.read_text())}", build)
    return f"{classes}:{jars}/*"


class HandMade(Contestant):
    name = "handmade"
    title = "go-mysql straight to Redis"
    is_peer = True
    follows = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        binlog, offset = stage.mysql.position()
        command = [go_program("handmade"), str(stage.mysql.port), USER, PASSWORD, binlog]
        command += [str(offset), stage.redis.address, stage.workload.name, stage.workload.prefix]
        self.process = Process(self.name, command)
        stage.cleanup.callback(self.process.close)

    def follow(self) -> list[Process]:
        return [self.process.start()]

    def drain(self) -> Sample:
        sample = time_drain(self.stage, self.process, self.process.launch)
        sample.cpu, sample.memory = cpu_seconds(self.process), self.process.peak_memory()
        self.process.kill()
        return sample


class Debezium(Contestant):
    name = "debezium"
    title = "Debezium, Kafka and a consumer"
    is_peer = True
    follows = True
    warms_itself = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        java = (downloads.program("java"), "-Xmx2g", "-XX:+UseParallelGC")
        self.process = Process(self.name, [*java, "-cp", debezium_class_path(), "Peer"])
        stage.cleanup.callback(self.process.close)
        self.position = self.process.directory / "real"
        self.position.mkdir()
        # Its first run reads the schema. It stores a position only with an event.
        self.configure(
            {"debezium.heartbeat.interval.ms": 100, "debezium.offset.flush.interval.ms": 0}
        )
        self.process.launch()
        self.await_log("Keepalive thread is running")
        until(lambda: b"binlog" in (self.position / "offsets").read_bytes(), 60, "a position")
        self.process.kill()

    def configure(self, tuning: Mapping[str, object]) -> None:
        stage, table = self.stage, f"app.{self.stage.workload.name}"
        settings = {
            "topic": f"debezium-{secrets.token_hex(4)}",
            "table": table,
            "prefix": stage.workload.prefix,
            "redis.host": stage.redis.host,
            "redis.port": stage.redis.port,
            "producer.bootstrap.servers": stage.kafka.bootstrap(),
            "consumer.bootstrap.servers": stage.kafka.bootstrap(),
            "debezium.database.hostname": stage.mysql.host,
            "debezium.database.port": stage.mysql.port,
            "debezium.database.server.id": secrets.randbelow(1 << 30) + (1 << 20),
            "debezium.table.include.list": table,
            "debezium.column.include.list": f"{table}.id",
        }
        lines = (f"{name}={value}\n" for name, value in {**DEBEZIUM, **settings, **tuning}.items())
        (self.process.directory / "peer.properties").write_text("".join(lines))

    def await_log(self, text: str) -> None:
        def logged() -> bool:
            assert self.process.running, self.process.latest_log[-4000:]
            return text in self.process.latest_log

        until(logged, 300, f"Debezium to say {text!r}")

    def follow(self) -> list[Process]:
        self.configure(FOR_LATENCY)
        self.process.launch()
        self.await_log("Keepalive thread is running")
        return [self.process]

    def drain(self) -> Sample:
        shutil.copytree(self.position, self.process.directory / "warm")
        self.configure(FOR_THROUGHPUT | {"warm.rows": min(WARM_ROWS, self.stage.workload.rows)})
        self.process.launch()
        self.await_log("\nwarm\n")
        before = cpu_seconds(self.process)
        sample = time_drain(self.stage, self.process, (self.process.directory / "go").touch)
        sample.cpu, sample.memory = cpu_seconds(self.process) - before, self.process.peak_memory()
        self.process.kill()
        return sample


PEERS: dict[str, type[Contestant]] = {kind.name: kind for kind in (Debezium, HandMade)}
