"""warm, audit, refresh and serve's misses: beside a bare client that sends the same statements
once, at two sizes, and on other kinds of key and value."""

import contextlib
import resource
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import median

from stack import Cachetail, Serve, mapping
from stack.downloads import run

from .contestants import POLL, PROGRAMS, TIMEOUT, Sample, Stage, cpu_seconds, start_once
from .kinds import FIELDS
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import SPARE_ROWS, BulkUpdate

JOBS = {
    "warm": "Warming an empty cache",
    "audit": "Auditing a warm cache",
    "refresh": "Refreshing the keys of one bulk UPDATE, in both passes; the bare client makes one",
    "miss": "Misses through serve, in one pipeline",
}
# A miss sends what warm does.
BARE_JOBS = {"warm": "warm", "audit": "audit", "refresh": "refresh", "miss": "warm"}


class Fills(BulkUpdate):
    name = "fills"


@dataclass(frozen=True)
class Case:
    title: str
    rows: int
    key: str = "fills:{id}"
    settings: dict[str, object] = field(default_factory=dict)
    preparation: tuple[str, ...] = ()
    other_tables: int = 0
    has_bare: bool = False


USUAL = Case("Integer keys", 20_000, has_bare=True)
CASES = [
    USUAL,
    # Much more at once, and a refresh would rightly turn to deletes.
    replace(USUAL, rows=10 * USUAL.rows),
    Case("Hashes", USUAL.rows, settings={"format": "hash"}),
    Case(
        "A pattern, among 1,000 tables",
        USUAL.rows,
        settings={"table": "app.fills*"},
        other_tables=999,
    ),
    Case("Text keys", USUAL.rows, "mail:{email|lower}", {}, ("ALTER TABLE fills ADD KEY (email)",)),
    Case(
        "Keys of two parts",
        USUAL.rows,
        "fills:{name}:{seen}",
        preparation=("ALTER TABLE fills ADD KEY (name, seen)",),
    ),
    Case(
        "A `load` query",
        5_000,
        settings={"fields": None, "load": "SELECT * FROM fills WHERE id = {id}"},
    ),
    Case(
        "Values of 64 kB",
        2_000,
        preparation=(
            "ALTER TABLE fills MODIFY about MEDIUMTEXT",
            "UPDATE fills SET about = REPEAT(about, 1000)",
        ),
        has_bare=True,
    ),
]

# By job, and by whether they are the bare client's.
Samples = dict[tuple[str, bool], list[Sample]]


def time_command(instance: Cachetail, *words: str) -> Sample:
    def children_cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, cpu_before = time.monotonic(), children_cpu()
    process = instance.spawn(*words)
    sample = Sample(0)
    while process.running:
        with contextlib.suppress(OSError, IndexError):  # it has just exited
            sample.memory = process.peak_memory()
        time.sleep(POLL)
    sample.drain, sample.cpu = time.monotonic() - began, children_cpu() - cpu_before
    if process.await_exit() != 0:
        raise RuntimeError(f"`cachetail {words[0]}` failed:\n{process.log}")
    return sample


def time_refresh(stage: Stage, instance: Cachetail) -> Sample:
    """From the commit until `wait` returns."""
    service = instance.start()
    instance.wait()
    idle = cpu_seconds(service)
    stage.workload.write(stage.mysql)
    began = time.monotonic()
    instance.wait(TIMEOUT)
    took = time.monotonic() - began
    sample = Sample(took, None, cpu_seconds(service) - idle, service.peak_memory())
    service.stop()
    return sample


def time_misses(stage: Stage, instance: Cachetail, verb: str) -> Sample:
    """Empties the cache, and asks for the keys that it had."""
    keys = stage.redis.keys()
    head = f"*2\r\n${len(verb)}\r\n{verb}\r\n"
    requests = "".join(f"{head}${len(key)}\r\n{key}\r\n" for key in keys)
    stage.redis.client.flushall()
    service = instance.start()  # without its proof, `serve` would cache nothing in Redis
    instance.wait(TIMEOUT)
    with Serve(instance) as serve:
        command = ["redis-cli", "--pipe", "-p", str(serve.port), "-a", serve.password]
        began = time.monotonic()
        done = subprocess.run(command, input=requests, capture_output=True, text=True)
        took = time.monotonic() - began
        if done.returncode != 0:
            raise RuntimeError(
                f"serve did not answer every key:\n{done.stdout}{done.stderr[-999:]}"
            )
        sample = Sample(took, None, cpu_seconds(serve.process), serve.process.peak_memory())
    serve.process.stop()
    service.stop()
    return sample


def run_round(stage: Stage, instance: Cachetail, case: Case) -> Iterator[tuple[str, bool, Sample]]:
    rows = stage.workload.rows

    def verify(job: str) -> None:
        if instance.json("audit")["checked"] != rows:
            raise RuntimeError(f"{job} left keys out:\n{instance.log}")

    stage.redis.client.flushall()
    for job in dict.fromkeys(BARE_JOBS.values()) if case.has_bare else ():
        seconds = run(PROGRAMS / "bare_fill", instance.config_file, job, "fills", "1", str(rows))
        yield job, True, Sample(float(seconds))
    if case.has_bare and len(stage.redis.keys()) != rows:
        raise RuntimeError("the bare client left keys out")

    stage.redis.client.flushall()
    yield "warm", False, time_command(instance, "warm", "fills")
    yield "audit", False, time_command(instance, "audit", "fills")
    # A refresh adds no key, so what follows it shows the warm's keys too.
    yield "refresh", False, time_refresh(stage, instance)
    verify("warm or refresh")
    verb = "HGETALL" if case.settings.get("format") == "hash" else "GET"
    yield "miss", False, time_misses(stage, instance, verb)
    verify("serve")


def measure_case(setting: Setting, case: Case) -> Samples:
    samples: Samples = defaultdict(list)
    with contextlib.ExitStack() as cleanup:
        stage = Stage(setting.mysql, setting.redis, setting.kafka, Fills(case.rows), cleanup)
        stage.workload.create(stage.mysql)
        cleanup.callback(stage.redis.client.flushall)
        others = [f"other_{number}" for number in range(case.other_tables)]
        cleanup.callback(stage.mysql.sql, f"DROP TABLE {', '.join(['fills', *others])}")
        spare = f"DELETE FROM fills ORDER BY id DESC LIMIT {SPARE_ROWS}"
        stage.mysql.sql("SET sql_log_bin = 0", spare, *case.preparation, "ANALYZE TABLE fills")
        for name in others:
            stage.mysql.sql(f"CREATE TABLE {name} (id INT) ENGINE = MyISAM")
        stage.mysql.end_session()
        value = mapping("fills", case.key, fields=FIELDS, action="refresh") | case.settings
        # The delay would be measured too, and is no work.
        instance = stage.instance().configure(value, settle="1ms")
        start_once(instance)
        for counts in setting.turns():
            for job, is_bare, sample in run_round(stage, instance, case):
                progress(f"{case.title}: {'bare ' if is_bare else ''}{job} {sample.drain:.3f} s")
                if counts:
                    samples[job, is_bare].append(sample)
    return samples


def report_job(job: str, results: list[tuple[Case, Samples]]) -> str:
    rows = [["", "Rows", "1,000 rows/s", "Bare client", "Of it", "CPU, µs a row", "Peak MB"]]
    for case, samples in results:
        ours, bare = samples[job, False], samples[BARE_JOBS[job], True]
        rates, limits = ([case.rows / sample.drain for sample in each] for each in (ours, bare))
        rows.append(
            [
                case.title,
                f"{case.rows:,}",
                spread(rates, 1000, ",.1f"),
                spread(limits, 1000, ",.1f"),
                f"{median(rates) / median(limits):.0%}" if bare else "",
                spread([sample.cpu for sample in ours], case.rows / 1e6, ".1f"),
                spread([sample.memory for sample in ours], 1e6, ".1f"),
            ]
        )
    return table(JOBS[job], rows)


def measure(setting: Setting) -> str:
    cases = [replace(case, rows=setting.size(case.rows, 100)) for case in CASES]
    results = [(case, measure_case(setting, case)) for case in cases]
    return "".join(report_job(job, results) for job in JOBS)


SUITES: dict[str, Suite] = {"fills": measure}
