"""From commit to key gone under a steady load, and the cost of doing nothing."""

import contextlib
import time
from collections.abc import Sequence

from stack.downloads import run

from .contestants import Contestant, Stage, cpu_seconds
from .drains import CONTESTANTS
from .handmade import go_program
from .report import spread, table
from .setting import Setting, Suite
from .workloads import Workload

PER_SECOND = 2000
SECONDS = 5
IDLE_SECONDS = 15
# A longer time than `settle`, after which the last of the load has been dealt with.
CALM_SECONDS = 2


class Steady(Workload):
    name = "latency"
    title = f"Commit to key gone at {PER_SECOND:,} transactions a second"
    full_size = PER_SECOND * SECONDS


def follow_each(stage: Stage, kinds: Sequence[type[Contestant]], warm_ups: int, rounds: int) -> str:
    mysql, redis, workload = stage.mysql, stage.redis, stage.workload
    workload.create(mysql)
    load = (go_program("latency"), mysql.socket, redis.address, workload.name, workload.prefix)
    rows = [["", "p50, ms", "p99, ms", "Idle, % of a core"]]
    redis.client.config_set("notify-keyspace-events", "Eg")
    for kind in (kind for kind in kinds if kind.follows):
        # Each has a name of its own, and would sweep if it found another's marks.
        redis.client.flushall()
        redis.client.script_flush()
        processes = kind(stage).follow()
        samples = []
        # A JIT compiler needs longer at this rate than in a drain.
        for _ in range(warm_ups * (4 if kind.warms_itself else 1) + rounds):
            workload.plant(redis)
            printed = run(*load, "1", str(workload.rows), str(PER_SECOND))
            workload.verify(redis)
            samples.append([float(word) for word in printed.split()])
            time.sleep(CALM_SECONDS)
        before = sum(map(cpu_seconds, processes))
        time.sleep(IDLE_SECONDS)
        idle = (sum(map(cpu_seconds, processes)) - before) / IDLE_SECONDS
        for process in processes:
            process.kill()
        figures = (spread(each, 0.001, ".2f") for each in zip(*samples[-rounds:], strict=True))
        rows.append([kind.title, *figures, f"{idle * 100:.2f}"])
    redis.client.config_set("notify-keyspace-events", "")
    return table(workload.title, rows)


def measure(setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = Steady(setting.size(Steady.full_size))
        stage = Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup)
        kinds = [CONTESTANTS[name] for name in setting.contestants]
        return follow_each(stage, kinds, setting.warm_ups, setting.rounds)


SUITES: dict[str, Suite] = {Steady.name: measure}
