"""warm, audit and refresh, each beside a bare client that sends the same statements once."""

import contextlib
import functools
import time

from stack import Cachetail, mapping
from stack.downloads import run

from .contestants import POLL, PROGRAMS, TIMEOUT, Contestant, Sample, Stage, cpu_seconds
from .report import report
from .setting import Setting, Suite, progress
from .workloads import SPARE_ROWS, BulkUpdate, Workload

FIELDS = ["id", "visits", "email", "name", "about", "seen"]


class Warm(Workload):
    name = "warm"
    title = "Warming an empty cache"
    full_size = 1_000_000


class Audit(Workload):
    name = "audit"
    title = "Auditing a warm cache"
    full_size = 1_000_000


class Refresh(BulkUpdate):
    name = "refresh"
    title = "Refreshing the keys of one bulk UPDATE, in both passes"
    # Much more at once, and the breaker would rightly turn to deletes.
    full_size = 200_000


class Bare(Contestant):
    name = "bare"
    title = "A bare client"
    is_limit = True


class Ours(Contestant):
    name = "cachetail"
    title = "cachetail"


def time_command(instance: Cachetail, *words: str) -> Sample:
    began = time.monotonic()
    process = instance.spawn(*words)
    sample = Sample(0)
    while process.running:
        with contextlib.suppress(OSError, IndexError):  # it has just exited
            sample.cpu, sample.memory = cpu_seconds(process), process.peak_memory()
        time.sleep(POLL)
    sample.drain = time.monotonic() - began
    if process.await_exit() != 0:
        raise RuntimeError(f"`cachetail {words[0]}` failed:\n{process.log}")
    return sample


def time_refresh(stage: Stage, instance: Cachetail) -> Sample:
    """From the commit until `wait` returns."""
    service = instance.start()
    instance.wait()
    stage.workload.write(stage.mysql)
    began = time.monotonic()
    instance.wait(TIMEOUT)
    sample = Sample(time.monotonic() - began, None, cpu_seconds(service), service.peak_memory())
    service.stop()
    return sample


def fill(stage: Stage, setting: Setting) -> dict[type[Contestant], list[Sample]]:
    workload, name = stage.workload, stage.workload.name
    progress(f"{name}: writing {workload.rows:,} rows")
    stage.redis.client.flushall()
    workload.create(stage.mysql)
    stage.mysql.sql(f"DELETE FROM {name} ORDER BY id DESC LIMIT {SPARE_ROWS}")
    value = mapping(name, workload.prefix + "{id}", fields=FIELDS, action="refresh")
    # The delay would be measured too, and is no work.
    instance = stage.instance().configure(value, settle="1ms", load_rate=1_000_000_000)
    instance.run("warm", name, timeout=TIMEOUT)

    samples: dict[type[Contestant], list[Sample]] = {Bare: [], Ours: []}
    for counts in setting.turns():
        for kind, taken in samples.items():
            if name == "warm":
                stage.redis.client.flushall()
            if kind is Bare:
                arguments = (instance.config_file, name, name, str(workload.rows))
                sample = Sample(float(run(PROGRAMS / "bare_fill", *arguments)))
            elif name == "refresh":
                sample = time_refresh(stage, instance)
            else:
                sample = time_command(instance, name, name)
            if name != "audit" and instance.json("audit")["checked"] != workload.rows:
                raise RuntimeError(f"{kind.title} left keys out:\n{instance.log}")
            progress(f"{name}: {kind.name} {sample.drain:.3f} s")
            if counts:
                taken.append(sample)
    return samples


def measure(kind: type[Workload], setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = kind(setting.size(kind.full_size))
        stage = Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup)
        return report(workload, fill(stage, setting))


SUITES: dict[str, Suite] = {
    kind.name: functools.partial(measure, kind) for kind in (Warm, Audit, Refresh)
}
