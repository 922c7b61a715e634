"""One backlog, drained into each kind of Redis beside a bare client of that kind."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from stack import Authority, Cachetail, Cluster, Redis
from stack.downloads import run

from .contestants import PROGRAMS, Discard, OnSqlite, Sample, Stage, Unlink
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


def describe(
    rows: int, samples: dict[str, list[tuple[Sample, Sample]]], reads: list[Sample]
) -> str:
    head = ["1,000 rows/s", "A bare client", "Of that", "Of one node", "CPU, µs a row", "Peak MB"]
    lines = [["", *head]]
    plain = median(rows / ours.drain for _, ours in next(iter(samples.values())))
    for title, pairs in samples.items():
        limits = [rows / bare.drain for bare, _ in pairs]
        rates = [rows / ours.drain for _, ours in pairs]
        lines.append(
            [
                title,
                spread(rates, 1000, ",.0f"),
                spread(limits, 1000, ",.0f"),
                f"{median(rates) / median(limits):.0%}",
                f"{median(rates) / plain:.0%}",
                spread([ours.cpu for _, ours in pairs], rows / 1e6, ".2f"),
                spread([ours.memory for _, ours in pairs], 1e6, ".1f"),
            ]
        )
    read = spread([rows / sample.drain for sample in reads], 1000, ",.0f")
    lines.append([Discard.title, "", read, "", "", "", ""])
    return table(f"One bulk UPDATE of {rows:,} rows, on SQLite, by kind of Redis", lines)


def measure(setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        workload = Scattered(setting.size(Scattered.full_size))
        farms = start_farms(Stage(setting.mysql, setting.redis, setting.kafka, workload, cleanup))
        workload.create(setting.mysql)
        setting.mysql.sql("FLUSH BINARY LOGS")
        reader = Discard(farms[0])
        field = [
            (counts, farm, [Unlink(farm), OnSqlite(farm)])
            for counts in setting.turns()
            for farm in farms
        ]
        write_backlog(setting.mysql, workload)
        samples: dict[str, list[tuple[Sample, Sample]]] = {farm.title: [] for farm in farms}
        for counts, farm, entrants in field:
            pair = []
            for contestant in entrants:
                farm.plant()
                pair.append(contestant.drain())
                farm.verify()
                progress(f"{farm.title}: {contestant.name} {pair[-1].drain:.3f} s")
            if counts:
                samples[farm.title].append((pair[0], pair[1]))
        return describe(workload.rows, samples, [reader.drain() for _ in range(setting.rounds)])


SUITES: dict[str, Suite] = {Scattered.name: measure}
