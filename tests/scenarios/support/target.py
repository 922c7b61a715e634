"""What the scenarios of the apply role share: one table of users, and their keys."""

import json

import pytest

from stack import mapping, until

USERS = mapping("users", "user:{id}")


@pytest.fixture(autouse=True)
def users_table(mysql):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY, version INT NOT NULL DEFAULT 0)")


def keys_of(ids):
    return {f"user:{n}" for n in ids}


def change(mysql, ids):
    """Inserts or updates these users, in one transaction."""
    rows = ", ".join(f"({n})" for n in ids)
    mysql.sql(f"INSERT INTO users (id) VALUES {rows} ON DUPLICATE KEY UPDATE version = version + 1")


def allow(redis, *rules):
    """Sets what the ACL user `tail` may do, and returns the settings that log in as that user."""
    redis.client.execute_command("ACL", "SETUSER", "tail", "reset", "on", ">pw", "+@all", *rules)
    return redis.settings(user="tail", password="pw")


def calls(redis, command):
    return redis.client.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def await_index(cachetail, state="indexed", **facts):
    """Waits until `status` says this of every index, and returns the first."""

    def find():
        indexes = json.loads(cachetail.run("status", "--json", status=None).stdout)["indexes"]
        wanted = {"state": state} | facts
        return indexes and all(index | wanted == index for index in indexes) and indexes[0]

    return until(find, what=f"the index to be {state} with {facts}")


def assert_quiet(cachetail, redis, *statuses):
    """Asserts that no rewind or sweep is going round: keys that are planted now stay."""
    before = redis.keys()
    redis.plant(*keys_of(range(10)))
    for status in statuses or (0, 0):
        cachetail.wait(status=status)
    assert redis.keys() == before | keys_of(range(10))
