"""Redis and Valkey: one server, a replica, a Cluster, and Sentinels."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from . import downloads
from .certificates import LOOPBACK_NAMES, Authority
from .process import Group, Server, until

CONDA_PACKAGES = {
    "redis-6.2": "redis-server=6.2",
    "redis-8": "redis-server=8",
    "valkey": "valkey-server",
}
SLOTS = 16384


def find_server(version: str) -> Path:
    if version == "redis":
        version = os.environ.get("REDIS") or "installed"
    if version == "installed":
        return downloads.program("redis-server")
    package = CONDA_PACKAGES[version]
    return downloads.conda(version, package) / "bin" / package.partition("=")[0]


class Redis(Server):
    """`version` is "installed", "redis-6.2", "redis-8", "valkey", or "redis": $REDIS or the first.

    `options` are lines of redis.conf. Nothing is saved unless they, or SAVE, ask for it.
    """

    def __init__(
        self, version: str = "redis", *, options: Sequence[str] = (), password: str | None = None
    ) -> None:
        server = find_server(version)
        super().__init__(version)
        self.version = version
        self.password = password
        self.config_file = self.directory / "redis.conf"
        self.config_file.touch()
        self.add_options(f"bind {self.host}", f"port {self.port}", 'save ""')
        self.add_options("repl-diskless-sync-delay 0", *options)
        if password:
            self.add_options(f"requirepass {password}", f"masterauth {password}")
        self.command = [server, self.config_file]
        self.client = self.connect()

    def add_options(self, *lines: str) -> None:
        """Adds lines to redis.conf, for the next start."""
        with self.config_file.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def add_tls(self, authority: Authority, alt_names: str = LOOPBACK_NAMES) -> dict[str, object]:
        """Adds a port that wants TLS and a client certificate, and returns the settings for it."""
        certificate, port = authority.issue(alt_names=alt_names), self.claim_port()
        files = {"cert_file": certificate.cert_file, "key_file": certificate.key_file}
        self.add_options(f"tls-port {port}", f"tls-ca-cert-file {authority.ca_file}")
        self.add_options(*(f"tls-{name.replace('_', '-')} {path}" for name, path in files.items()))
        return self.settings(port=port, tls=files | {"ca_file": authority.ca_file})

    def settings(self, **more: object) -> dict[str, object]:
        """The `redis` group of a configuration."""
        return {"host": self.host, "port": self.port, "password": self.password} | more

    def connect(self, **options: Any) -> Any:
        """A redis-py client that returns text; bytes that are not UTF-8 become surrogates."""
        defaults: dict[str, Any] = {
            "password": self.password,
            "protocol": 2,
            "decode_responses": True,
            "encoding_errors": "surrogateescape",
            "socket_timeout": 60,
            "retry": Retry(NoBackoff(), 1),
        }
        return redis.Redis(self.host, self.port, **defaults | options)

    def ready(self) -> bool:
        # Not by PING through the client: the options may ask for TLS, or deny the command.
        with socket.socket() as probe:
            listening = probe.connect_ex((self.host, self.port)) == 0
        log = self.latest_log.lower()
        return listening and ("ready to accept connections" in log or "+monitor" in log)

    def close(self) -> None:
        self.client.close()
        super().close()

    def plant(self, *keys: str | bytes, value: str = "cached") -> None:
        for start in range(0, len(keys), 10000):
            self.client.mset(dict.fromkeys(keys[start : start + 10000], value))

    def keys(self, pattern: str = "*") -> set[str]:
        """The keys, apart from cachetail's own."""
        return {key for key in self.client.keys(pattern) if not key.startswith("cachetail")}

    def replica(self, *, options: Sequence[str] = ()) -> "Redis":
        """A replica of this server, not yet started."""
        options = [f"replicaof {self.host} {self.port}", *options]
        return Redis(self.version, options=options, password=self.password)

    @property
    def is_master(self) -> bool:
        return bool(self.client.info("replication")["role"] == "master")

    def await_sync(self) -> None:
        """Waits until this replica has its master's data."""
        until(
            lambda: self.client.info("replication").get("master_link_status") == "up",
            what=f"{self.address} to sync",
        )


class Migration:
    """A slot on its way from `source` to `target`."""

    def __init__(
        self, slot: int, source: Redis, target: Redis, masters: Sequence[Redis] = ()
    ) -> None:
        self.slot, self.source, self.target, self._masters = slot, source, target, masters
        self._set(target, "IMPORTING", source)
        self._set(source, "MIGRATING", target)

    def _set(self, node: Redis, state: str, other: Redis) -> None:
        name = other.client.execute_command("CLUSTER", "MYID")
        node.client.execute_command("CLUSTER", "SETSLOT", self.slot, state, name)

    def move(self, *keys: str) -> None:
        target = self.target
        self.source.client.migrate(target.host, target.port, keys, 0, 5000, auth=target.password)

    def finish(self) -> None:
        while keys := self.source.client.execute_command(
            "CLUSTER", "GETKEYSINSLOT", self.slot, 500
        ):
            self.move(*keys)
        for node in self.target, self.source:
            self._set(node, "NODE", self.target)
        # A next migration that outruns the gossip can leave the nodes at odds for good.
        until(self._is_known, what="the masters to learn the target's epoch")

    def _is_known(self) -> bool:
        def epoch(node: Redis) -> str:
            lines: list[str] = node.client.execute_command("CLUSTER", "NODES").splitlines()
            return next(line.split()[6] for line in lines if f":{self.target.port}@" in line)

        return len({epoch(node) for node in self._masters if node.running}) <= 1


class Cluster(Group):
    """A Redis Cluster of `masters`, each with `replicas`. In `nodes` the masters come first."""

    def __init__(
        self,
        masters: int = 3,
        replicas: int = 0,
        *,
        version: str = "redis",
        options: Sequence[str] = (),
        password: str | None = None,
    ) -> None:
        options = ["cluster-enabled yes", "cluster-node-timeout 2000", *options]
        count = masters * (1 + replicas)
        self.nodes = [Redis(version, options=options, password=password) for _ in range(count)]
        self.members = self.nodes
        self._shards = masters
        self._password = password

    def settings(self, **more: object) -> dict[str, object]:
        seeds = [node.address for node in self.nodes]
        return {"cluster": seeds, "password": self._password} | more

    def connect_members(self) -> None:
        shards = self._shards
        for index, node in enumerate(self.nodes):
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", index + 1)
            if index < shards:
                slots = range(SLOTS * index // shards, SLOTS * (index + 1) // shards)
                node.client.execute_command("CLUSTER ADDSLOTS", *slots)
            for other in self.nodes[:index]:
                node.client.execute_command("CLUSTER MEET", other.host, other.port)
        self.await_healthy()
        for index, node in enumerate(self.nodes[shards:]):
            master = self.nodes[index % shards].client.execute_command("CLUSTER", "MYID")
            node.client.execute_command("CLUSTER REPLICATE", master)
        for node in self.nodes[shards:]:
            node.await_sync()

    def await_healthy(self) -> None:
        """Waits until every running node knows all the others and an owner for every slot."""

        def healthy(node: Redis) -> bool:
            nodes = node.client.execute_command("CLUSTER", "NODES")
            info = node.client.execute_command("CLUSTER", "INFO")
            met = nodes.count("\n") == len(self.nodes) and "handshake" not in nodes
            return bool(met and "cluster_state:ok" in info)

        until(lambda: all(healthy(n) for n in self.nodes if n.running), what="a healthy cluster")

    def masters(self) -> list[Redis]:
        return [node for node in self.nodes if node.running and node.is_master]

    def begin_migration(self, key: str) -> Migration:
        """Starts to move the key's slot to the next master."""
        masters = self.masters()
        slot = masters[0].client.execute_command("CLUSTER", "KEYSLOT", key)

        def owns(node: Redis) -> bool:
            ranges = node.client.execute_command("CLUSTER", "SLOTS")
            return any(a <= slot <= b and owner[1] == node.port for a, b, owner, *_ in ranges)

        index = next(index for index, node in enumerate(masters) if owns(node))
        return Migration(slot, masters[index], masters[(index + 1) % len(masters)], masters)

    def connect(self) -> Any:
        """A redis-py client that follows redirections."""
        seed = next(node for node in self.nodes if node.running)
        return redis.RedisCluster(
            seed.host, seed.port, password=self._password, protocol=2, decode_responses=True
        )

    def plant(self, *keys: str | bytes, value: str = "cached") -> None:
        with self.connect() as client:
            client.mset_nonatomic(dict.fromkeys(keys, value))

    def keys(self, pattern: str = "*") -> set[str]:
        return {key for node in self.masters() for key in node.keys(pattern)}


class Sentinels(Group):
    """A master named "main" and its replicas (`nodes`), watched by `sentinels`."""

    master_name = "main"

    def __init__(
        self,
        replicas: int = 1,
        sentinels: int = 1,
        *,
        version: str = "redis",
        options: Sequence[str] = (),
        password: str | None = None,
    ) -> None:
        master = Redis(version, options=options, password=password)
        self.nodes = [master, *(master.replica(options=options) for _ in range(replicas))]
        name = self.master_name
        watch = [
            f"sentinel monitor {name} {master.host} {master.port} {sentinels // 2 + 1}",
            f"sentinel failover-timeout {name} 5000",
            # Spares the ten seconds until the sentinels would find the replicas themselves.
            *(f"sentinel known-replica {name} {n.host} {n.port}" for n in self.nodes[1:]),
            *([f"sentinel auth-pass {name} {password}"] if password else []),
        ]
        self.sentinels = [Redis(version, options=watch) for _ in range(sentinels)]
        for sentinel in self.sentinels:
            sentinel.command.append("--sentinel")
        self.members = [*self.nodes, *self.sentinels]

    def settings(self, **more: object) -> dict[str, object]:
        return {
            "sentinels": [sentinel.address for sentinel in self.sentinels],
            "master": self.master_name,
            "password": self.nodes[0].password,
        } | more

    def connect_members(self) -> None:
        for replica in self.nodes[1:]:
            replica.await_sync()
        # Only now, or a master that is slow to start would be failed over.
        for sentinel in self.sentinels:
            self._hurry(sentinel.client)

    def _hurry(self, sentinel: Any) -> None:
        until(lambda: sentinel.sentinel_master(self.master_name)["last-ping-sent"] == 0)
        sentinel.sentinel_set(self.master_name, "down-after-milliseconds", 1000)

    def _client(self) -> Any:
        return next(sentinel for sentinel in self.sentinels if sentinel.running).client

    def master(self) -> Redis:
        """The node that the sentinels name now."""
        _, port = self._client().sentinel_get_master_addr_by_name(self.master_name)
        return next(node for node in self.nodes if node.port == int(port))

    def fail_over(self) -> Redis:
        """Asks for a manual failover, and returns the new master."""
        old = self.master()

        def accepted() -> bool:
            try:
                self._client().execute_command("SENTINEL", "FAILOVER", self.master_name)
            except redis.ResponseError:  # no replica is known to be good yet
                return False
            return True

        until(accepted, what="the sentinels to accept a failover")
        until(lambda: self.master() is not old, what="a new master")
        return self.master()

    def plant(self, *keys: str | bytes, value: str = "cached") -> None:
        self.master().plant(*keys, value=value)

    def keys(self, pattern: str = "*") -> set[str]:
        return self.master().keys(pattern)
