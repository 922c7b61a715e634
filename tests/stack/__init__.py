"""Throw-away real servers on free loopback ports, for tests, benchmarks and the demo.

Each server is a context manager: it is started on entry, and killed and deleted on exit.
"""

from .cachetail import Cachetail, Service, mapping
from .certificates import Authority
from .downloads import UnavailableError
from .hosted import HostedRedis
from .kafka import Kafka
from .mysql import VERSIONS, MySQL
from .mysql_clusters import Galera, ReplicationGroup
from .ports import HOST, Port
from .process import Process, Server, until
from .proxy import Proxy
from .redis import Cluster, Redis, Sentinels
from .serve import Serve

__all__ = [
    "HOST",
    "VERSIONS",
    "Authority",
    "Cachetail",
    "Cluster",
    "Galera",
    "HostedRedis",
    "Kafka",
    "MySQL",
    "Port",
    "Process",
    "Proxy",
    "Redis",
    "ReplicationGroup",
    "Sentinels",
    "Serve",
    "Server",
    "Service",
    "UnavailableError",
    "mapping",
    "until",
]
