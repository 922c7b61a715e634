"""A random schema, and a cache of it whose names say nothing, beside data with no other copy."""

import hashlib
import json
import pickle
import random
import string
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from .mysql import MySQL
from .redis import Redis

Row = dict[str, Any]
SYLLABLES = "ba ko mi ren su tal vo li dan pe zé ur".split()  # noqa: SIM905

# ---- Formats ----


def plain(value: Any) -> Any:
    return str(uuid.UUID(bytes=value)) if isinstance(value, bytes) else str(value)


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=plain).encode()


def to_php(value: Any) -> bytes:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return b"a:%d:{%s}" % (
            len(value),
            b"".join(to_php(k) + to_php(v) for k, v in value.items()),
        )
    if isinstance(value, int):
        return b"i:%d;" % value
    text = plain(value).encode()
    return b's:%d:"%s";' % (len(text), text)


def to_java(value: Any) -> bytes:
    """The grammar of Java's object streams, for maps, lists, longs and strings."""

    def utf(text: str) -> bytes:
        return struct.pack(">H", len(text.encode())) + text.encode()

    def write(item: Any) -> bytes:
        if isinstance(item, int):
            start = b"sr" + utf("java.lang.Long") + bytes(8) + b"\2\0\1J" + utf("value")
            return start + b"xp" + struct.pack(">q", item)
        if not isinstance(item, dict | list):
            return b"t" + utf(plain(item))
        name = "java.util.HashMap" if isinstance(item, dict) else "java.util.ArrayList"
        items = [part for pair in item.items() for part in pair] if isinstance(item, dict) else item
        start = b"sr" + utf(name) + bytes(8) + b"\3\0\0xpw\4" + struct.pack(">i", len(item))
        return start + b"".join(map(write, items)) + b"x"

    return b"\xac\xed\0\5" + write(value)


FORMATS: list[Callable[[Any], bytes]] = [
    to_json,
    to_php,
    to_java,
    pickle.dumps,
    lambda value: zlib.compress(pickle.dumps(value)),
]

# ---- Tables ----


@dataclass
class Table:
    name: str
    definition: str
    rows: list[Row]


@dataclass
class Family:
    """`keys` has the key of each row that is cached, by the row's number."""

    kind: str
    table: Table
    keys: dict[int, str] = field(default_factory=dict)


class Generated:
    def __init__(self, seed: int, tables: int = 8, most_rows: int = 400) -> None:
        self.random = random.Random(seed)
        self.separator = self.random.choice([":", ":", ".", "_", "/", "|", "-"])
        letters = string.ascii_lowercase
        self.names = iter(self.random.sample(letters, 26) + [a + b for a in "qxz" for b in letters])
        self.tables = [self._table(number, most_rows) for number in range(tables)]
        self.families: list[Family] = []
        self.cache: dict[str, Any] = {}
        self.others: dict[str, str] = {}  # the kind of each key that must never go

    def word(self) -> str:
        return "".join(self.random.choices(SYLLABLES, k=self.random.randint(2, 4)))

    def ascii_word(self) -> str:
        return self.word().replace("é", "e")

    def token(self) -> str:
        return "".join(self.random.choices(string.ascii_letters + string.digits, k=32))

    def _table(self, number: int, most_rows: int) -> Table:
        draw = self.random
        kind = (
            "INT" if number == 0 else draw.choice(["INT", "INT", "INT", "CHAR(36)", "BINARY(16)"])
        )
        count = draw.choice([40, most_rows // 3, most_rows])
        rows = []
        for n in range(1, count + 1):
            unique = uuid.UUID(int=draw.getrandbits(128))
            rows.append(
                {
                    "id": {"INT": n, "CHAR(36)": str(unique), "BINARY(16)": unique.bytes}[kind],
                    "owner": n // 4 + 1,
                    "line": n % 4 + 1,
                    "title": f"{self.word().title()} {self.word()}",
                    "email": f"{self.ascii_word().title()}.{n}@example.org",
                    "slug": f"{self.ascii_word()}-{self.ascii_word()}-{self.ascii_word()}",
                    "status": draw.choice(["active", "active", "closed"]),
                    "price": Decimal(draw.randrange(100, 99999)) / 100,
                    "made": datetime(2025, 1, 1) + timedelta(seconds=draw.randrange(10**7)),
                }
            )
        definition = (
            f"id {kind} PRIMARY KEY, owner INT, line INT, title VARCHAR(80),"
            " email VARCHAR(80) UNIQUE, slug VARCHAR(80), status VARCHAR(9), price DECIMAL(8, 2),"
            " made DATETIME, UNIQUE (owner, line)" + draw.choice(["", ", KEY (slug)"])
        )
        return Table(
            f"{self.ascii_word()}_{chr(97 + number % 26) * (1 + number // 26)}", definition, rows
        )

    def speller(self) -> Callable[..., str]:
        name = next(self.names)
        return lambda *parts: self.separator.join(["v3", name, *map(plain, parts)])

    # ---- What a row can spell ----

    def add_family(self, kind: str, table: Table) -> None:
        spell, write = self.speller(), self.random.choice(FORMATS)
        family = Family(kind, table)
        share = self.random.choice([0.3, 0.6, 1])
        for number, row in enumerate(table.rows):
            siblings = table.rows[max(number - 4, 0) : number + 4]
            siblings = [other for other in siblings if other["owner"] == row["owner"]]
            if self.random.random() > share:
                continue
            lower = row["email"].lower()
            parts, value = {
                "row": ([row["id"]], row),
                "hash": ([row["id"]], row),
                "title": ([row["id"]], row["title"]),
                "page": ([row["id"], "html"], f"<h1>{row['title']}</h1><p>{row['price']}</p>"),
                "email": ([row["email"]], row),
                "lower": ([lower], row),
                "slug": ([row["slug"]], row),
                "digest": ([hashlib.md5(lower.encode()).hexdigest()], row),
                "blind digest": ([hashlib.sha1(row["slug"].encode()).hexdigest()], row["title"]),
                "pointer": ([row["email"]], row["id"]),
                "pair": ([row["owner"], row["line"]], row),
                "list": ([row["owner"]], siblings),
                "pages": (
                    [row["owner"], "p", (row["line"] + 1) // 2],
                    [
                        other
                        for other in siblings
                        if (other["line"] + 1) // 2 == (row["line"] + 1) // 2
                    ],
                ),
            }[kind]
            family.keys[number] = key = spell(*parts)
            self.cache[key] = (
                {k: plain(v) for k, v in row.items()} if kind == "hash" else write(value)
            )
        self.families.append(family)

    def add_families(self, count: int) -> None:
        kinds = "row,hash,title,page,email,lower,slug,digest,blind digest,pointer,pair,list,pages"
        for kind in self.random.sample(kinds.split(",") * 3, count):
            self.add_family(kind, self.random.choice(self.tables))

    # ---- What has no other copy. Much of it is keyed by a row, or holds texts of one. ----

    def _others(self, user: Row) -> Iterator[tuple[str, list[Any], Any]]:
        draw, write = self.random, self.format_of_others
        address, now = f"10.1.{draw.randrange(256)}.{draw.randrange(256)}", 1_790_000_000
        when = datetime(2026, 9, 1) + timedelta(seconds=draw.randrange(10**6))
        who = {"id": user["id"], "email": user["email"]}
        yield "session", [self.token()], write(who | {"name": user["title"]})
        yield "hex session", [f"{draw.getrandbits(128):032x}"], write(user)
        yield "user's session", [user["id"]], write({"user": user, "csrf": self.token()})
        yield "user's device", [user["id"], self.token()], write(user)
        yield "user's login", [user["id"]], write(who | {"t": self.token()})
        yield "presence", [user["id"]], write(who | {"at": now + draw.randrange(10**6)})
        yield "visit", [user["id"]], write(who | {"name": user["title"], "at": when})
        yield "note", [user["id"]], write(who | {"text": f"{self.word()} {self.word()}"})
        yield "rate by address", [address], b"%d" % draw.randrange(1, 60)
        yield "rate by user", [user["id"]], b"%d" % draw.randrange(1, 9)
        yield "rate by email", [user["email"]], write(draw.randrange(1, 5))
        yield (
            "bucket",
            [user["email"]],
            {"left": draw.randrange(60), "at": now + draw.randrange(10**6)},
        )
        yield "lock", [user["id"]], str(uuid.UUID(int=draw.getrandbits(128))).encode()
        yield "code", [user["slug"]], b"%06d" % draw.randrange(10**6)
        yield "queue", [user["id"]], [write(user)]
        yield "set", [user["id"]], {str(draw.randrange(1, 40)) for _ in range(5)}

    def add_others(self) -> None:
        spellers: dict[str, Callable[..., str]] = {}
        self.format_of_others = self.random.choice(FORMATS)
        for user in self.random.sample(self.tables[0].rows, 35):
            for kind, parts, value in self._others(user):
                if kind not in spellers:
                    spellers[kind] = self.speller()
                key = spellers[kind](*parts)
                self.cache[key], self.others[key] = value, kind

    # ---- On servers ----

    def create_tables(self, mysql: MySQL, database: str = "app") -> None:
        with mysql.connect(database) as connection, connection.cursor() as cursor:
            for table in self.tables:
                cursor.execute(f"CREATE TABLE {table.name} ({table.definition})")
                marks = ", ".join(["%s"] * len(table.rows[0]))
                rows = [tuple(row.values()) for row in table.rows]
                cursor.executemany(f"INSERT INTO {table.name} VALUES ({marks})", rows)

    def fill(self, redis: Redis) -> None:
        pipeline = redis.client.pipeline(transaction=False)
        for key, value in self.cache.items():
            if isinstance(value, dict):
                pipeline.hset(key, mapping=value)
            elif isinstance(value, list | set):
                (pipeline.rpush if isinstance(value, list) else pipeline.sadd)(key, *value)
            else:
                pipeline.set(key, value)
        pipeline.execute()
