"""The examples of docs/read-side.md, as they stand there."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from stack import clients, mapping, until
from stack.cachetail import ROOT
from support.serve import add_users, create_users

PAGE = (ROOT / "docs/read-side.md").read_text()
# The load asks the test for its value through Redis, so the test decides how long it stalls.
JS_DRIVER = """
const redis = new (require("ioredis"))(process.argv[1]);
defineScripts(redis);
async function load(primary) {
  await redis.rpush("asked", JSON.stringify(primary));
  return JSON.parse((await redis.blpop("loaded", 60))[1]);
}
read(redis, process.argv[2], load).then((value) => console.log(JSON.stringify(value)))
  .finally(() => redis.disconnect());
"""


def example(language):
    [code] = re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return code


def read_in_python(redis, key):
    def load(primary):
        redis.client.rpush("asked", json.dumps(primary))
        return json.loads(redis.client.blpop("loaded", 50)[1])

    names = {}
    exec(example("python"), names)
    return names["read"](redis.client, key, load)


def read_in_javascript(redis, key):
    return json.loads(clients.node(example("js") + JS_DRIVER, redis.port, key))


@pytest.mark.parametrize("read", [read_in_python, read_in_javascript])
def test_the_example(mysql, redis, cachetail, own, monkeypatch, read):
    monkeypatch.chdir(ROOT / "schemas/redis")
    create_users(mysql)
    cachetail.start(mapping("users", "user:{id}", primary_after_write=True))
    pool = own(ThreadPoolExecutor())

    def begin(key, from_primary=False):
        reader = pool.submit(read, redis, key)
        assert json.loads(redis.client.blpop("asked", 30)[1]) == from_primary
        return reader

    def finish(reader, value):
        redis.client.rpush("loaded", json.dumps(value))
        assert reader.result() == value

    # A reader that stalls past both passes writes nothing.
    stalled = begin("user:1")
    mysql.sql("UPDATE users SET name = 'new' WHERE id = 1")
    cachetail.wait()
    finish(stalled, "old")
    assert redis.keys("user:*") == set()

    # One loads, and the other waits for it.
    first, second = begin("user:1"), pool.submit(read, redis, "user:1")
    finish(first, "new")
    assert second.result() == "new"

    finish(begin("user:{1}"), "tagged")
    assert redis.client.get("user:{1}") == "tagged"

    # "No such row" is remembered until the row comes, which is then read from the primary.
    finish(begin("user:4"), None)
    assert read(redis, "user:4") is None
    cachetail.stop()
    for role in "apply", "tail":  # apart, so that there is just one pass
        cachetail.start(role=role, settle="1h")
    add_users(mysql, [4])
    until(lambda: redis.client.get("cachetail:{user:4}") == "written")
    finish(begin("user:4", from_primary=True), "name4")
    assert redis.client.get("user:4") == "name4"
    assert not redis.client.exists("asked")
