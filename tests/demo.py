"""`make demo`: the real binary between a throw-away MariaDB and Redis."""

import contextlib
import sys
import textwrap

from pymysql.constants import CLIENT

from stack import Cachetail, Kafka, MySQL, Redis, libconfig, mapping, until
from stack.cachetail import ROOT

ORDERS = (
    "SELECT o.status, p.name FROM orders o JOIN products p ON p.id = o.product_id"
    " WHERE o.user_id = {user}"
)
MAPPINGS = [
    mapping("shop.users", "user:{id}", "user"),
    mapping("shop.users", "user:email:{email|lower}", "by-email"),
    {"name": "orders", "key": "user:{user}:orders", "database": "shop", "query": ORDERS},
    mapping("shop.products", "product:{id}", "product"),
    mapping("shop.products", "category:{category_id}:page:{*}", "pages"),
]
CACHED = {
    *("user:1", "user:email:ada@example.com", "user:1:orders", "user:1:session"),
    *("user:2", "user:email:ben@example.com", "user:2:orders"),
    *("product:7", "product:8", "product:9"),
    *("category:1:page:1", "category:1:page:2", "category:2:page:1"),
}
CHANGES = {
    "A row can have several keys. user:1:session fits no mapping, so it is never touched.": (
        "UPDATE users SET name = 'Ada L.' WHERE id = 1"
    ),
    "A new order makes its owner's list stale.": (
        "INSERT INTO orders VALUES (102, 2, 9, 'open', NULL)"
    ),
    "Orders show products' names. The query's join leads from a product to its buyers.": (
        "UPDATE products SET name = 'Steel kettle' WHERE id = 7"
    ),
    "The query reads no note, so a note evicts nothing.": (
        "UPDATE orders SET note = 'Ring twice' WHERE id = 100"
    ),
    "Only the application knows its page numbers: {*} finds them all.": (
        "DELETE FROM products WHERE id = 8"
    ),
}
BOLD, RED, CYAN = 1, 31, 36


def paint(colour, text):
    return f"\033[{colour}m{text}\033[0m" if sys.stdout.isatty() else text


def say(text):
    print(f"\n{paint(BOLD, text)}", flush=True)


def show(text):
    print(textwrap.indent(text.rstrip(), "    "), flush=True)


class Shop:
    def __init__(self, mysql, redis, cachetail):
        self.mysql = mysql
        self.redis = redis
        self.cachetail = cachetail

    def statement(self, sql):
        show(paint(CYAN, f"mysql> {sql};"))
        self.mysql.sql("USE shop", sql)

    def command(self, *words):
        show(paint(CYAN, f"$ cachetail {' '.join(words)}"))
        done = self.cachetail.run(*words, status=None)
        show(done.stdout + done.stderr or "(no output)")

    def allow_keys(self, *patterns):
        words = ["ACL", "SETUSER", "cachetail", "resetkeys", *(f"~{glob}" for glob in patterns)]
        show(paint(CYAN, f"redis> {' '.join(words)}"))
        self.redis.client.execute_command(*words)

    @contextlib.contextmanager
    def showing_removed_keys(self):
        before = self.redis.keys()
        yield
        removed = sorted(before - self.redis.keys())
        show("\n".join(f"{paint(RED, 'removed')} {key}" for key in removed) or "nothing removed")

    def ordinary_changes(self):
        for story, sql in CHANGES.items():
            say(story)
            with self.showing_removed_keys():
                self.statement(sql)
                self.cachetail.wait()

    def failed_delete(self):
        say("Now a delete fails: someone takes product:* out of cachetail's Redis ACL.")
        self.allow_keys("cachetail*", "user:*", "category:*")
        with self.showing_removed_keys():
            self.statement("UPDATE products SET price = 39.00 WHERE id = 9")
            until(self.cachetail.dead_letters, what="a dead letter")
            until(lambda: not self.redis.keys("category:2:*"), what="the category's pages to go")

        say("The other key went. The refused one is kept as a dead letter.")
        self.command("dlq", "list")

        say("Mend the ACL, and replay. (By default cachetail would also replay by itself.)")
        self.allow_keys("*")
        with self.showing_removed_keys():
            self.command("dlq", "replay")
        self.command("dlq", "list")


def main(journal):
    with contextlib.ExitStack() as cleanup:
        start = cleanup.enter_context
        say(f"Starting throw-away servers, with the journal in {journal}.")
        mysql = start(MySQL("mariadb"))
        show(f"MariaDB  {mysql.address}")
        redis = start(Redis(options=["user cachetail on >demo ~* +@all"]))
        show(f"Redis    {redis.address}")
        cachetail = start(Cachetail(name="shop", mysql=mysql, retry={"auto_replay": "never"}))
        cachetail.configure(redis=redis.settings(user="cachetail", password="demo"))
        if journal == "Kafka":
            kafka = start(Kafka(partitions=None))
            show(f"Kafka    {kafka.bootstrap()}")
            cachetail.configure(kafka=kafka)
        with mysql.connect(client_flag=CLIENT.MULTI_STATEMENTS) as connection:
            cursor = connection.cursor()
            cursor.execute((ROOT / "schemas/demo.sql").read_text())
            cursor.close()  # waits for the last statement

        say("`cachetail run` is told which keys the tables of schemas/demo.sql feed:")
        show(libconfig.dumps({"mappings": MAPPINGS}))
        cachetail.start(*MAPPINGS)

        say("The application has cached these keys:")
        redis.plant(*CACHED)
        show(textwrap.fill("  ".join(sorted(CACHED)), 92))

        shop = Shop(mysql, redis, cachetail)
        shop.ordinary_changes()
        shop.failed_delete()

        say("Still cached, since nothing behind them changed:")
        show(textwrap.fill("  ".join(sorted(redis.keys())), 92))
    say("Done. The servers and their data are gone.")


if __name__ == "__main__":
    main({"sqlite": "SQLite", "kafka": "Kafka"}[sys.argv[1]])
