"""`cachetail watch` and `cachetail explain`."""

import json
import os
import pty
import subprocess

import pytest

from stack import Port, mapping, until
from support.monitoring import USERS
from support.target import allow

USER = mapping("users", "user:{id}", "user")
MAIL = mapping("users", "mail:{email|lower}", "mail")
PAGES = mapping("users", "team:{team}:page:{*}", "pages")


def watch(cachetail, *options):
    watcher = cachetail.spawn("watch", *options)
    until(lambda: "Watching" in watcher.log)
    return watcher


def printed(watcher, count):
    until(lambda: watcher.log.count("\n") > count)
    return watcher.log.splitlines()[1:]


def test_watch_prints_what_passes_from_now_on(mysql, cachetail, journal):
    mysql.sql(*USERS)
    cachetail.start(USER, MAIL, PAGES)
    mysql.sql("DELETE FROM users WHERE id = 2")
    cachetail.wait()
    everything, mail = watch(cachetail, "--json"), watch(cachetail, "--mapping", "mail")

    mysql.sql("INSERT INTO users VALUES (4, CONCAT('a', CHAR(27), '[2J', CHAR(10), 'b'), 9)")

    items = [json.loads(line) for line in printed(everything, 4)]
    seen = {item["mapping"]: item for item in items}
    assert seen["user"]["key"] == "user:4"
    # The row's own spelling and the folded one may lie in different partitions.
    spellings = {item["key"] for item in items if item["mapping"] == "mail"}
    assert spellings == {"mail:a\x1b[2j\nb", "mail:a[2j\nb"}
    assert seen["pages"]["shape"] == "team:9:page:<any>"
    assert seen["user"]["position"].startswith(f"{mysql.position()[0]}:")
    assert sum(r"  mail  key     mail:a\x1b[2j\x0ab  " in line for line in printed(mail, 2)) == 1


@pytest.mark.parametrize("words", [["watch"], ["status", "--watch"]])
def test_a_closed_pipe_ends_it_quietly(mysql, cachetail, words):
    mysql.sql(*USERS)
    cachetail.start(USER)
    command = [cachetail.binary, *words, "-c", cachetail.config_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.wait(60) == 0
        assert child.stderr.read() in (b"", b"Watching the journal; Ctrl-C ends it.\n")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_refused(cachetail, no_color):
    cachetail.configure(USER)
    ours, theirs = pty.openpty()
    subprocess.run(
        [cachetail.binary, "explain", "-c", cachetail.config_file, "user:1"],
        stdout=theirs,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"NO_COLOR": no_color, "TERM": "xterm"},
        check=False,
    )
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert shown.startswith(b"user:1" if no_color else b"\x1b[1muser:1\x1b[0m")


def test_a_key_has_an_owner_a_ttl_and_a_history(mysql, redis, cachetail, journal):
    mysql.sql(*USERS)
    cachetail.start(USER, MAIL)
    for statement in ["UPDATE users SET team = 1 WHERE id < 3", "TRUNCATE users"]:
        mysql.sql(statement)
        cachetail.wait()
    redis.client.set("user:1", "a secret", ex=600)

    found = cachetail.json("explain", "user:1")

    assert [owner["mapping"] for owner in found["owners"]] == ["user"]
    assert 500 < found["redis"]["ttl"] <= 600
    assert [(item["kind"], item["state"]) for item in found["history"]] == [
        ("key", "settled"),
        ("sweep", "settled"),
    ]
    text = cachetail.run("explain", "user:1").stdout
    assert "app.users was truncated" in text
    assert "a secret" not in text


def test_the_history_says_how_far_each_change_has_come(mysql, redis, cachetail):
    def states(key):
        return [item["state"] for item in cachetail.json("explain", key)["history"]]

    mysql.sql(*USERS)
    cachetail.start(USER, MAIL, role="tail", redis=allow(redis, "~cachetail*", "~user:*"))
    mysql.sql("DELETE FROM users WHERE id = 1")
    assert until(lambda: states("user:1")) == ["waiting"]

    slow = cachetail.start(role="apply", settle="1h")
    until(lambda: states("user:1") == ["settling"])
    slow.stop()

    cachetail.start(role="apply", settle="1ms", retry={"auto_replay": "never"})
    cachetail.wait(status=1)
    assert states("user:1") == ["settled"]
    refused = cachetail.json("explain", "mail:ann@x.org", status=1)
    assert [item["state"] for item in refused["history"]] == ["failed"]
    assert "NOPERM" in refused["dead_letters"][0]["error"]


def test_a_stray_key_is_shown_its_nearest_miss(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.start(USER, MAIL | {"spare": ["mail:keep:*"]}, PAGES)
    misses = {
        "user:1:session": ("user", "the key goes on after that"),
        "user:ann": ("user", "the key fits only as far as user:"),
        "team:7:pages": ("pages", "the key fits only as far as team:<integer>"),
        "app:user:1": ("user", "the key has more before that"),
        "users:1": ("user", "the key starts a little differently"),
        "User:1": ("user", "the key starts a little differently"),
        "mail:keep:1": ("mail", "the key fits, but is spared"),
    }
    for key, (name, why) in misses.items():
        found = cachetail.json("explain", key, status=1)
        assert (found["owners"], found["nearest"]["mapping"]) == ([], name), key
        assert found["nearest"]["why"].startswith(why), key
    assert cachetail.json("explain", "session:9f", status=1)["nearest"] is None
    assert cachetail.run("explain", "\udcff\x1b", status=1).stdout.startswith("\\xff\\x1b\n")


def keys_of(found):
    return {item.get("key") or item.get("shape") or item["why"] for item in found["keys"]}


def test_a_row_is_read_to_give_its_keys(mysql, redis, cachetail):
    mysql.sql(*USERS)
    peers = "SELECT id AS peer FROM users WHERE team = {team}"
    peer = mapping("users", "peers:{peer}", "peers", keys_from=peers, when={"team": [7]})
    cachetail.configure(USER, MAIL, PAGES, peer)
    redis.plant("user:1")

    found = cachetail.json("explain", "users", "email=ANN@x.org")

    assert keys_of(found) == {"user:1", "mail:ann@x.org", "team:7:page:<any>", "peers:1", "peers:2"}
    assert [item["key"] for item in found["keys"] if item.get("redis", {}).get("cached")] == [
        "user:1"
    ]
    text = cachetail.run("explain", "app.users", "email=NULL", "team=8").stdout
    assert "user:3" in text
    assert "mail:{email|lower} has a column that is NULL" in text
    assert "the row does not meet `when`" in text


def test_a_binary_column_is_given_as_a_uuid_or_in_hex(mysql, cachetail):
    uuid = "00ff27aa-5c00-4000-8000-0123456789ab"
    digits = uuid.replace("-", "")
    mysql.sql(
        "CREATE TABLE t (id BINARY(16) PRIMARY KEY, tag VARBINARY(40))",
        f"INSERT INTO t VALUES (X'{digits}', X'cafe'), ('sixteen letters!', 'cafe')",
    )
    cachetail.configure(mapping("t", "t:{id|uuid}"))
    for given in f"id={uuid}", f"id=0x{digits.upper()}", "tag=0xcafe":
        found = cachetail.json("explain", "t", given)
        assert (found["rows"], keys_of(found)) == (1, {f"t:{uuid}"})
    assert cachetail.json("explain", "t", "tag=cafe")["rows"] == 2
    assert keys_of(cachetail.json("explain", "t", f"id={digits}", "tag=x")) == {f"t:{uuid}"}


def test_a_row_that_cannot_be_read_has_the_keys_of_its_given_values(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.configure(USER, MAIL)
    gone = cachetail.json("explain", "users", "email=' OR ''='")
    assert (gone["rows"], keys_of(gone)) == (0, {"user:<integer>", "mail:' or ''='"})

    closed = Port()
    cachetail.configure(mysql={"port": closed.number})
    blind = cachetail.json("explain", "users", "id=1", status=1)
    closed.release()
    assert (blind["rows"], keys_of(blind)) == (None, {"user:1", "mail:<any>"})


def test_a_wrong_question_is_told_what_is_wrong(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.configure(USER)
    for words, message in [
        ([], "expected KEY, or TABLE"),
        (["users", "1"], 'expected COLUMN=VALUE after the table, found "1"'),
        (["app.user", "id=1"], 'did you mean "app.users"?'),
        (["users", "emial=x"], 'did you mean "email"?'),
    ]:
        assert message in cachetail.run("explain", *words, status=2).stderr
