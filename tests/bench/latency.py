"""From commit to key gone under a steady load, and the cost of doing nothing."""

import contextlib
import time
from statistics import median

from stack.downloads import run

from .contestants import Contestant, Relay, Stage, cpu_seconds
from .drains import CONTESTANTS
from .handmade import go_program
from .report import spread, table
from .setting import Setting, Suite
from .workloads import Workload

PER_SECOND = 2000
ROUND = 5 * PER_SECOND
IDLE_SECONDS = 15
# Longer than the first delay of `settle`.
CALM_SECONDS = 2


class Steady(Workload):
    name = "latency"
    title = f"Commit to key gone at {PER_SECOND:,} transactions a second"


def count_rounds(kind: type[Contestant], setting: Setting) -> int:
    """A JIT compiler needs longer at this rate than in a drain."""
    return setting.warm_ups * (4 if kind.warms_itself else 1) + setting.rounds


def time_rounds(stage: Stage, size: int, rounds: int) -> list[list[float]]:
    """Each round has rows of its own, whose keys no earlier round's late pass deletes."""
    mysql, redis, workload = stage.mysql, stage.redis, stage.workload
    load = (go_program("latency"), mysql.socket, redis.address, workload.name, workload.prefix)
    left = redis.keys()
    samples = []
    for first in range(1, size * rounds, size):
        printed = run(*load, str(first), str(size), str(PER_SECOND))
        samples.append([float(word) for word in printed.split()])
        time.sleep(CALM_SECONDS)
        left -= {f"{workload.prefix}{row}" for row in range(first, first + size)}
        workload.check(redis.keys(), left)
    return samples


def follow(
    stage: Stage, kind: type[Contestant], setting: Setting
) -> tuple[list[list[float]], float]:
    """The rounds' p50s and their p99s, and the share of a core that it takes when idle."""
    # Each has a name of its own, and would sweep if it found another's marks.
    stage.redis.client.flushall()
    stage.redis.client.script_flush()
    contestant = kind(stage)
    processes = contestant.follow()
    stage.workload.plant(stage.redis)
    samples = time_rounds(stage, setting.size(ROUND), count_rounds(kind, setting))
    contestant.finish()
    before = sum(map(cpu_seconds, processes))
    time.sleep(IDLE_SECONDS)
    idle = (sum(map(cpu_seconds, processes)) - before) / IDLE_SECONDS
    for process in processes:
        process.kill()
    return [list(each) for each in zip(*samples[-setting.rounds :], strict=True)], idle


def measure(setting: Setting) -> str:
    kinds = [CONTESTANTS[name] for name in setting.contestants if CONTESTANTS[name].follows]
    workload = Steady(setting.size(ROUND) * max(count_rounds(kind, setting) for kind in kinds))
    workload.create(setting.mysql)
    with contextlib.ExitStack() as cleanup:
        stage = Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup)
        setting.redis.client.config_set("notify-keyspace-events", "Eg")
        cleanup.callback(setting.redis.client.config_set, "notify-keyspace-events", "")
        if Relay in kinds and setting.warm_ups:
            follow(stage, Relay, setting)  # or the first would pay for the broker's JIT compiler
        results = {kind: follow(stage, kind, setting) for kind in kinds}
    relay = median(results[Relay][0][0]) if Relay in results else None
    rows = [["", "p50, ms", "p99, ms", "p50, times the relay's", "Idle, % of a core"]]
    for kind, (times, idle) in results.items():
        ratio = f"{median(times[0]) / relay:.2f}" if relay else ""
        figures = (spread(each, 0.001, ".2f") for each in times)
        rows.append([kind.title, *figures, ratio, f"{idle * 100:.2f}"])
    return table(workload.title, rows)


SUITES: dict[str, Suite] = {Steady.name: measure}
