"""What one hung Redis node of three costs the keys of another."""

import contextlib
import time
from statistics import median

from stack import Redis

from .contestants import TIMEOUT, Stage
from .report import spread, table
from .setting import Setting, Suite
from .workloads import SPARE_ROWS, BulkUpdate

PROBES = 300
PAUSE = 0.01
STATES = ("All nodes answer", "One is stopped", "…right behind a bulk UPDATE", "…and afterwards")


class Stalled(BulkUpdate):
    name = "stall"
    full_size = 300_000


def touch(stage: Stage, number: int) -> None:
    stage.mysql.sql(f"UPDATE {stage.workload.name} SET visits = visits + 1 WHERE id = {number}")


def probe(stage: Stage, node: Redis, number: int) -> float:
    """The seconds from sending an UPDATE until its key is gone from `node`."""
    key = f"{stage.workload.prefix}{number}"
    node.plant(key)
    began = time.monotonic()
    touch(stage, number)
    while node.client.exists(key):
        if time.monotonic() > began + TIMEOUT:
            raise RuntimeError(f"{key} is stale")
    seconds = time.monotonic() - began
    time.sleep(PAUSE)
    return seconds


def run_round(stage: Stage, cleanup: contextlib.ExitStack) -> list[list[float]]:
    workload = stage.workload
    healthy, _, stopped = ring = [cleanup.enter_context(Redis()) for _ in range(3)]
    instance = stage.instance().configure(redis=None)
    instance.configure(redis={"ring": [f"{node.address}:1" for node in ring]})
    cleanup.callback(instance.start().kill)
    # A row rests for longer than `settle`, or its settle pass could pass for the next first pass.
    spare = range(workload.rows + 1, workload.rows + SPARE_ROWS + 1)
    healthy.plant(*(f"{workload.prefix}{number}" for number in spare))
    for number in spare:
        touch(stage, number)
    instance.wait()
    ours = [n for n in spare if not healthy.client.exists(f"{workload.prefix}{n}")]

    def probes(numbers: list[int]) -> list[float]:
        seconds = [probe(stage, healthy, number) for number in numbers]
        time.sleep(2)  # twice `settle`
        return seconds

    times = [probes(ours[:PROBES])]
    stopped.pause()
    cleanup.callback(stopped.resume)
    times.append(probes(ours[:PROBES]))
    workload.write(stage.mysql)
    behind = probes(ours[:PROBES])
    return [*times, behind[:1], behind[1:]]


def measure(setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = Stalled(setting.size(Stalled.full_size))
        stage = Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup)
        workload.create(stage.mysql)
        rounds = []
        for _ in range(setting.rounds):
            with contextlib.ExitStack() as servers:
                rounds.append(run_round(stage, servers))
    rows = [["", "Median, ms", "Worst, ms"]]
    for state, times in zip(STATES, zip(*rounds, strict=True), strict=True):
        figures = (spread([*map(each, times)], 0.001, ",.1f") for each in (median, max))
        rows.append([state, *figures])
    return table(f"Commit to key gone on a ring of 3; the UPDATE has {workload.rows:,} rows", rows)


SUITES: dict[str, Suite] = {Stalled.name: measure}
