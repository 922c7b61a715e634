"""The servers. cachetail reaches each through a proxy; the application reaches them directly."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

from stack import Cachetail, Cluster, Kafka, MySQL, Proxy, Redis, Server, until
from stack.cachetail import Service
from stack.ports import CLUSTER_BUS_OFFSET

from . import rows

SETTLE = 1.0
SLOWEST_READER = 20.0
LATE = 30.0
SHARDS = 3
REDIS_OPTIONS = (
    "cluster-replica-validity-factor 0",  # however stale it is, a replica may be elected
    "cluster-allow-replica-migration no",
)
MYSQL_FLAGS = (
    "--relay-log-recovery",
    "--plugin-load-add=semisync_source.so",  # which is off until a failover begins
    "--rpl-semi-sync-source-timeout=3600000",
)
PATIENCE = 120
REGION = "eu"
SHARED_SETTINGS = ("name", "kafka", "mappings", "settle", "mysql", "retry")


class World:
    def __init__(self, cleanup: contextlib.ExitStack, binary: Path, rng: random.Random) -> None:
        self._cleanup = cleanup
        self.proxies: dict[Server, Proxy] = {}
        self._mysql_servers = cleanup.enter_context(contextlib.ExitStack())
        # Held by a failover, and by each fault of the replica, which it would turn into another.
        self.replica_lock = threading.Lock()
        # Held by a restore of the journal, and by each fault of a broker.
        self.kafka_lock = threading.Lock()
        # Held by a restore too, and by each fault of the second target's process.
        self.region_lock = threading.Lock()
        self.demoted: MySQL | None = None  # the last source, if it is still up
        self.kafka = Kafka(3, partitions=rng.choice([1, 4]))
        self.cluster = Cluster(SHARDS, 1, options=REDIS_OPTIONS)
        with ThreadPoolExecutor() as pool:
            steps = (self._start_kafka, self._start_mysql, self._start_redis)
            for started in [pool.submit(step) for step in steps]:
                started.result()

        self.cachetail = cleanup.enter_context(Cachetail(binary=binary, kafka=self.kafka))
        # Short limits turn short faults into dead letters, and into debts to the replica.
        self.limits = {name: rng.choice(["2s", "30s"]) for name in ("give_up", "replica")}
        self.cachetail.configure(
            *rows.MAPPINGS,
            settle=[f"{SETTLE:.0f}s", f"{LATE:.0f}s"],
            mysql=self.source.settings(
                port=self.proxies[self.source].port,
                replicas=[self.proxies[self.replica].address],
                replica_timeout=self.limits["replica"],
            ),
            redis={"cluster": [self.proxies[node].address for node in self.cluster.nodes]},
            retry={"give_up_after": self.limits["give_up"], "auto_replay": "5s"},
        )
        self.services = [self.cachetail.start(), self.cachetail.start()]
        self._start_region(binary)

    def _start_region(self, binary: Path) -> None:
        """A second target on the same journal: one Redis, and a process that only applies."""
        self.region_redis = self._cleanup.enter_context(Redis())
        self.region_redis.plant(*rows.BYSTANDERS)
        self.region_redis.client.save()
        settings = {name: self.cachetail.settings[name] for name in SHARED_SETTINGS}
        self.region = self._cleanup.enter_context(Cachetail(binary=binary, **settings))
        self.region_service = self.region.start(
            role="apply",
            target=REGION,
            redis=self.region_redis.settings(port=self._proxy(self.region_redis).port),
        )

    @property
    def processes(self) -> list[Service]:
        return [*self.services, self.region_service]

    def _proxy(self, server: Server) -> Proxy:
        self.proxies[server] = self._cleanup.enter_context(Proxy(server.port))
        return self.proxies[server]

    def _start_kafka(self) -> None:
        for broker in self.kafka.brokers:
            broker.advertised["PLAINTEXT"] = self._proxy(broker).port
        self._cleanup.enter_context(self.kafka)

    def _start_mysql(self) -> None:
        self.source, self.replica = self.new_mysql(), self.new_mysql()
        self._proxy(self.source)
        self._proxy(self.replica)
        self.replication = self._cleanup.enter_context(Proxy(self.source.port))
        rows.create(self.source)
        self._replicate_to(self.replica)

    def new_mysql(self) -> MySQL:
        return self._mysql_servers.enter_context(MySQL(gtids=True, flags=MYSQL_FLAGS))

    def _replicate_to(self, replica: MySQL) -> None:
        replica.sql("CHANGE REPLICATION SOURCE TO SOURCE_RETRY_COUNT = 86400")
        replica.follow(self.source, port=self.replication.port)
        replica.catch_up(self.source)

    def promote_replica(self, spare: MySQL) -> None:
        """The source must take no writes. The addresses that cachetail knows move, like names."""
        successor = self.replica
        successor.sql("STOP REPLICA", "RESET REPLICA ALL")
        if self.demoted:
            self.demoted.kill()
        self.demoted = self.source if self.source.running else None
        self.proxies[spare] = self.proxies[successor]
        self.proxies[successor] = self.proxies.pop(self.source)
        self.proxies[successor].target = self.replication.target = successor.port
        self.source = successor
        self.proxies[spare].target = spare.port
        self.proxies[spare].cut()
        self._replicate_to(spare)
        self.proxies[spare].heal()
        # Only now may readers come: it has all that cachetail saw on its predecessor.
        self.replica = spare

    def _start_redis(self) -> None:
        for node in self.cluster.nodes:
            node.add_options(
                f"cluster-announce-port {self._proxy(node).port}",
                f"cluster-announce-bus-port {node.port + CLUSTER_BUS_OFFSET}",
            )
        self._cleanup.enter_context(self.cluster)
        self.await_redis()
        # In every snapshot, so that no fault but a wrong delete can remove them.
        self.cluster.plant(*rows.BYSTANDERS)
        for node in self.cluster.nodes:
            until(lambda node=node: node.keys(), PATIENCE, "the bystanders to replicate")
        for node in self.cluster.masters():
            node.client.wait(1, 0)
        for node in self.cluster.nodes:
            node.client.save()

    def node_at(self, announced_port: int) -> Redis:
        return next(n for n in self.cluster.nodes if self.proxies[n].port == announced_port)

    def redis_layout(self) -> dict[Redis, str] | None:
        """The masters, each with the history that it is on; None while the cluster is unsettled."""
        masters = {}
        try:
            for node in self.cluster.nodes:
                info = node.client.info("replication")
                if "fail" in node.client.execute_command("CLUSTER", "NODES"):
                    return None
                if "cluster_state:ok" not in node.client.execute_command("CLUSTER", "INFO"):
                    return None
                if info["role"] == "master":
                    masters[node] = str(info["master_replid"])
                elif info["master_link_status"] != "up":
                    return None
        except redis.RedisError:
            return None
        return masters if len(masters) == SHARDS else None

    def await_redis(self) -> dict[Redis, str]:
        return until(self.redis_layout, PATIENCE, "the Redis Cluster to recover")
