"""Writers and readers.

The writers walk through the rows and come back to one only minutes later, so that no later write
hides a stale key. The readers keep close to them, where the races are.
"""

import contextlib
import functools
import itertools
import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import pymysql
import redis

from stack import MySQL
from stack.mysql import Connection

from . import rows
from .readers import Cache, Reader, read_slowly
from .world import SETTLE, SLOWEST_READER, World

WRITE_PAUSE = 0.04
READ_PAUSE = 0.02
SLOW_READ_PAUSE = 0.2
# About five seconds of writes: a replica that is cut off for less has the keys that then change.
LOOK_AHEAD = 250


class Database:
    """One thread's connection to whichever server has a role, made again after a failure."""

    def __init__(self, find_server: Callable[[], MySQL]) -> None:
        self._find_server = find_server
        self._server = find_server()
        self._connection = self._connect()

    def _connect(self) -> Connection:
        return self._server.connect(read_timeout=2, write_timeout=2)

    def run(self, *statements: str) -> Any:
        """Returns the last statement's first row."""
        try:
            if (server := self._find_server()) is not self._server:
                self.close()
                self._server = server
            if not self._connection.open:
                self._connection = self._connect()
            with self._connection.cursor() as cursor:
                for statement in statements:
                    cursor.execute(statement)
                return cursor.fetchone()
        except pymysql.Error:
            self.close()
            raise

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()


class Application:
    def __init__(self, world: World, readers: Sequence[Reader], seed: int) -> None:
        self._world = world
        self._readers = readers
        self._seed = seed
        self._caches = [Cache(world, world.cluster.nodes), Cache(world, [world.region_redis])]
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(32)
        self.written = 0

    def __enter__(self) -> Self:
        source, replica = (lambda: self._world.source), (lambda: self._world.replica)
        jobs = [(self._write, source, WRITE_PAUSE)]
        for server in source, replica:
            habits = (self._read_ahead, self._race, self._race, self._read_behind)
            jobs += [(habit, server, READ_PAUSE) for habit in habits]
            jobs.append((self._race_slowly, server, SLOW_READ_PAUSE))
        self._threads = [
            self._pool.submit(self._repeat, step, Database(server), pause, f"{self._seed}/{number}")
            for number, (step, server, pause) in enumerate(jobs)
        ]
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._pool.shutdown()
        for cache in self._caches:
            cache.close()
        for thread in self._threads:
            thread.result()

    def _repeat(
        self,
        step: Callable[[Database, random.Random], None],
        database: Database,
        pause: float,
        seed: str,
    ) -> None:
        rng = random.Random(seed)
        with contextlib.closing(database):
            while not self._stopping.wait(pause):
                with contextlib.suppress(pymysql.Error, redis.RedisError):
                    step(database, rng)

    def _write(self, database: Database, rng: random.Random) -> None:
        """A transaction of a few rows. No value is ever written twice."""
        count = rng.randint(1, 3)
        statements = []
        for number in range(self.written, self.written + count):
            row = number % rows.COUNT
            value = f"'{rng.getrandbits(64):x}'"
            statements.append(
                f"DELETE FROM {rows.table(row)} WHERE id = {row}"
                if rng.random() < 0.15
                else f"INSERT INTO {rows.table(row)} (id, value) VALUES ({row}, {value})"
                f" ON DUPLICATE KEY UPDATE value = {value}"
            )
        database.run("BEGIN", *statements)
        # Whether a commit that fails took place is unknown, so its rows are not tried again.
        self.written += count
        database.run("COMMIT")

    def _draw_cache(self, rng: random.Random) -> Cache:
        return rng.choices(self._caches, (2, 1))[0]

    def _read(self, database: Database, rng: random.Random, row: int, delay: float = 0) -> None:
        row %= rows.COUNT
        load = functools.partial(self._load, database, row, delay)
        rng.choice(self._readers)(self._draw_cache(rng), rows.key(row), load)

    def _load(self, database: Database, row: int, delay: float) -> str:
        found = database.run(f"SELECT value FROM {rows.table(row)} WHERE id = {row}")
        self._stopping.wait(delay)
        return str(found[0]) if found else rows.ABSENT

    def _read_ahead(self, database: Database, rng: random.Random) -> None:
        """Caches even rows well before they change."""
        self._read(database, rng, (self.written + rng.randrange(LOOK_AHEAD)) & ~1)

    def _race(self, database: Database, rng: random.Random) -> None:
        """Loads an odd row just before it changes, and caches it after the first pass."""
        self._read(database, rng, (self.written + rng.randrange(8)) | 1, rng.uniform(0, SETTLE))

    def _race_slowly(self, database: Database, rng: random.Random) -> None:
        """Loads a row just before it changes, and caches it long after the settle pass."""
        row = next(filter(rows.is_read_slowly, itertools.count(self.written + 8))) % rows.COUNT
        load = functools.partial(self._load, database, row, 0)
        read_slowly(self._draw_cache(rng), rows.key(row), load, rng.uniform(SETTLE, SLOWEST_READER))

    def _read_behind(self, database: Database, rng: random.Random) -> None:
        """Caches rows that have changed, perhaps from a replica that does not show that yet."""
        self._read(database, rng, self.written - rng.randrange(LOOK_AHEAD))
