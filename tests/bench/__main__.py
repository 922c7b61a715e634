"""Drains backlogs, and prints the median of the rounds with their range."""

import argparse
import contextlib
import sys

from stack import Kafka, MySQL, Redis

from . import contestants, reads, workloads
from .contestants import Contestant, Sample, Stage
from .fills import FILLS, measure_fill
from .latency import Steady, measure_latency
from .peers import PEERS
from .report import report

CONTESTANTS = contestants.CONTESTANTS | PEERS
WORKLOADS = workloads.WORKLOADS | {Steady.name: Steady} | FILLS

# Room to write the backlogs quickly; neither bears on reading the binlog.
MYSQL_FLAGS = ("--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=2G")
KAFKA_JVM = ("-Xms1g", "-Xmx1g")
SMALLEST_BACKLOG = 1000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    workloads = [*WORKLOADS, "serve"]
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--scale", type=float, default=1, help="times the full size (default 1)")
    parser.add_argument("--rounds", type=int, default=5, help="that count (default 5)")
    parser.add_argument("--warm-ups", type=int, default=2, help="rounds that do not (default 2)")
    options = parser.parse_args()
    if options.rounds < 1 or options.warm_ups < 0 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive, and --warm-ups not negative")
    return options


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def measure(
    stage: Stage, kinds: list[type[Contestant]], warm_ups: int, rounds: int
) -> dict[type[Contestant], list[Sample]]:
    mysql, redis, workload = stage.mysql, stage.redis, stage.workload
    progress(f"{workload.name}: writing {workload.rows:,} rows")
    redis.client.flushall()
    workload.create(mysql)
    mysql.sql("FLUSH BINARY LOGS")
    field = [
        [kind(stage) for kind in kinds if number >= warm_ups or not kind.warms_itself]
        for number in range(warm_ups + rounds)
    ]
    workload.write(mysql)
    # A slow shutdown does now the purging and flushing that would take a core from the rounds.
    mysql.sql("SET GLOBAL innodb_fast_shutdown = 0")
    mysql.restart()

    samples: dict[type[Contestant], list[Sample]] = {kind: [] for kind in kinds}
    for number, entrants in enumerate(field, 1 - warm_ups):
        for contestant in entrants:
            if contestant.deletes:
                workload.plant(redis)
            sample = contestant.drain()
            if contestant.deletes:
                workload.verify(redis)
            round_name = f"round {number}" if number > 0 else "warm-up"
            progress(f"{workload.name}: {round_name}: {contestant.name} {sample.drain:.3f} s")
            if number > 0:
                samples[type(contestant)].append(sample)
    return samples


def main() -> None:
    options = parse_options()
    kinds = [CONTESTANTS[name] for name in options.contestants]
    with MySQL(flags=MYSQL_FLAGS) as mysql, Redis() as redis, Kafka(jvm=KAFKA_JVM) as kafka:
        for name in dict.fromkeys(options.workloads):
            if name == "serve":
                print(reads.measure(mysql, redis, options.scale, options.warm_ups, options.rounds))
                continue
            rows = max(round(WORKLOADS[name].full_size * options.scale), SMALLEST_BACKLOG)
            with contextlib.ExitStack() as cleanup:
                stage = Stage(mysql, redis, kafka, WORKLOADS[name](rows), cleanup)
                counts = (options.warm_ups, options.rounds)
                if name == Steady.name:
                    print(measure_latency(stage, kinds, *counts), flush=True)
                elif name in FILLS:
                    print(
                        report(stage.workload, measure_fill(stage, *counts, progress)), flush=True
                    )
                else:
                    print(report(stage.workload, measure(stage, kinds, *counts)), flush=True)


main()
