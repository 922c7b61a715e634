"""How an application reads through the cache. READERS has the kinds that a run can use."""

import time
from collections.abc import Callable
from typing import Any

import redis

from .world import SETTLE, World

# The promise to plain readers needs less than `settle` from snapshot to SET. Only Redis can hold
# them to that, since a SET may wait in the socket of a paused node.
SET_IN_TIME = """
local now = redis.call('TIME')
if now[1] + now[2] / 1e6 < tonumber(ARGV[2]) then redis.call('SET', KEYS[1], ARGV[1]) end
"""


class Cache:
    """A cluster client that gives up quickly, and goes past the proxies."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._clients = {node: node.connect(socket_timeout=0.3) for node in world.cluster.nodes}
        self._turn = 0

    def call(self, *command: object) -> Any:
        nodes = self._world.cluster.nodes
        self._turn += 1
        # Asking any node first keeps no map that could go out of date.
        node = nodes[self._turn % len(nodes)]
        try:
            return self._clients[node].execute_command(*command)
        except redis.exceptions.MovedError as moved:
            return self._clients[self._world.node_at(moved.port)].execute_command(*command)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


# Reads a key. On a miss it calls the third argument, which asks MySQL and may take its time.
Reader = Callable[[Cache, str, Callable[[], str]], None]


def read_plainly(cache: Cache, key: str, load: Callable[[], str]) -> None:
    if cache.call("GET", key) is None:
        deadline = time.time() + SETTLE
        cache.call("EVAL", SET_IN_TIME, 1, key, load(), deadline)


READERS: dict[str, Reader] = {"plain": read_plainly}
