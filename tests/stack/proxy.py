"""A TCP proxy that breaks the link to a server while the server stays up."""

import contextlib
import socket
import threading
from typing import Self

from .ports import HOST, Port


def _hang_up(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Forwards `port` to the loopback port `target`, which may be changed for new connections.

    They go in turn to `target` and to the ports in `others`, as behind a balancer.
    """

    def __init__(self, target: int, at: tuple[str, int] | None = None) -> None:
        """`at` is another loopback address to listen on, and a port."""
        self.target = target
        self.others: list[int] = []
        self.accepted = 0
        self._port = Port()
        self.host, self.port = at or (HOST, self._port.number)
        self.address = f"{self.host}:{self.port}"
        self._listener = socket.create_server((self.host, self.port))
        self._lock = threading.Lock()
        self._links: set[socket.socket] = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.cut()
        self._port.release()

    def cut(self) -> None:
        """Closes every connection, and each new one, until `heal`."""
        with self._lock:
            self._is_cut = True
            for link in self._links:
                _hang_up(link)
        self._flowing.set()

    def black_hole(self) -> None:
        """Passes nothing, not even a close, until `heal` delivers it late or `cut` loses it."""
        self._flowing.clear()

    def heal(self) -> None:
        with self._lock:
            self._is_cut = False
        self._flowing.set()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                ports = [self.target, *self.others]
                port = ports[self.accepted % len(ports)]
                self.accepted += 1
                threading.Thread(target=self._serve, args=[client, port], daemon=True).start()

    def _serve(self, client: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError), client, socket.socket() as server:
            server.connect((HOST, port))
            with self._lock:
                if self._is_cut:
                    return
                self._links |= {client, server}
            replies = threading.Thread(target=self._pump, args=[server, client], daemon=True)
            replies.start()
            self._pump(client, server)
            replies.join()
            with self._lock:
                self._links -= {client, server}

    def before_passing(self, data: bytes) -> None:
        """For a subclass to act at a certain point of the traffic."""

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._flowing.wait()
                self.before_passing(data)
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)
