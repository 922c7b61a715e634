"""The mappings are not those of the last run."""

import signal

import pytest

from stack import Serve, mapping, until
from support.serve import name_of

USER = mapping("users", "user:{id}", "user")
OTHER = mapping("users", "other:{id}", "other")
CACHED = {"user:1", "user:2", "other:1", "user:1:session"}
USERS = {"user:1", "user:2"}


def user(**settings):
    return USER | settings


@pytest.fixture(autouse=True)
def tables(mysql):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name TEXT, n INT)",
        "CREATE TABLE people LIKE users",
        "INSERT INTO users VALUES (1, 'Ann', 0), (2, 'Bo', 1)",
    )


@pytest.fixture
def edit(redis, cachetail):
    """edit(*mappings) runs them in place of the last ones, and gives the keys that go."""

    def run(*mappings):
        cachetail.stop()
        redis.plant(*CACHED)
        cachetail.start(OTHER, *mappings)
        cachetail.wait()
        return CACHED - redis.keys()

    return run


EDITS = {
    "new": (None, USER, set()),
    "renamed": (USER, user(name="person"), set()),
    "other-case": (USER, user(key="user:{ID}"), set()),
    "watches-less": (USER, user(watch=["n"]), set()),
    "watches-more": (user(watch=["n"]), user(watch=["n", "name"]), USERS),
    "selects-less": (USER, user(when={"n": 1}), set()),
    "selects-more": (user(when={"n": 1}), USER, USERS),
    "spares-less": (user(spare=["user:2"]), USER, USERS),
    "other-column": (USER, user(key="user:{n}"), USERS),
    "other-table": (user(table="app.people"), USER, USERS),
    "gains-a-value": (USER, user(fields=["id"]), set()),
    "other-ttl": (user(fields=["id"]), user(fields=["id"], ttl="5m"), set()),
    "other-fields": (user(fields=["id"]), user(fields=["id", "n"]), USERS),
    "other-format": (user(fields=["id"]), user(fields=["id"], format="hash"), USERS),
    "other-where": (user(fields=["id"]), user(fields=["id"], where="n = 1"), USERS),
}


@pytest.mark.parametrize(("before", "after", "gone"), EDITS.values(), ids=EDITS)
def test_an_edit_sweeps_only_what_may_be_stale(edit, before, after, gone):
    assert edit(*[before] if before else []) == set()
    assert edit(after) == gone
    assert edit(after) == set()


@pytest.mark.parametrize("back", [USER, user(name="person")], ids=["same", "renamed"])
def test_a_mapping_that_returns_is_swept_once(edit, back, journal):
    assert edit(USER) == edit() == edit() == set()
    assert edit(back) == USERS
    assert edit(back) == set()


def test_a_mapping_that_returns_is_swept_in_the_shape_that_it_had(mysql, redis, edit):
    mysql.sql("ALTER TABLE people MODIFY id CHAR(3)")
    people = mapping("people", "person:{id}")
    edit(people)
    edit()
    redis.plant("person:ann", "person:1")
    mysql.sql("ALTER TABLE people MODIFY id INT")
    edit()

    assert edit(people) == set()
    assert redis.keys() == CACHED


def test_a_mapping_that_returns_beside_one_with_the_same_key_is_swept(edit):
    sibling = user(name="sibling", key="user:{n}")
    assert edit(USER, sibling) == edit(USER) == set()
    assert edit(USER, sibling) == USERS


def test_an_old_type_is_not_swept_with_a_new_template(mysql, edit):
    mysql.sql("ALTER TABLE people MODIFY id VARCHAR(20)")
    edit(user(table="app.people", spare=["user:*:session"]))
    assert edit(USER) == USERS


def test_a_prepared_transaction_reaches_a_mapping_that_is_new(mysql, redis, cachetail, edit):
    edit()
    with mysql.connect() as session:
        for text in ("XA START 'x'", "DELETE FROM users", "XA END 'x'", "XA PREPARE 'x'"):
            session.query(text)
        cachetail.wait()
        assert edit(USER) == edit(USER) == set()
        session.query("XA COMMIT 'x'")
    cachetail.wait()

    assert redis.keys() == {"user:1:session"}


def test_a_bloom_filter_is_not_trusted_after_an_absence(mysql, cachetail, own):
    filtered = user(fields=["id", "name"], bloom=True)
    serve = own(Serve(cachetail.configure(OTHER, filtered)))
    cachetail.await_log("built the Bloom filter")

    for count, mappings in enumerate([[OTHER], [OTHER, filtered]], start=2):
        cachetail.configure(*mappings)
        serve.run.signal(signal.SIGHUP)
        until(lambda count=count: serve.run.log.count(" ready\n") == count)
        mysql.sql("INSERT IGNORE INTO users VALUES (3, 'Cy', 0)")
        cachetail.wait()

    serve.await_proof()
    assert name_of(serve.client.get("user:3")) == "Cy"
