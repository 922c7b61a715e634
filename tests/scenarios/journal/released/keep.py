"""Keeps a journal as this build leaves it, for the tests of later ones.

At a release, after `make test`:
PYTHONPATH=tests ~/.cache/cachetail/venv/bin/python tests/scenarios/journal/released/keep.py VERSION
"""

import sys
from pathlib import Path

from stack import Cachetail, MySQL, Redis, mapping, until

HEAD = """\
-- An SQLite journal as release {} left it, for users -> user:{{id}} and posts -> post:{{id}}:
-- dead letters for user:1 and user:2, a paused sweep of posts, and a record of user:3 that is yet
-- to be applied. Never change it.
"""
PRAGMAS = ("page_size", "auto_vacuum", "journal_mode", "user_version")
RECORDS = "SELECT record FROM records"


def fill(mysql, redis, cachetail):
    mysql.sql(*(f"CREATE TABLE {name} (id INT PRIMARY KEY)" for name in ("users", "posts")))
    cachetail.start(mapping("users", "user:{id}"), mapping("posts", "post:{id}"))
    cachetail.wait()
    cachetail.run("sweep", "pause")
    redis.client.execute_command("ACL SETUSER default resetkeys ~cachetail* ~post:*")
    mysql.sql("INSERT INTO users VALUES (1), (2)")
    until(lambda: len(cachetail.dead_letters()) == 2)
    mysql.sql("TRUNCATE posts")
    until(lambda: "post:<integer>" in cachetail.run("sweep", "list").stdout)
    cachetail.stop()
    cachetail.start(role="tail")
    mysql.sql("INSERT INTO users VALUES (3)")
    with cachetail.open_sqlite() as journal:
        until(lambda: any(b"user:3" in row[0] for row in journal.execute(RECORDS).fetchall()))
    cachetail.stop()


def main(version):
    with MySQL() as mysql, Redis() as redis, Cachetail(mysql=mysql, redis=redis) as cachetail:
        fill(mysql, redis, cachetail)
        with cachetail.open_sqlite() as journal:
            lines = [
                f"PRAGMA {name} = {journal.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in PRAGMAS
            ]
            text = "".join(f"{line}\n" for line in (*lines, *journal.iterdump()))
    with Path(__file__).with_name(f"{version}.sql").open("x") as file:
        file.write(HEAD.format(version) + text)


main(sys.argv[1])
