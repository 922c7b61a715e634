"""What each page truly showed, and when. It replays the writes on SQLite, with SQL of its own, so
it shares nothing with Django, MySQL or any cache."""

import json
import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .load import ALL_PAGES, Change, Page


class Listing(NamedTuple):
    shown: str
    table: str
    parents: tuple[str, ...]
    key: str
    rest: str = ""

    def select(self, columns: str, condition: str) -> str:
        joins = (f"JOIN store_{name} {name} ON {name}.id = {name}_id" for name in self.parents)
        tables = " ".join([f"store_{self.table} {self.table}", *joins])
        return f"SELECT {columns} FROM {tables} WHERE {condition}"


LISTINGS = {
    "product": Listing(
        "product.name, price, stock, brand.name, category.name",
        "product",
        ("brand", "category"),
        "product.id",
    ),
    "reviews": Listing(
        "review.id, stars, customer.name",
        "review",
        ("customer",),
        "product_id",
        "ORDER BY review.id DESC LIMIT 10",
    ),
    "category": Listing(
        "product.name, price, brand.name",
        "product",
        ("brand",),
        "category_id",
        "AND active AND stock > 0 ORDER BY price, product.id LIMIT 20",
    ),
    "brand": Listing(
        "product.name, price, category.name",
        "product",
        ("category",),
        "brand_id",
        "AND active ORDER BY product.id",
    ),
    "purchases": Listing(
        "purchase.id, status, product.name",
        "purchase",
        ("product",),
        "customer_id",
        "ORDER BY purchase.id DESC LIMIT 10",
    ),
}


@dataclass
class Version:
    """It may be shown from when its write began, until the write that replaced it had returned."""

    text: str
    since: float
    until: float = math.inf


class Oracle:
    def __init__(self, first_rows: list[Change]) -> None:
        self._database = database = sqlite3.connect(":memory:")
        tables = {row.table: row.values for row in first_rows if row.is_new}
        for table, columns in tables.items():
            names = ", ".join(
                f"{name} INTEGER" if name.endswith("_id") else name for name in columns
            )
            database.execute(f"CREATE TABLE store_{table} (id INTEGER PRIMARY KEY, {names})")
            for column in (column for column in columns if column.endswith("_id")):
                database.execute(f"CREATE INDEX {table}_{column} ON store_{table} ({column})")
        for row in first_rows:
            database.execute(row.sql())
        self._versions = {page: [Version(self._show(page), -math.inf)] for page in ALL_PAGES}

    def _show(self, page: Page) -> str:
        listing = LISTINGS[page.kind]
        query = listing.select(listing.shown, f"{listing.key} = ? {listing.rest}")
        return json.dumps(self._database.execute(query, [page.id]).fetchall())

    def _pages_near(self, change: Change) -> set[Page]:
        return {
            Page(kind, id)
            for kind, listing in LISTINGS.items()
            if change.table in (listing.table, *listing.parents)
            for (id,) in self._database.execute(
                listing.select(listing.key, f"{change.table}.id = ?"), [change.id]
            )
        }

    def commit(self, changes: Iterable[Change], began: float, returned: float) -> None:
        """Call it for each transaction, in the order of their commits."""
        pages = set()
        for change in changes:
            pages |= self._pages_near(change)
            self._database.execute(change.sql())
            pages |= self._pages_near(change)
        for page in pages:
            versions, text = self._versions[page], self._show(page)
            if text != versions[-1].text:
                versions[-1].until = returned
                versions.append(Version(text, began))

    def age(self, page: Page, text: str, began: float, ended: float) -> float | None:
        """For how long what a read showed had been out of date as it began: 0 if it was fresh.
        None if it was never true."""
        ends = [v.until for v in self._versions[page] if v.text == text and v.since <= ended]
        return max(began - max(ends), 0) if ends else None

    def changed(self, page: Page, after: float, before: float) -> bool:
        return any(after < version.until <= before for version in self._versions[page])
