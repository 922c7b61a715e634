"""One seed: rounds of faults, each followed by a comparison of the cache with MySQL."""

import contextlib
import random
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

from stack import Cachetail, Redis
from stack.cachetail import BINARY, ROOT

from . import rows
from .application import Application
from .faults import Fault, plan, reload
from .readers import READERS
from .world import PATIENCE, World

LOGS = ROOT / "build/chaos"
SLOW_KEYS = {rows.key(row) for row in range(rows.COUNT) if rows.is_read_slowly(row)}
# Waiting for the late pass takes as long as a round, and no row is written again within this many.
ROUNDS_PER_LATE_WAIT = 6


class StaleKeysError(AssertionError):
    """The cache holds what `wait` said it no longer would."""


def say(text: str) -> None:
    print(time.strftime("%T"), text, flush=True)


def await_passes(world: World, target: Cachetail, *options: str) -> None:
    """`wait` fails at once for dead letters whose replay is not due, so it is asked again."""
    deadline = time.monotonic() + PATIENCE
    while (done := target.run("wait", *options, status=None)).returncode:
        for service in world.processes:
            assert service.running, f"cachetail died:\n{service.latest_log[-8000:]}"
        assert done.returncode == 1 and time.monotonic() < deadline, done.stderr
        say(f"  {done.stderr.strip()}")
        if "reload" in done.stderr:
            reload(world)


def read_cache(masters: Sequence[Redis]) -> dict[str, str]:
    cached = {}
    for node in masters:
        keys = sorted(node.keys())
        pipeline = node.client.pipeline(transaction=False)
        for key in keys:
            pipeline.get(key)
        values = pipeline.execute()
        cached |= {k: v for k, v in zip(keys, values, strict=True) if v is not None}
    return cached


def compare(world: World, original: dict[str, str], *, late: bool = False) -> Counter[str]:
    """Returns how many cached keys of changed rows were found right in each cache.

    The application may be running, so rows that change meanwhile are left to the next comparison.
    So are the keys of slow readers, unless it waits for the late pass.
    """
    while True:
        layout = world.await_redis()
        before = rows.truth(world.source)
        with ThreadPoolExecutor() as pool:
            targets = (world.cachetail, world.region)
            list(pool.map(lambda target: await_passes(world, target, *["--all"] * late), targets))
        # A busy machine can cause a failover, of which that `wait` could not know.
        with contextlib.suppress(redis.ResponseError):
            cached = read_cache(world.cluster.masters())
            if world.redis_layout() == layout:
                break
        say("  Redis changed during the comparison")
    caches = {"the cluster": cached, "the second target": read_cache([world.region_redis])}
    after = rows.truth(world.source)
    settled = [
        key for key in before if before[key] == after[key] and (late or key not in SLOW_KEYS)
    ]
    right = Counter[str]()
    for name, held in caches.items():
        still = [key for key in settled if key in held]
        if stale := [key for key in still if held[key] != after[key]]:
            shown = (f"{key} holds {held[key]!r}, not {after[key]!r}" for key in stale[:10])
            raise StaleKeysError(f"{len(stale)} stale keys in {name}: {'; '.join(shown)}")
        assert not (lost := rows.BYSTANDERS - held.keys()), f"unmapped keys are gone: {lost}"
        right[name] = sum(after[key] != original[key] for key in still)
    return right


def run_lane(faults: Sequence[Fault]) -> None:
    for fault in faults:
        fault.happen()


def save_logs(world: World, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, service in enumerate(world.processes):
        (folder / f"cachetail-{number}.log").write_text(service.log)
    for server, proxy in world.proxies.items():
        (folder / f"{server.name}-{proxy.port}.log").write_text(server.log)


def run_trial(
    seed: int, faults: int, readers: Sequence[str] = ("plain", "lease"), binary: Path = BINARY
) -> None:
    """The seed fixes the faults and their order, but not how they interleave with the load."""
    rng = random.Random(seed)
    with contextlib.ExitStack() as cleanup:
        world = World(cleanup, binary, rng)
        cleanup.callback(save_logs, world, LOGS / f"seed-{seed}")
        say(
            f"seed {seed}: {faults} faults, {world.kafka.partitions} partitions,"
            f" limits {world.limits}, logs in {LOGS}/seed-{seed}"
        )
        original = rows.truth(world.source)
        with Application(world, [READERS[name] for name in readers], seed) as application:
            total = compare(world, original)
            for number, lanes in enumerate(plan(world, faults, rng), 1):
                for lane in filter(None, lanes):
                    say(f"  {', then '.join(map(str, lane))}")
                with ThreadPoolExecutor(len(lanes)) as pool:
                    list(pool.map(run_lane, lanes))
                say("  the faults are over")
                right = compare(world, original, late=number % ROUNDS_PER_LATE_WAIT == 0)
                say(f"  {right.total()} cached keys of changed rows are right")
                total += right
        total += compare(world, original, late=True)
        assert len(total) == 2, "a cache had no changed row, so it was not tested"
        rewinds = world.cachetail.log.count("gone back in time")
        losses = world.cachetail.log.count("history was lost")
        say(
            f"seed {seed}: no stale key after {faults} faults and {application.written} row writes;"
            f" right keys of changed rows: {dict(total)}; {rewinds} rewinds;"
            f" {losses} log lines about lost history"
        )
