"""Runs the contestants, and reports what the oracle makes of their reads."""

import contextlib
import json
import math
import pickle
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from apps.application import Application
from stack import Cachetail, MySQL, Redis
from stack.cachetail import PLAIN_BINARY
from stack.mysql import USER

from ..report import table
from ..setting import Setting, Suite, progress
from .load import ALL_PAGES, Change, Load, Page
from .oracle import Oracle

LEAD_IN, FULL_SECONDS = 35, 90
# By when each pass is over: its delay, the late one's gathering, and a second for the work.
SETTLED, LATE = 1 + 1, 30 + 30 / 16 + 1
KEY_PREFIX = ":1:"  # Django's


@dataclass(frozen=True)
class Entrant:
    title: str
    caching: str
    ttl: int = 3600
    cachetail: dict[str, object] | None = None


UNCACHED = Entrant("No cache", "none")
TTLS = Entrant("TTLs of 60 s alone", "aside", ttl=60)
ENTRANTS = [
    UNCACHED,
    TTLS,
    Entrant("django-cachalot", "cachalot"),
    Entrant("django-cacheops, joins", "cacheops"),
    Entrant("django-cacheops, `prefetch_related`", "cacheops with prefetch"),
    Entrant("cachetail", "aside", cachetail={"settle": None}),
    Entrant("cachetail, no late pass", "aside", cachetail={"settle": "1s"}),
]


class Shop(Application):
    timeout = None

    def __init__(self, entrant: Entrant, mysql: MySQL, redis: Redis) -> None:
        super().__init__("storefront")
        self.command = [sys.executable, "-m", f"{__package__}.site"]
        self.command += [str(self.port), mysql.socket, f"redis://{redis.address}"]
        self.environment = {
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "CACHING": entrant.caching,
            "TTL": str(entrant.ttl),
        }

    def json(self, path: str) -> Any:
        status, text = self.get(path)
        if status != 200:
            raise RuntimeError(f"{path} gave {status}:\n{self.log[-4000:]}")
        return json.loads(text)


@dataclass
class Run:
    """The answers of the shop to each stretch of the load, of which the last counts."""

    stretches: list[Any] = field(default_factory=list)
    statements: Counter[str] = field(default_factory=Counter)
    left_in_cache: dict[Page, str] = field(default_factory=dict)


def count_statements(mysql: MySQL) -> Counter[str]:
    summary = "performance_schema.events_statements_summary_by_user_by_event_name"
    rows = mysql.sql(f"SELECT user, SUM(count_star) FROM {summary} GROUP BY user")
    return Counter({user: int(count) for user, count in rows})


def read_cache(redis: Redis) -> dict[Page, str]:
    with redis.connect(decode_responses=False) as client:
        values = client.mget(f"{KEY_PREFIX}{kind}:{id}" for kind, id in ALL_PAGES)
    cached = zip(ALL_PAGES, values, strict=True)
    return {page: json.dumps(pickle.loads(value)) for page, value in cached if value}


def run(entrant: Entrant, first_rows: list[Change], seconds: int) -> Run:
    with contextlib.ExitStack() as cleanup:
        mysql = cleanup.enter_context(MySQL(gtids=True))
        redis = cleanup.enter_context(Redis())
        mysql.sql("CREATE DATABASE shop", "USE shop")
        shop = cleanup.enter_context(Shop(entrant, mysql, redis))
        mysql.sql("BEGIN", *(row.sql() for row in first_rows), "COMMIT")
        if entrant.cachetail:
            instance = Cachetail(binary=PLAIN_BINARY, mysql=mysql, redis=redis, **entrant.cachetail)
            mappings = (
                {
                    "name": kind,
                    "key": f"{KEY_PREFIX}{kind}:{{id}}",
                    "database": "shop",
                    "query": sql,
                }
                for kind, sql in shop.json("/queries").items()
            )
            cleanup.enter_context(instance).start(*mappings)

        done = Run([shop.json("/warm"), shop.json(f"/play/{LEAD_IN}")])
        before = count_statements(mysql)
        done.stretches.append(shop.json(f"/play/{seconds}"))
        done.statements = count_statements(mysql) - before
        progress(f"{entrant.title}: at most {done.stretches[-1]['behind']:.2f} s behind the load")
        if entrant.cachetail:
            instance.wait()
            done.left_in_cache = read_cache(redis)
        return done


def replay(done: Run, first_rows: list[Change]) -> Oracle:
    oracle = Oracle(first_rows)
    writes = (write for stretch in done.stretches for write in stretch["writes"])
    for _, changes, began, returned in sorted(writes, key=lambda write: write[0]):
        oracle.commit((Change(*change) for change in changes), began, returned)
    return oracle


def best_hit_ratio(done: Run, oracle: Oracle) -> float:
    """That of a cache which drops a page just when it changes."""
    last_read, hits = {}, 0
    for stretch in done.stretches:
        hits = 0
        for page, _, began, *_ in sorted(stretch["reads"], key=lambda read: read[2]):
            hits += not oracle.changed(Page(*page), last_read.get(tuple(page), math.inf), began)
            last_read[tuple(page)] = began
    return hits / len(done.stretches[-1]["reads"])


def judge(entrant: Entrant, done: Run, oracle: Oracle) -> list[str]:
    reads = done.stretches[-1]["reads"]
    ages = [oracle.age(Page(*page), text, began, ended) for page, text, began, ended, _ in reads]
    stale, mixed = [age for age in ages if age], ages.count(None)
    if mixed and "prefetch" not in entrant.caching:
        raise RuntimeError(f"{entrant.title}: the oracle does not know {mixed} of the pages shown")
    if (entrant is UNCACHED and stale) or (entrant is TTLS and not stale):
        raise RuntimeError(f"{entrant.title}: the oracle finds {len(stale)} stale reads")
    now = time.monotonic()
    for page, text in done.left_in_cache.items():
        if oracle.age(page, text, now, now) != 0:
            raise RuntimeError(f"{entrant.title}: {page} is stale after `wait`")
    return [
        entrant.title,
        f"{sum(is_hit for *_, is_hit in reads) / len(reads):.1%}",
        f"{len(stale):,}",
        f"{mixed:,}",
        f"{max(stale):.3f}" if stale else "",
        *(f"{sum(age > limit for age in stale):,}" for limit in (SETTLED, LATE)),
        f"{done.statements.total():,}",
        f"{done.statements[USER]:,}" if entrant.cachetail else "",
    ]


def measure(setting: Setting) -> str:
    first_rows, seconds = Load().first_rows, setting.size(FULL_SECONDS, smallest=10)
    with ThreadPoolExecutor(len(ENTRANTS)) as pool:
        runs = list(pool.map(lambda entrant: run(entrant, first_rows, seconds), ENTRANTS))
    oracles = [replay(done, first_rows) for done in runs]
    rows = [["", "Hit ratio", "Stale reads", "Mixed", "Stalest, s"]]
    rows[0] += ["Past the settle pass", "Past the late pass", "MySQL statements", "cachetail's"]
    rows += map(judge, ENTRANTS, runs, oracles)
    reads, writes = (len(runs[0].stretches[-1][name]) for name in ("reads", "writes"))
    return table(
        f"A Django shop: {reads:,} reads and {writes:,} writes in {seconds} s. A cache that dropped"
        f" just the pages that changed would hit {best_hit_ratio(runs[0], oracles[0]):.1%}",
        rows,
    )


SUITES: dict[str, Suite] = {"storefront": measure}
