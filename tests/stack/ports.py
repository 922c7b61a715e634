"""Loopback ports that stay ours while their server is down."""

import random
import socket

HOST = "127.0.0.1"

# Below the kernel's range for outgoing connections, one of which could otherwise take the port
# during a restart. A node of a Redis Cluster also listens 10000 higher.
PORTS = range(10000, 20000)
CLUSTER_BUS_OFFSET = 10000


class Port:
    """A free port, which no other process that uses this package takes until `release`."""

    def __init__(self) -> None:
        # The system's generator, because tests that seed `random` would all pick alike.
        for number in random.SystemRandom().sample(PORTS, 200):
            self.number = number
            self._claim = socket.socket(socket.AF_UNIX)
            try:
                self._claim.bind(f"\0cachetail-port-{number}")
                for needed in (number, number + CLUSTER_BUS_OFFSET):
                    with socket.socket() as probe:
                        # Another thread's fork may keep it open until the server binds.
                        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                        probe.bind((HOST, needed))
            except OSError:
                self.release()
            else:
                return
        raise RuntimeError(f"found no free port in {PORTS}")

    def release(self) -> None:
        self._claim.close()
