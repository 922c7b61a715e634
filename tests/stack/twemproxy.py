"""twemproxy (Debian's nutcracker), in front of Redis servers."""

import json
import socket
from collections.abc import Sequence
from typing import Any

import redis

from . import downloads
from .process import Server


class Twemproxy(Server):
    """`servers` are lines such as "127.0.0.1:6379:2 alpha", which suit `redis.ring` too."""

    def __init__(
        self, servers: Sequence[str], hash: str = "fnv1a_64", hash_tag: str | None = None
    ) -> None:
        program = downloads.program("nutcracker")
        super().__init__("nutcracker")
        self._ring = {"ring": list(servers), "hash": hash, "hash_tag": hash_tag}
        pool = {"listen": self.address, "hash": hash, "distribution": "ketama", "redis": "true"}
        if hash_tag:
            pool["hash_tag"] = hash_tag
        lines = [f"  {name}: {json.dumps(value)}\n" for name, value in pool.items()]
        lines += ["  servers:\n", *(f"   - {server}\n" for server in servers)]
        config = self.directory / "nutcracker.yml"
        config.write_text("pool:\n" + "".join(lines))
        self.command = [program, "-c", config, "-a", self.host, "-s", str(self.claim_port())]

    def settings(self, **more: object) -> dict[str, object]:
        return {**self._ring, **more}

    def ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def connect(self) -> Any:
        """A client that sends neither HELLO nor CLIENT, for which it would close the connection."""
        return redis.Redis(self.host, self.port, protocol=2, driver_info=None, socket_timeout=60)

    def plant(self, *keys: str | bytes, value: str = "cached") -> None:
        # Bare commands: it closes a connection that sends HELLO or CLIENT.
        unopened: Any = redis.Connection
        commands = unopened().pack_commands([("SET", key, value) for key in keys])
        with socket.create_connection((self.host, self.port), timeout=60) as stream:
            stream.sendall(b"".join(commands))
            with stream.makefile("rb") as replies:
                assert all(replies.readline() == b"+OK\r\n" for _ in keys)
