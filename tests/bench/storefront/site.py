"""The shop, in Django. CACHING says how it caches. It plays the load on its own threads, since
HTTP would cost more than the pages do."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import pymysql
from django.apps import AppConfig, apps
from django.core.cache import cache
from django.db import connection, models, transaction
from django.http import JsonResponse
from django.urls import path

from apps.django_sites import configure, serve

from .load import ALL_PAGES, Load, Write

CACHING = os.environ["CACHING"]
TTL = int(os.environ["TTL"])
READERS, WRITERS = 4, 2


class Store(AppConfig):
    name, label = "bench.storefront", "store"


configure(
    INSTALLED_APPS=[
        "__main__.Store",
        *(peer for peer in ("cacheops", "cachalot") if CACHING.startswith(peer)),
    ],
    CACHEOPS_REDIS=sys.argv[3],
    CACHEOPS={"store.*": {"ops": "all", "timeout": TTL}},
    CACHALOT_TIMEOUT=TTL,
)


class Row(models.Model):
    class Meta:
        abstract = True
        app_label = "store"


class Category(Row):
    name = models.CharField(max_length=50)


class Brand(Row):
    name = models.CharField(max_length=50)


class Customer(Row):
    name = models.CharField(max_length=50)


class Product(Row):
    name = models.CharField(max_length=50)
    price = models.IntegerField()
    stock = models.IntegerField()
    active = models.BooleanField()
    brand = models.ForeignKey(Brand, models.PROTECT)
    category = models.ForeignKey(Category, models.PROTECT)


class Review(Row):
    product = models.ForeignKey(Product, models.PROTECT)
    customer = models.ForeignKey(Customer, models.PROTECT)
    stars = models.IntegerField()


class Purchase(Row):
    product = models.ForeignKey(Product, models.PROTECT)
    customer = models.ForeignKey(Customer, models.PROTECT)
    status = models.CharField(max_length=10)


# Each kind of page: its rows, and what it shows of them.
PAGES = {
    "product": (
        lambda id: Product.objects.filter(pk=id),
        ("name", "price", "stock", "brand__name", "category__name"),
    ),
    "reviews": (
        lambda id: Review.objects.filter(product=id).order_by("-pk")[:10],
        ("pk", "stars", "customer__name"),
    ),
    "category": (
        lambda id: Product.objects.filter(category=id, active=True, stock__gt=0).order_by(
            "price", "pk"
        )[:20],
        ("name", "price", "brand__name"),
    ),
    "brand": (
        lambda id: Product.objects.filter(brand=id, active=True).order_by("pk"),
        ("name", "price", "category__name"),
    ),
    "purchases": (
        lambda id: Purchase.objects.filter(customer=id).order_by("-pk")[:10],
        ("pk", "status", "product__name"),
    ),
}


def joined(kind, id):
    rows, fields = PAGES[kind]
    return rows(id).values_list(*fields)


def prefetched(kind, id):
    rows, fields = PAGES[kind]
    parents = (field.partition("__")[0] for field in fields if "__" in field)
    show = attrgetter(*(field.replace("__", ".") for field in fields))
    return map(show, rows(id).prefetch_related(*parents))


def cached_aside(kind, id):
    key = f"{kind}:{id}"
    if (rows := cache.get(key)) is None:
        cache.set(key, rows := list(joined(kind, id)), TTL)
    return rows


show = {"aside": cached_aside, "cacheops with prefetch": prefetched}.get(CACHING, joined)


def read(page):
    queries = []

    def note(execute, *arguments):
        queries.append(arguments)
        return execute(*arguments)

    began = time.monotonic()
    with connection.execute_wrapper(note):
        rows = list(show(*page))
    return page, json.dumps(rows), began, time.monotonic(), not queries


class Writer(threading.local):
    """Transactions overlap, but take turns to commit, so that their order is known."""

    turn = threading.Lock()
    outside = None

    def commit(self, session):
        with self.turn:
            pymysql.Connection.commit(session)
            self.committed = time.monotonic()

    def through_orm(self, changes):
        with transaction.atomic():
            session = connection.connection
            session.commit = lambda: self.commit(session)
            for table, id, values, is_new in changes:
                rows = apps.get_model("store", table).objects
                if is_new:
                    rows.create(pk=id, **values)
                else:
                    row = rows.select_for_update().get(pk=id)
                    vars(row).update(values)
                    row.save(update_fields=values)

    def past_orm(self, changes):
        """As another service would: Django sees nothing of it."""
        if not self.outside:
            self.outside = pymysql.connect(unix_socket=sys.argv[2], user="root", database="shop")
        for change in changes:
            self.outside.query(change.sql())
        self.commit(self.outside)

    def write(self, write):
        began = time.monotonic()
        (self.past_orm if write.bypasses_orm else self.through_orm)(write.changes)
        return self.committed, write.changes, began, time.monotonic()


load, writer = Load(), Writer()
readers, writers = ThreadPoolExecutor(READERS), ThreadPoolExecutor(WRITERS)


def play(requests):
    """Answers with what was read and written, and with how far it ever was behind."""
    reads, writes, start = [], [], time.monotonic()
    for due, request in requests:
        time.sleep(max(start + due - time.monotonic(), 0))
        if isinstance(request, Write):
            writes.append(writers.submit(writer.write, request))
        else:
            reads.append((start + due, readers.submit(read, request)))
    return JsonResponse(
        {
            "reads": [done.result() for _, done in reads],
            "writes": [done.result() for done in writes],
            "behind": max(done.result()[2] - due for due, done in reads),
        }
    )


def queries(request):
    """The SQL of each kind of page as Django sends it, for an operator to paste."""
    id, cursor = 987654321, connection.cursor()
    texts = {kind: cursor.mogrify(*joined(kind, id).query.sql_with_params()) for kind in PAGES}
    return JsonResponse({kind: text.replace(str(id), "{id}") for kind, text in texts.items()})


urlpatterns = [
    path("queries", queries),
    path("warm", lambda request: play((0, page) for page in ALL_PAGES)),
    path("play/<int:seconds>", lambda request, seconds: play(load.requests(seconds))),
]

serve()
