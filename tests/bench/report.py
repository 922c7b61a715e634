"""Samples as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import median

from .contestants import Contestant, Sample
from .workloads import Workload


def spread(values: Sequence[float | None], unit: float, form: str) -> str:
    """The median, and the range in brackets."""
    known = [value / unit for value in values if value is not None]
    return f"{median(known):{form}} ({min(known):{form}} to {max(known):{form}})" if known else ""


def table(title: str, rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    return "\n".join([f"\n{title}\n", *lines, ""])


def report(workload: Workload, samples: Mapping[type[Contestant], Sequence[Sample]]) -> str:
    rates = {kind: [workload.rows / s.drain for s in taken] for kind, taken in samples.items()}
    limits = {f"Of {kind.name}": median(rates[kind]) for kind in samples if kind.is_limit}
    if len(limits) > 1:
        limits["Of the limit"] = min(limits.values())
    peers = {f"Times {kind.name}": median(rates[kind]) for kind in samples if kind.is_peer}
    rows = [["", "1,000 rows/s", *limits, *peers, "CPU, µs a row", "Peak MB", "Start-up, s"]]
    for kind, taken in samples.items():
        shares = (median(rates[kind]) / limit for limit in limits.values())
        rows.append(
            [
                kind.title,
                spread(rates[kind], 1000, ",.0f"),
                *("" if kind.is_limit else f"{share:.0%}" for share in shares),
                *(f"{median(rates[kind]) / rate:.1f}" for rate in peers.values()),
                spread([sample.cpu for sample in taken], workload.rows / 1e6, ".2f"),
                spread([sample.memory for sample in taken], 1e6, ".1f"),
                spread([sample.start_up for sample in taken], 1, ".2f"),
            ]
        )
    return table(f"{workload.title}, {workload.rows:,} rows", rows)
