"""Keys that are cached under the caller's spelling, and not the row's."""

import subprocess
import unicodedata

import pytest

from stack import Redis, mapping, until
from support.target import allow, await_index, calls

LOGINS = mapping("logins", "Login:{name}:card")


def create(mysql, collation="utf8mb4_0900_ai_ci"):
    mysql.sql(f"CREATE TABLE logins (name VARCHAR(20) COLLATE {collation} PRIMARY KEY)")


def cards(*names):
    return {f"Login:{name}:card" for name in names}


@pytest.mark.parametrize("template", ["Login:{name}:card", "Login:{name}:{*}"])
@pytest.mark.parametrize(
    ("collation", "equal", "other"),
    [
        ("utf8mb4_0900_ai_ci", ["jürgen ß", "JURGEN SS", "jurgen ss"], ["Jürgen ß ", "Jürgen s"]),
        ("utf8mb4_general_ci", ["jurgen s", "JÜRGEN S  "], ["Jurgen ss", "Jörgen ß"]),
        ("latin1_swedish_ci", ["jyrgen ß", "JÜRGEN ß "], ["Jurgen ß"]),
        ("utf8mb4_bin", ["Jürgen ß "], ["jürgen ß"]),
        ("utf8mb4_0900_bin", [], ["Jürgen ß ", "jürgen ß"]),
    ],
)
def test_every_spelling_that_finds_the_row_goes(
    mysql, redis, cachetail, template, collation, equal, other
):
    create(mysql, collation)
    kept = cards(*other) | {"login:jurgen ss:card"}
    redis.plant(*cards("Jürgen ß", *equal), *kept)
    cachetail.start(mapping("logins", template))

    mysql.sql("INSERT INTO logins VALUES ('Jürgen ß')")
    cachetail.wait()

    assert redis.keys() == kept
    found = [n for n in equal + other if mysql.sql(f"SELECT 1 FROM logins WHERE name = '{n}'")]
    assert found == equal


def test_only_unfolded_keys_are_indexed_and_no_change_scans(mysql, redis, cachetail, journal):
    create(mysql)
    cachetail.start(LOGINS)
    await_index(cachetail)
    scans = calls(redis, "scan")
    redis.plant(*cards("bob", "BOB", "ann", "Ann"), "cachetail:{Login:boB:card}")
    await_index(cachetail, keys=3)

    mysql.sql("INSERT INTO logins VALUES ('Bob')")
    cachetail.wait()

    assert redis.keys() == cards("ann", "Ann")
    assert not redis.client.exists("cachetail:{Login:boB:card}")
    assert calls(redis, "scan") == scans
    assert "case-insensitive" not in cachetail.run("check", status=None).stdout


def test_changes_during_a_build_outlast_a_crash(mysql, redis, cachetail):
    create(mysql)
    cachetail.start(LOGINS)
    cachetail.wait()
    await_index(cachetail)
    redis.plant(*cards("ANN"))
    redis.client.config_set("maxclients", 1)
    both = redis.client.pipeline().execute_command("CLIENT", "KILL", "TYPE", "pubsub")
    both.set("Login:BOB:card", "x").execute()

    mysql.sql("INSERT INTO logins VALUES ('bob')")
    await_index(cachetail, "building")
    cachetail.wait(timeout=1, status=1)
    cachetail.kill()
    assert redis.keys() == cards("BOB", "ANN")
    redis.client.config_set("maxclients", 100)
    cachetail.start()
    cachetail.wait()

    assert redis.keys() == cards("ANN")


def test_without_an_index_status_says_what_is_not_covered(mysql, redis, cachetail):
    create(mysql)
    cachetail.start(LOGINS, redis=allow(redis, "~*", "-subscribe"))
    redis.plant(*cards("Bob", "bob", "BOB"))

    mysql.sql("INSERT INTO logins VALUES ('Bob')")
    cachetail.wait()

    assert redis.keys() == cards("BOB")
    assert calls(redis, "scan") == 0
    await_index(cachetail, "uncovered")
    assert "other spellings are not covered" in cachetail.run("status").stdout
    assert "case-insensitive" in cachetail.run("check", status=None).stdout


def test_a_scan_finds_every_spelling_under_a_wildcard(mysql, redis, cachetail):
    create(mysql)
    cachetail.start(mapping("logins", "Login:{name}:{*}"), index_megabytes=0)
    redis.plant(*cards("BÖB", "bob", "bobby"))

    mysql.sql("INSERT INTO logins VALUES ('Bob')")

    until(lambda: redis.keys() == cards("bobby"))


@pytest.mark.parametrize(
    "collation",
    [
        "utf8mb4_0900_ai_ci",
        "utf8mb4_general_ci",
        "utf8mb4_unicode_ci",
        "utf8mb4_german2_ci",
        "latin1_swedish_ci",
        "latin1_german2_ci",
    ],
)
def test_what_the_server_calls_equal_has_one_folded_form(mysql, driver, collation):
    """For letters and digits. `Ŀ` is the one that is known to differ."""
    charset = collation.partition("_")[0]
    last = 0xFF if charset == "latin1" else 0xD7FF
    letters = [
        c for c in map(chr, range(last + 1)) if unicodedata.category(c) in ("Lu", "Ll", "Nd")
    ]
    letters = [c for c in letters if c not in "Ŀŀ" and (last > 0xFF or c < "\x80" or c > "\xbf")]
    mysql.sql(
        f"CREATE TABLE letters (c VARCHAR(1) COLLATE {collation})",
        "INSERT INTO letters VALUES " + ", ".join(f"('{c}')" for c in letters),
    )
    rows = mysql.sql("SELECT c, WEIGHT_STRING(c) FROM letters")
    lines = "".join(f"{c.encode().hex()}\n" for c, _ in rows)
    done = subprocess.run(
        [driver("folding"), collation], input=lines, capture_output=True, text=True, check=True
    )

    forms = {}
    pairs = zip(rows, done.stdout.splitlines(), strict=True)
    assert [c for (c, weight), form in pairs if forms.setdefault(weight, form) != form] == []
    assert len(set(forms.values())) > 0.4 * len(forms)


@pytest.mark.parametrize(
    ("template", "gone", "kept"),
    [
        ("{name}:card", ["Jürgen:card"], ["jurgen:card"]),
        ("up:{name|upper}", ["up:JÜRGEN", "up:JURGEN"], ["up:jurgen", "up:jürgen"]),
        ("low:{name|lower}:{*}", ["low:jürgen:1", "low:jurgen:1"], ["low:JURGEN:1"]),
        ("t:{token}:{name}", ["t:AbC:Jürgen", "t:AbC:jurgen"], ["t:abc:jurgen"]),
        ("t:{token}:{name}:{*}", ["t:AbC:JURGEN:1"], ["t:ABC:Jürgen:1"]),
    ],
)
def test_a_spelling_that_the_row_cannot_have_stays(mysql, redis, cachetail, template, gone, kept):
    create(mysql)
    mysql.sql("ALTER TABLE logins ADD token VARCHAR(9) COLLATE utf8mb4_bin")
    redis.plant(*gone, *kept)
    cachetail.start(mapping("logins", template))

    mysql.sql("INSERT INTO logins VALUES ('Jürgen', 'AbC')")
    cachetail.wait()

    assert redis.keys() == set(kept)


def test_a_refresh_keeps_the_new_spelling(mysql, redis, cachetail):
    create(mysql)
    cachetail.start(LOGINS | {"fields": ["name"], "action": "refresh", "populate": True})
    mysql.sql("INSERT INTO logins VALUES ('Jürgen')")
    cachetail.wait()
    redis.plant(*cards("JURGEN"))

    mysql.sql("UPDATE logins SET name = 'JÜRGEN'")
    cachetail.wait()

    assert redis.keys() & cards("Jürgen", "JURGEN", "JÜRGEN") == cards("JÜRGEN")


def test_wait_does_not_need_a_scan_that_redis_lacks(mysql, own, new_cachetail):
    create(mysql)
    redis = own(Redis(options=['rename-command SCAN ""']))
    cachetail = new_cachetail(mysql=mysql, redis=redis)
    cachetail.start(LOGINS)
    redis.plant(*cards("Jürgen"))

    mysql.sql("INSERT INTO logins VALUES ('Jürgen')")
    cachetail.wait()

    assert not redis.client.exists(*cards("Jürgen"))
    await_index(cachetail, "uncovered")
