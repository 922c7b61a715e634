"""One backlog, drained into each kind of Redis beside a bare client of that kind."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from stack import Authority, Cachetail, Cluster, Redis
from stack.downloads import run

from .contestants import PROGRAMS, Discard, OnSqlite, Sample, Stage, Unlink, UnlinkOnce
from .drains import write_backlog
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import SPARE_ROWS, BulkUpdate

NODES = 3


class Scattered(BulkUpdate):
    name = "topologies"
    full_size = 500_000


@dataclass
class Farm(Stage):
    """A stage whose keys lie on `nodes`, which the group `settings` names."""

    title: str
    nodes: list[Redis]
    settings: dict[str, object]

    def instance(self, **settings: object) -> Cachetail:
        return super().instance(**settings).configure(redis=None).configure(redis=self.settings)

    def count_keys(self) -> int:
        return sum(node.client.dbsize() for node in self.nodes)

    def plant(self) -> None:
        workload = self.workload
        keys = (workload.prefix, str(workload.rows + SPARE_ROWS))
        run(PROGRAMS / "unlink", self.instance().config_file, *keys, "plant")

    def verify(self) -> None:
        left = set().union(*(node.keys() for node in self.nodes))
        self.workload.check(left, self.workload.spare_keys())


def start_farms(stage: Stage) -> list[Farm]:
    own = stage.cleanup.enter_context
    authority = Authority(Path(own(tempfile.TemporaryDirectory(prefix="stack-certificates-"))))
    secured = Redis()
    tls = secured.add_tls(authority)
    own(secured)
    cluster = own(Cluster(NODES, options=["cluster-node-timeout 60000"]))
    ring = [own(Redis()) for _ in range(NODES)]
    plain = own(Redis())
    kinds: list[tuple[str, list[Redis], dict[str, object]]] = [
        ("One node", [plain], plain.settings()),
        ("One node, over TLS", [secured], tls),
        (f"A cluster of {NODES}", cluster.nodes, cluster.settings()),
        (f"A ring of {NODES}", ring, {"ring": [f"{node.address}:1" for node in ring]}),
    ]
    shared = (stage.mysql, stage.redis, stage.kafka, stage.workload, stage.cleanup)
    return [Farm(*shared, *kind) for kind in kinds]


def describe(rows: int, samples: dict[str, list[list[Sample]]], reads: list[Sample]) -> str:
    bare = ["A bare client, two passes", "Of that", "One pass", "Of that"]
    lines = [["", "1,000 rows/s", *bare, "CPU, µs a row", "Peak MB"]]
    for title, rounds in samples.items():
        *limits, rates = ([rows / s.drain for s in each] for each in zip(*rounds, strict=True))
        line = [title, spread(rates, 1000, ",.0f")]
        for limit in limits:
            line += [spread(limit, 1000, ",.0f"), f"{median(rates) / median(limit):.0%}"]
        line.append(spread([ours.cpu for *_, ours in rounds], rows / 1e6, ".2f"))
        lines.append([*line, spread([ours.memory for *_, ours in rounds], 1e6, ".1f")])
    read = spread([rows / sample.drain for sample in reads], 1000, ",.0f")
    lines.append([Discard.title, read, *[""] * 6])
    return table(f"One bulk UPDATE of {rows:,} rows, on SQLite, by kind of Redis", lines)


def measure(setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = Scattered(setting.size(Scattered.full_size))
        farms = start_farms(Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup))
        workload.create(setting.mysql)
        setting.mysql.sql("FLUSH BINARY LOGS")
        reader = Discard(farms[0])
        field = [
            (counts, farm, [Unlink(farm), UnlinkOnce(farm), OnSqlite(farm)])
            for counts in setting.turns()
            for farm in farms
        ]
        write_backlog(setting.mysql, workload)
        samples: dict[str, list[list[Sample]]] = {farm.title: [] for farm in farms}
        for counts, farm, entrants in field:
            taken = []
            for contestant in entrants:
                farm.plant()
                taken.append(contestant.drain())
                farm.verify()
                progress(f"{farm.title}: {contestant.name} {taken[-1].drain:.3f} s")
            if counts:
                samples[farm.title].append(taken)
        return describe(workload.rows, samples, [reader.drain() for _ in range(setting.rounds)])


SUITES: dict[str, Suite] = {Scattered.name: measure}
