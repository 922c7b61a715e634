"""What each release stored opens whole. Kafka holds the same messages as these SQLite journals."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from stack import mapping, until

JOURNALS = sorted(Path(__file__).with_name("released").glob("*.sql"))


@pytest.fixture(params=JOURNALS, ids=lambda path: path.stem)
def upgraded(request, cachetail):
    state = cachetail.settings["state_dir"]
    state.mkdir()
    with contextlib.closing(sqlite3.connect(state / "journal.db")) as database:
        database.executescript(request.param.read_text())
    mappings = (mapping("users", "user:{id}"), mapping("posts", "post:{id}"))
    return cachetail.configure(*mappings, retry={"auto_replay": "never"})


def test_records_letters_and_sweeps_are_taken_up(redis, upgraded):
    redis.plant("user:1", "user:2", "user:3", "user:4", "post:1", "post:new")
    upgraded.start(role="apply")

    until(lambda: not redis.client.exists("user:3"))
    assert sorted(letter["key"] for letter in upgraded.dead_letters()) == ["user:1", "user:2"]
    assert "post:<integer>" in upgraded.run("sweep", "list").stdout
    assert redis.client.exists("post:1")

    upgraded.run("sweep", "resume")
    until(lambda: not redis.client.exists("post:1"))
    assert redis.client.exists("post:new")


def test_the_checkpoint_and_the_tables_shapes_are_read(redis, upgraded):
    """This server is another, and has no such tables: only the checkpoint knows their types."""
    redis.plant("user:4", "user:admins", "post:1")
    upgraded.start()
    upgraded.run("sweep", "resume")

    until(lambda: redis.keys() == {"user:admins"})
    assert "history was lost" in upgraded.log
    assert "cannot be read" not in upgraded.log.partition("history was lost")[2].splitlines()[0]
    upgraded.run("dlq", "replay")
    assert upgraded.dead_letters() == []
