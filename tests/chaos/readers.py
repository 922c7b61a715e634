"""How an application reads through the cache. READERS has the kinds that a run can use."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import redis

from stack import Redis
from stack.cachetail import ROOT

from .world import LATE, SETTLE, World

LEASE = (ROOT / "schemas/redis/lease.lua").read_text()
FILL = (ROOT / "schemas/redis/fill.lua").read_text()
STALL = 3 * SETTLE

# The promise to plain readers needs less than a delay of `settle` from snapshot to SET. Only Redis
# can hold them to that, since a SET may wait in the socket of a paused node.
SET_IN_TIME = """
local now = redis.call('TIME')
if now[1] + now[2] / 1e6 < tonumber(ARGV[2]) then redis.call('SET', KEYS[1], ARGV[1]) end
"""


class Cache:
    """A client of a cluster or of one server. It gives up quickly, and goes past the proxies."""

    def __init__(self, world: World, nodes: Sequence[Redis]) -> None:
        self._world = world
        self._clients = {node: node.connect(socket_timeout=0.3) for node in nodes}
        self._turn = 0
        self._stalled: list[threading.Timer] = []

    def call(self, *command: object) -> Any:
        nodes = list(self._clients)
        self._turn += 1
        # Asking any node first keeps no map that could go out of date.
        node = nodes[self._turn % len(nodes)]
        try:
            return self._clients[node].execute_command(*command)
        except redis.exceptions.MovedError as moved:
            return self._clients[self._world.node_at(moved.port)].execute_command(*command)

    def call_after_stall(self, *command: object, stall: float = STALL) -> None:
        """On a thread of its own, so that the reader's other races go on."""

        def call() -> None:
            with contextlib.suppress(redis.RedisError):
                self.call(*command)

        timer = threading.Timer(stall, call)
        timer.start()
        self._stalled.append(timer)

    def close(self) -> None:
        for timer in self._stalled:
            timer.cancel()
            timer.join()
        for client in self._clients.values():
            client.close()


# Reads a key. On a miss it calls the third argument, which asks MySQL and may take its time.
Reader = Callable[[Cache, str, Callable[[], str]], None]


def read_plainly(cache: Cache, key: str, load: Callable[[], str]) -> None:
    if cache.call("GET", key) is None:
        deadline = time.time() + SETTLE
        cache.call("EVAL", SET_IN_TIME, 1, key, load(), deadline)


def read_with_a_lease(cache: Cache, key: str, load: Callable[[], str]) -> None:
    """Stalls for longer than `settle`, and its lease outlasts that."""
    keys, token = (2, key, f"cachetail:{{{key}}}"), secrets.token_hex(12)
    if cache.call("EVAL", LEASE, *keys, token, 60_000, "read") == [1]:
        cache.call_after_stall("EVAL", FILL, *keys, token, "any", "set", 0, load())


def read_and_stall(cache: Cache, key: str, load: Callable[[], str]) -> None:
    """The same stall without a lease, which no promise covers."""
    if cache.call("GET", key) is None:
        cache.call_after_stall("SET", key, load())


def read_slowly(cache: Cache, key: str, load: Callable[[], str], stall: float) -> None:
    """Only the late pass covers it."""
    if cache.call("GET", key) is None:
        deadline = time.time() + LATE
        cache.call_after_stall("EVAL", SET_IN_TIME, 1, key, load(), deadline, stall=stall)


READERS: dict[str, Reader] = {
    "plain": read_plainly,
    "lease": read_with_a_lease,
    "unleased": read_and_stall,
}
