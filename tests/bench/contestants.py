"""What drains a backlog: the two limits, and cachetail on each journal.

A contestant serves one round. It is made before the backlog is written, so that it can take its
place in the binlog, and `drain` is called once the backlog is there and the keys are planted.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from stack import Cachetail, Kafka, MySQL, Process, Redis, Service, mapping, until
from stack.cachetail import PLAIN_BINARY
from stack.downloads import run

from .workloads import Workload

PROGRAMS = PLAIN_BINARY.parent / "tests/bench"
POLL = 0.005
# With no delete for this long, both passes have ended.
QUIET = 1.5
TIMEOUT = 600
# More than logging in and reading the catalog bring between two polls.
STREAMING_BYTES = 32 * 1024


@dataclass
class Stage:
    mysql: MySQL
    redis: Redis
    kafka: Kafka
    workload: Workload
    cleanup: contextlib.ExitStack

    def instance(self, binary: Path = PLAIN_BINARY, **settings: Any) -> Cachetail:
        """cachetail on default settings, with the workload's mapping."""
        instance = Cachetail(binary=binary, mysql=self.mysql, redis=self.redis, settle=None)
        instance.environment.clear()
        workload = self.workload
        instance.configure(mapping(workload.name, workload.prefix + "{id}"), **settings)
        return self.cleanup.enter_context(instance)

    def count_keys(self) -> int:
        return int(self.redis.client.dbsize())


@dataclass
class Sample:
    """Times are in seconds, and memory is in bytes."""

    drain: float
    start_up: float | None = None
    cpu: float | None = None
    memory: int | None = None


class Contestant:
    name: ClassVar[str]
    title: ClassVar[str]
    is_limit = False
    is_peer = False
    deletes = True
    warms_itself = False
    drains = True
    follows = False

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def drain(self) -> Sample:
        raise NotImplementedError

    def follow(self) -> list[Process]:
        """Instead of draining: starts to follow the live binlog."""
        raise NotImplementedError

    def finish(self) -> None:
        """Waits until it has nothing left to do for what it has followed."""


class Discard(Contestant):
    name = "discard"
    title = "MySQL to a reader that discards"
    is_limit = True
    deletes = False

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        binlog, _ = stage.mysql.position()
        self.arguments = (stage.instance().config_file, binlog, str(stage.workload.commits))

    def drain(self) -> Sample:
        return Sample(float(run(PROGRAMS / "discard", *self.arguments)))


class Unlink(Contestant):
    name = "unlink"
    title = "Bare UNLINKs, two passes"
    options: ClassVar[tuple[str, ...]] = ()

    def drain(self) -> Sample:
        workload = self.stage.workload
        arguments = (self.stage.instance().config_file, workload.prefix, str(workload.rows))
        return Sample(float(run(PROGRAMS / "unlink", *arguments, *self.options)))


class UnlinkOnce(Unlink):
    name = "unlink-once"
    title = "Bare UNLINKs, one pass"
    is_limit = True
    options = ("once",)


class Together(Contestant):
    """What is left of the limits where one machine has to run both."""

    name = "together"
    title = "Both of those at once"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.parts = [Discard(stage), UnlinkOnce(stage)]

    def drain(self) -> Sample:
        with ThreadPoolExecutor() as pool:
            return Sample(max(pool.map(lambda part: part.drain().drain, self.parts)))


class Relay(Contestant):
    name = "relay"
    title = "A bare relay through the broker"
    drains = False
    follows = True
    warms_itself = True  # the broker, that is

    def follow(self) -> list[Process]:
        stage = self.stage
        config = stage.instance(kafka=stage.kafka).config_file
        topic = f"relay-{secrets.token_hex(4)}"
        process = Process(self.name, [PROGRAMS / "relay", config, topic, stage.workload.prefix])
        stage.cleanup.enter_context(process)
        until(lambda: "following" in process.latest_log, what="the relay")
        return [process]


def start_once(instance: Cachetail) -> Service:
    """A first start sweeps if Redis has another instance's marks, and writes its watermarks. Both
    are over before any key is planted or counted."""
    service = instance.start()
    instance.wait()
    service.stop()
    return service


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def time_drain(stage: Stage, process: Process, launch: Callable[[], object]) -> Sample:
    """Launches a follower of the binlog, and watches it from the servers' side.

    The drain lasts from the last moment at which MySQL was not yet sending the backlog until the
    last key is gone. What comes before is start-up.
    """

    def bytes_sent() -> int:
        return int(stage.mysql.sql("SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1])

    def pause() -> None:
        if not process.running or time.monotonic() > launched + TIMEOUT:
            raise RuntimeError(f"{process.name} did not drain the backlog:\n{process.latest_log}")
        time.sleep(POLL)

    keys_to_stay = stage.count_keys() - stage.workload.rows
    sent = bytes_sent()
    launched = began = time.monotonic()
    launch()
    while True:
        now, sent_before, sent = time.monotonic(), sent, bytes_sent()
        if sent - sent_before > STREAMING_BYTES:
            break
        began = now
        pause()
    while stage.count_keys() > keys_to_stay:
        pause()
    return Sample(time.monotonic() - began, start_up=began - launched)


class OnSqlite(Contestant):
    name = "sqlite"
    title = "cachetail on SQLite"
    binary = PLAIN_BINARY
    follows = True

    def __init__(self, stage: Stage, **settings: object) -> None:
        super().__init__(stage)
        self.instance = stage.instance(binary=self.binary, **settings)
        self.service = start_once(self.instance)

    def follow(self) -> list[Process]:
        return [self.service.start()]

    def finish(self) -> None:
        self.instance.run("wait", "--all", "--timeout", "60s")

    def time(self) -> Sample:
        return time_drain(self.stage, self.service, self.service.launch)

    def drain(self) -> Sample:
        sample = self.time()
        self.instance.wait(TIMEOUT)
        sample.cpu, sample.memory = cpu_seconds(self.service), self.service.peak_memory()
        self.service.stop()
        return sample


class OnKafka(OnSqlite):
    name = "kafka"
    title = "cachetail through Kafka"

    def __init__(self, stage: Stage, **settings: object) -> None:
        super().__init__(stage, kafka=stage.kafka, **settings)


class Apart(OnKafka):
    """With no shortcut, so that every key goes through the broker first."""

    name = "kafka-apart"
    title = "The same, with a process for each role"
    drains = False
    warms_itself = True  # the broker, that is

    def follow(self) -> list[Process]:
        return [self.instance.start(role=role) for role in ("apply", "tail")]


class SustainedOnSqlite(OnSqlite):
    """The rate of a backlog that is much longer than `settle`: the clock runs until the settle
    pass has ended too, and that pass is not delayed."""

    name = "sqlite-sustained"
    title = "The same, until both passes have ended"
    follows = False

    def __init__(self, stage: Stage, **settings: object) -> None:
        super().__init__(stage, settle="1ms", **settings)

    def time(self) -> Sample:
        sample = super().time()
        gone = last_delete = time.monotonic()
        calls = None
        while time.monotonic() - last_delete < QUIET:
            before, calls = calls, self.stage.redis.client.info("commandstats")["cmdstat_unlink"]
            if calls != before:
                last_delete = time.monotonic()
            time.sleep(POLL)
        sample.drain += last_delete - gone
        return sample


class SustainedOnKafka(SustainedOnSqlite):
    name = "kafka-sustained"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, kafka=stage.kafka)


def on_other_build(kind: type[OnSqlite], binary: Path) -> type[Contestant]:
    names = {"name": f"{kind.name}-other", "title": f"{kind.title}: the other build"}
    return type(kind.__name__, (kind,), names | {"binary": binary})


LIMITS = (Discard, UnlinkOnce, Together, Relay)
OURS = (OnKafka, SustainedOnKafka, Apart, OnSqlite, SustainedOnSqlite)
CONTESTANTS = {kind.name: kind for kind in (*LIMITS, *OURS)}
