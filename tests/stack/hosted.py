"""A stand-in for a hosted Redis: one endpoint before real servers, with a service's limits."""

import contextlib
import re
import socket
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from io import BufferedRWPair

from redis.crc import key_slot

from .proxy import Proxy
from .redis import SLOTS, Redis

SCRIPTS = {"EVAL", "EVALSHA"}
MULTI_KEY = {"UNLINK", "EXISTS", "MGET"}
FOR_EVERY_SHARD = {"HELLO", "SELECT", "CLIENT", "PING", "SCRIPT", "SUBSCRIBE"}
CROSS_SLOT = "ERR CROSSSLOT Keys in request don't hash to the same slot"

Words = Sequence[bytes]


def _bulk(text: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(text), text)


def _read_frame(stream: BufferedRWPair) -> bytes:
    line = stream.readline()
    if not line:
        raise ConnectionError
    if line[:1] in b"$=" and int(line[1:]) >= 0:
        return line + stream.read(int(line[1:]) + 2)
    count = int(line[1:]) * (2 if line[:1] == b"%" else 1) if line[:1] in b"*%>~" else 0
    return line + b"".join(_read_frame(stream) for _ in range(count))


def _read_request(stream: BufferedRWPair) -> Words:
    """Only as a list: proxies need not take inline commands."""
    line = stream.readline()
    if line[:1] != b"*":
        raise ConnectionError
    return [_read_frame(stream).split(b"\r\n", 1)[1][:-2] for _ in range(int(line[1:]))]


class HostedRedis(Proxy):
    """Each of `shards` has an equal range of slots, and keeps its own scripts.

    The commands in `one_slot` refuse keys of several slots, by the hash `slot_of`. Those in
    `lacks` are answered with the error `refusal`. `edits` are regular expressions, and what takes
    their place in replies to INFO; `role` replaces the reply to ROLE. With `as_cluster` it claims
    to be a cluster's only node.
    """

    def __init__(
        self,
        *shards: Redis,
        one_slot: Collection[str] = (),
        slot_of: Callable[[bytes], int] = key_slot,
        lacks: Collection[str] = ("ROLE", "CONFIG"),
        refusal: str = "ERR unknown command",
        edits: Sequence[tuple[bytes, bytes]] = (),
        role: bytes | None = None,
        as_cluster: bool = False,
    ) -> None:
        super().__init__(shards[0].port)
        self.shards, self.one_slot, self.slot_of = shards, one_slot, slot_of
        self.lacks, self.refusal, self.edits, self.role = lacks, refusal, edits, role
        self.as_cluster = as_cluster
        self.refused: Counter[str] = Counter()  # by command, for their slots

    def settings(self, **more: object) -> dict[str, object]:
        if self.as_cluster:
            return {"cluster": [self.address], **more}
        return {"host": self.host, "port": self.port} | more

    def shard_of(self, key: str) -> Redis:
        return self.shards[self._index_of(key.encode())]

    def plant(self, *keys: str, value: str = "cached") -> None:
        for shard in self.shards:
            shard.plant(*(key for key in keys if self.shard_of(key) is shard), value=value)

    def keys(self, pattern: str = "*") -> set[str]:
        return {key for shard in self.shards for key in shard.keys(pattern)}

    def _index_of(self, key: bytes) -> int:
        return self.slot_of(key) * len(self.shards) // SLOTS

    def _serve(self, client: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            links = [stack.enter_context(client)]
            links += [
                stack.enter_context(socket.create_connection((shard.host, shard.port)))
                for shard in self.shards
            ]
            with self._lock:
                if self._is_cut:
                    return
                self._links.add(client)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            near, *far = (stack.enter_context(link.makefile("rwb")) for link in links)

            def ask(index: int, words: Words) -> bytes:
                far[index].write(b"*%d\r\n" % len(words) + b"".join(map(_bulk, words)))
                far[index].flush()
                while (reply := _read_frame(far[index])).startswith(b">2"):  # of tracking
                    client.sendall(reply)
                return reply

            while True:
                client.sendall(self._answer(_read_request(near), ask))

    def _answer(self, words: Words, ask: Callable[[int, Words], bytes]) -> bytes:
        name = words[0].decode().upper()
        everywhere = range(len(self.shards))
        keys = words[3 : 3 + int(words[2])] if name in SCRIPTS else words[1:]
        if name in self.one_slot and len(set(map(self.slot_of, keys))) > 1:
            self.refused[name] += 1
            return f"-{CROSS_SLOT} (command='{name}')\r\n".encode()
        if name in self.lacks:
            return f"-{self.refusal}\r\n".encode()
        if name in FOR_EVERY_SHARD:
            return min(ask(index, words) for index in everywhere)
        if name == "DBSIZE":
            return b":%d\r\n" % sum(int(ask(index, words)[1:]) for index in everywhere)
        if name in MULTI_KEY:
            replies = [ask(self._index_of(key), [words[0], key]) for key in keys]
            if name == "MGET":
                return b"*%d\r\n" % len(keys) + b"".join(reply[4:] for reply in replies)
            return b":%d\r\n" % sum(int(reply[1:]) for reply in replies)
        if name == "SCAN":
            return self._scan(words, ask)
        if name == "INFO":
            text = ask(0, words).split(b"\r\n", 1)[1][:-2]
            for pattern, replacement in self.edits:
                text = re.sub(pattern, replacement, text)
            return _bulk(text)
        if name == "CLUSTER" and self.as_cluster:
            return self._describe_cluster(words[1].upper())
        if name == "ROLE" and self.role:
            return self.role
        return ask(self._index_of(keys[0]) if keys else 0, words)

    def _describe_cluster(self, topic: bytes) -> bytes:
        if topic == b"SLOTS":
            node = b"*2\r\n%s:%d\r\n" % (_bulk(self.host.encode()), self.port)
            return b"*1\r\n*3\r\n:0\r\n:%d\r\n%s" % (SLOTS - 1, node)
        line = f"{'a' * 40} {self.address}@1 myself,master - 0 0 0 connected 0-{SLOTS - 1}\n"
        return _bulk(line.encode() if topic == b"NODES" else b"cluster_state:ok\r\n")

    def _scan(self, words: Words, ask: Callable[[int, Words], bytes]) -> bytes:
        """The shard is in the cursor's top bits, counted from the very top."""
        place, inner = divmod(int(words[1]), 1 << 56)
        index = -place % 256
        reply = ask(index, [words[0], b"%d" % inner, *words[2:]])
        _, _, cursor, names = reply.split(b"\r\n", 3)
        index = (index + (cursor == b"0")) % len(self.shards)
        return b"*2\r\n" + _bulk(b"%d" % (-index % 256 << 56 | int(cursor))) + names
