"""`cachetail serve`, and clients for it."""

import socket
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .cachetail import Cachetail
from .ports import HOST, Port
from .process import until

PASSWORD = "open-sesame"


class Serve:
    """One more `serve` process of an instance. `settings` are those of its `serve` group.

    Unless it is to be `alone`, it starts `run` if that has not been done, and waits for its proof.
    """

    host = HOST
    password = PASSWORD

    def __init__(self, instance: Cachetail, *, alone: bool = False, **settings: object) -> None:
        self._alone = alone
        self._instance = instance
        self._port = Port()
        self.port = self._port.number
        self._settings = {"listen": f"{HOST}:{self.port}", "password": PASSWORD} | settings
        self._clients: list[Any] = []

    def __enter__(self) -> Self:
        self._instance.configure(serve=None).configure(serve=self._settings)
        self.process = self._instance.spawn("serve")
        if not self._alone and not self._instance.has_run:
            self.run = self._instance.start()
        self.process.await_ready()
        self.client = self.connect()
        if not self._alone:
            self.await_proof()
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        self._port.release()

    def connect(self, **options: Any) -> Any:
        """A redis-py client that returns text, and never tries twice."""
        defaults: dict[str, Any] = {
            "password": PASSWORD,
            "decode_responses": True,
            "socket_timeout": 60,
        }
        self._clients.append(
            redis.Redis(HOST, self.port, retry=Retry(NoBackoff(), 0), **defaults | options)
        )
        return self._clients[-1]

    def raw(self, *, log_in: bool = True, path: Path | None = None) -> socket.socket:
        link = socket.socket(socket.AF_UNIX if path else socket.AF_INET)
        self._clients.append(link)
        link.settimeout(60)
        link.connect(str(path) if path else (HOST, self.port))
        if log_in:
            link.sendall(f"AUTH {PASSWORD}\r\n".encode())
            assert link.recv(5) == b"+OK\r\n"
        return link

    def await_proof(self) -> None:
        until(lambda: self.client.info()["unproved_mappings"] == 0, what="the proof of freshness")

    def counts(self, mapping: str) -> dict[str, int]:
        """hits, local_hits, misses, loads and refusals."""
        return dict(self.client.info()[f"mapping_{mapping}"])
