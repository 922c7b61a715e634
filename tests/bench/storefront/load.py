"""The shop's rows and its requests, from one seed. Every contestant gets the same."""

import itertools
import random
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

SEED = 1
REQUESTS_A_SECOND = 100
# These two are those of YCSB's read-heavy workload.
WRITE_SHARE = 0.05
ZIPF = 0.99
BYPASS_EVERY = 10

SIZES = {"category": 20, "brand": 25, "customer": 300, "product": 500}
FIRST_ROWS = 2000  # of reviews, and of purchases
UNSHIPPED = 200

# Each kind of page: the table whose id it takes, and its share of the reads.
PAGES = {
    "product": ("product", 40),
    "reviews": ("product", 20),
    "category": ("category", 20),
    "brand": ("brand", 10),
    "purchases": ("customer", 10),
}
WRITES = {
    "buy": 40,
    "ship": 20,
    "review": 15,
    "reprice": 10,
    "restock": 8,
    "rename product": 2,
    "rename customer": 2,
    "rename brand": 1,
    "move": 1,
    "list or delist": 1,
}


class Page(NamedTuple):
    kind: str
    id: int


class Change(NamedTuple):
    table: str
    id: int
    values: dict[str, object]
    is_new: bool = False

    def sql(self) -> str:
        if self.is_new:
            names, values = ", ".join(self.values), (self.id, *self.values.values())
            return f"INSERT INTO store_{self.table} (id, {names}) VALUES {values}"
        settings = ", ".join(f"{name} = {value!r}" for name, value in self.values.items())
        return f"UPDATE store_{self.table} SET {settings} WHERE id = {self.id}"


class Write(NamedTuple):
    """One transaction."""

    changes: list[Change]
    bypasses_orm: bool


ALL_PAGES = [
    Page(kind, id) for kind, (table, _) in PAGES.items() for id in range(1, SIZES[table] + 1)
]


class Load:
    """`first_rows` fill the tables. What is read most is also bought, reviewed and edited most."""

    def __init__(self) -> None:
        self._random = draw = random.Random(SEED)
        self._popularity = {
            table: list(itertools.accumulate(rank**-ZIPF for rank in range(1, size + 1)))
            for table, size in SIZES.items()
        }
        self._numbers = itertools.count(max(SIZES.values()) + 1)
        self._writes = itertools.count(1)
        self._unshipped: deque[int] = deque()
        self._products = {
            id: {
                "name": f"product {id}",
                "price": draw.randrange(100, 10_000),
                "stock": draw.randrange(50),
                "active": int(draw.random() < 0.9),
                "brand_id": draw.randint(1, SIZES["brand"]),
                "category_id": draw.randint(1, SIZES["category"]),
            }
            for id in range(1, SIZES["product"] + 1)
        }
        self.first_rows = [
            Change(table, id, {"name": f"{table} {id}"}, True)
            for table in ("category", "brand", "customer")
            for id in range(1, SIZES[table] + 1)
        ]
        self.first_rows += [
            Change("product", id, dict(row), True) for id, row in self._products.items()
        ]
        for number in range(FIRST_ROWS):
            self.first_rows.append(self._review(self._pick("product")))
            self.first_rows.append(self._purchase(self._pick("product")))
            if number >= UNSHIPPED:
                self.first_rows.append(self._ship())

    def _pick(self, table: str) -> int:
        ids = range(1, SIZES[table] + 1)
        return self._random.choices(ids, cum_weights=self._popularity[table])[0]

    def _add(self, table: str, product: int, **values: object) -> Change:
        parents = {"product_id": product, "customer_id": self._pick("customer")}
        return Change(table, next(self._numbers), parents | values, True)

    def _review(self, product: int) -> Change:
        return self._add("review", product, stars=self._random.randint(1, 5))

    def _purchase(self, product: int) -> Change:
        purchase = self._add("purchase", product, status="paid")
        self._unshipped.append(purchase.id)
        return purchase

    def _ship(self) -> Change:
        return Change("purchase", self._unshipped.popleft(), {"status": "shipped"})

    def _edit(self, product: int, **values: object) -> Change:
        self._products[product] |= values
        return Change("product", product, values)

    def _changes(self, kind: str) -> list[Change]:
        draw, product = self._random, self._pick("product")
        row = self._products[product]
        match kind.split():
            case ["buy"] if row["stock"] > 0:
                return [self._edit(product, stock=row["stock"] - 1), self._purchase(product)]
            case ["buy"] | ["restock"]:
                return [self._edit(product, stock=row["stock"] + draw.randrange(10, 50))]
            case ["ship"]:
                return [self._ship()]
            case ["review"]:
                return [self._review(product)]
            case ["reprice"]:
                return [self._edit(product, price=draw.randrange(100, 10_000))]
            case ["rename", table]:
                return [Change(table, self._pick(table), {"name": f"name {next(self._numbers)}"})]
            case ["move"]:
                return [self._edit(product, category_id=draw.randint(1, SIZES["category"]))]
            case _:
                return [self._edit(product, active=1 - row["active"])]

    def requests(self, seconds: float) -> Iterator[tuple[float, Page | Write]]:
        """The next ones, each with when it is due: they arrive at random, at a steady rate."""
        draw, due = self._random, 0.0
        while (due := due + draw.expovariate(REQUESTS_A_SECOND)) < seconds:
            if draw.random() < WRITE_SHARE:
                (kind,) = draw.choices(list(WRITES), list(WRITES.values()))
                yield due, Write(self._changes(kind), next(self._writes) % BYPASS_EVERY == 0)
            else:
                (kind,) = draw.choices(list(PAGES), [share for _, share in PAGES.values()])
                yield due, Page(kind, self._pick(PAGES[kind][0]))
