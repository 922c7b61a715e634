"""What both stores promise."""

import random

import pytest

from stack import until
from support.journal import (
    APPLY,
    CREATE,
    KEY,
    LETTERS,
    LONG_SESSIONS,
    MALFORMED,
    RANGE,
    READ,
    STATE,
    TAIL,
    UNUSED_SERVERS,
    WRITE,
    JournalError,
    TooLargeError,
)


@pytest.fixture
def instance(new_cachetail, journal):
    return new_cachetail(**UNUSED_SERVERS)


def test_only_the_service_creates_a_journal_and_it_keeps_its_id(instance, open_journal):
    process = open_journal(instance, None)
    assert "create" in process.probe()
    for access in READ, WRITE:
        with pytest.raises(JournalError, match="no journal"):
            process.open(access)
    assert not instance.state_dir.exists()

    opened = process.open(CREATE)
    assert "create" not in process.probe()
    assert [process.open(access) for access in (READ, WRITE, CREATE)] == [opened] * 3
    assert not process.lost()


def test_a_cursor_follows_what_another_process_appends(instance, open_journal):
    service, command = open_journal(instance), open_journal(instance, WRITE)
    _, start = service.bounds(0)
    service.seek(0, start)
    records = ["one", "", "\0\xff", "x" * 900_000]
    for offset, record in enumerate(records, start):
        assert command.append(0, record) == offset
        assert service.next() == [0, offset, record]
    assert service.bounds(0) == [0, start + len(records)]

    service.seek(0, start + 2)
    assert service.next() == [0, start + 2, "\0\xff"]
    with pytest.raises(TooLargeError, match="at most 900000"):
        command.append(0, "x" * 900_001)


def test_a_cursor_past_the_end_reports_a_gap(instance, open_journal):
    service = open_journal(instance)
    service.append(0, "record")
    service.seek(0, 1000)
    assert service.next() == [0, 0, None]
    assert service.next()[:2] == [0, 0]


@pytest.mark.parametrize(("size", "count"), [(10, 100_000), (500_000, 200)])
def test_a_backlog_is_read_whole(instance, open_journal, size, count):
    service = open_journal(instance)
    start = service.append(0, "x" * size, count)
    service.seek(0, start)
    assert service.next(count)[1] == start + count - 1


def test_a_large_batch_reaches_each_key_s_partition_once(instance, open_journal):
    service = open_journal(instance)
    for partition in range(service.opened["partitions"]):
        service.seek(partition, service.bounds(partition)[1])
    keys = [f"user:{n}" for n in range(20_000)] + [f"{n}".ljust(65536) for n in range(80)]
    expected = dict(zip(keys + keys, service.publish(0, keys + keys), strict=True))
    assert set(expected.values()) == set(range(service.opened["partitions"]))
    while expected:
        record = service.next_record()
        for _, key, _ in record["keys"]:
            assert expected.pop(key) == record["partition"]

    service.publish(3, [])
    barriers = [service.next_record() for _ in range(service.opened["partitions"])]
    assert {(r["kind"], r["partition"]) for r in barriers} == {(3, n) for n in range(len(barriers))}


@pytest.mark.parametrize("table", [STATE, LETTERS])
def test_a_table_behaves_like_a_dictionary(instance, open_journal, table):
    processes = [open_journal(instance), open_journal(instance, WRITE)]
    chance = random.Random(1)
    names = [f"{a}/{b}" for a in "ab" for b in ["", "\0", "\xff", *range(10)]]
    values = [None, None, "", "v", "\x28\xb5\x2f\xfd", "long" * 50_000, "\0\xff"]
    model = {}
    for _ in range(15):
        items = [(chance.choice(names), chance.choice(values)) for _ in range(8)]
        chance.choice(processes).put(table, items)
        model |= dict(items)
        prefix = chance.choice(["a/", "b/", "a/1"])
        expected = [[n, v] for n, v in model.items() if n.startswith(prefix) and v is not None]
        assert sorted(chance.choice(processes).each(table, prefix)) == sorted(expected)


def test_a_value_may_be_large_if_it_compresses(instance, open_journal):
    service = open_journal(instance)
    service.put(STATE, [("schema/more", "other"), ("schema", "column " * 400_000)])
    assert service.get("schema") == "column " * 400_000
    assert service.get("schem") is None
    noise = random.Random(1).randbytes(1_100_000).decode("latin-1")
    service.put(STATE, [("schema", noise[:990_000])])
    with pytest.raises(TooLargeError, match='"schema" needs'):
        service.put(STATE, [("schema", noise)])


def test_a_sole_process_waits_for_no_election_even_after_a_crash(instance, open_journal, journal):
    if journal == "kafka":
        instance.configure(kafka=LONG_SESSIONS)
    for _ in range(2):
        service = open_journal(instance)
        everything = list(range(service.opened["partitions"]))
        service.claim(TAIL)
        service.claim(APPLY)
        until(lambda s=service, e=everything: s.held(TAIL) == [0] and s.held(APPLY) == e)
        until(lambda s=service: s.count_claims(TAIL) and s.count_claims(APPLY))
        service.kill()


def letter(key, partition=0, error="NOPERM", name="users", field=None):
    return [KEY, partition, 0, error, name, key, field]


def test_dlq_lists_filters_and_drops(instance, open_journal):
    service = open_journal(instance)
    service.put_letters(
        [
            letter("user:1", error="older"),
            letter("user:1", error="NOPERM 'user:1'"),
            letter("user:2", error="NOPERM 'user:2'"),
            letter("\xff\x1b[2J", name="retired"),
            letter("hash", name="retired", field=""),
            letter("hash", name="retired"),
            [RANGE, 0, 7, "refused", "cache:6379"],
            [MALFORMED, 0, 9, "garbage"],
        ]
    )
    service.put(LETTERS, [("0/key/rubbish", "\xff")])
    assert len(instance.dead_letters()) == 7
    assert instance.dead_letters("--key", "user:[1]") == [
        {
            "kind": "key",
            "key": "user:1",
            "mapping": "users",
            "error": "NOPERM 'user:1'",
            "attempts": 1,
            "first_failed": "1970-01-02T00:00:00Z",
            "last_failed": "1970-01-02T00:00:00Z",
            "partition": 0,
            "offset": 0,
        }
    ]
    assert instance.dead_letters("--key", "*J")[0]["key_hex"] == "ff1b5b324a"
    assert r"\xff\x1b[2J" in instance.run("dlq", "list").stdout
    nothing = instance.run("dlq", "list", "--key", "absent")
    assert nothing.stdout == ""
    assert nothing.stderr.endswith("No dead letters match.\n")
    assert instance.json("dlq", "list", "--summary", "--mapping", "users") == {
        "mapping": "users",
        "error": "NOPERM 'KEY'",
        "count": 2,
    }

    for slip in ["list", "--mapping", "usrs"], ["purge"], [], ["drop", "--summary"]:
        instance.run("dlq", *slip, status=2)
    assert instance.json("dlq", "drop", "--mapping", "retired") == {"dropped": 3}
    assert instance.json("dlq", "drop") == {"dropped": 4}
    assert instance.dead_letters() == []


def test_dlq_replay_appends_to_the_letter_s_own_partition(instance, open_journal):
    service = open_journal(instance)
    last = service.opened["partitions"] - 1
    service.seek(last, service.append(last, "the record that failed") + 1)
    service.put_letters([letter("user:1", last, field="f"), [RANGE, last, 0, "down", "cache:1"]])

    outcome = instance.json("dlq", "replay", "--timeout", "10ms", status=1)
    assert outcome == {"replayed": 2, "done": 0, "failed": 0, "pending": 2, "malformed": 0}
    records = [service.next_record(), service.next_record()]
    assert all(record["replay"] for record in records)
    assert [key for record in records for key in record["keys"]] == [["users", "user:1", "f"]]
    assert [record["redo"] for record in records if record["redo"]] == [["cache:1", 0, 0]]

    replay = instance.spawn("dlq", "replay", "--key", "user:*")
    service.next_record()
    service.put_letters([[KEY, last, 99, "still denied", "users", "user:1", "f"]])
    assert replay.await_exit() == 1
    until(lambda: "1 failed again: still denied" in replay.log)


def test_many_letters_are_each_listed_once(instance, open_journal):
    service = open_journal(instance)
    letters = [letter(f"user:{n}") for n in range(30_000)]
    service.put_letters(letters + letters[::2])
    assert instance.json("dlq", "list", "--summary")["count"] == 30_000
    assert instance.json("dlq", "drop", "--key", "*0") == {"dropped": 3000}
    assert instance.json("dlq", "list", "--summary")["count"] == 27_000
