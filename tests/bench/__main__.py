"""Runs the suites, and prints the median of the rounds with their range."""

import argparse
from pathlib import Path

from stack import Kafka, MySQL, Redis

from . import (
    coverage,
    drains,
    fills,
    kind_backlogs,
    kind_latency,
    latency,
    letters,
    reads,
    shapes,
    stalls,
    sweeps,
    topologies,
)
from .contestants import OnSqlite, on_other_build
from .drains import CONTESTANTS
from .setting import Setting
from .storefront import suite as storefront

SUITES = {
    **drains.SUITES,
    **latency.SUITES,
    **stalls.SUITES,
    **fills.SUITES,
    **reads.SUITES,
    **topologies.SUITES,
    **sweeps.SUITES,
    **kind_latency.SUITES,
    **kind_backlogs.SUITES,
    **letters.SUITES,
    **shapes.SUITES,
    **coverage.SUITES,
    **storefront.SUITES,
}

# Room to write the backlogs quickly; neither bears on reading the binlog.
MYSQL_FLAGS = ("--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=2G")
KAFKA_JVM = ("-Xms1g", "-Xmx1g")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--scale", type=float, default=1, help="times the full size (default 1)")
    parser.add_argument("--rounds", type=int, default=3, help="that count (default 3)")
    parser.add_argument("--warm-ups", type=int, default=1, help="rounds that do not (default 1)")
    parser.add_argument(
        "--against", type=Path, help="another build's binary, to drain and follow beside this one"
    )
    options = parser.parse_args()
    if options.rounds < 1 or options.warm_ups < 0 or options.scale <= 0:
        parser.error("--rounds and --scale must be positive, and --warm-ups not negative")
    return options


def pair_with(binary: Path, names: list[str]) -> list[str]:
    """Puts the other build after each of our contestants, so that the two take turns."""
    paired = []
    for name in names:
        paired.append(name)
        if issubclass(kind := CONTESTANTS[name], OnSqlite):
            other = on_other_build(kind, binary.resolve())
            CONTESTANTS[other.name] = other
            paired.append(other.name)
    return paired


def main() -> None:
    options = parse_options()
    if options.against:
        options.contestants = pair_with(options.against, options.contestants)
    amounts = (options.contestants, options.scale, options.warm_ups, options.rounds)
    kafka = Kafka(jvm=KAFKA_JVM, partitions=None)
    with MySQL(flags=MYSQL_FLAGS) as mysql, Redis() as redis, kafka:
        for name in dict.fromkeys(options.workloads):
            print(SUITES[name](Setting(mysql, redis, kafka, *amounts)), flush=True)


main()
