"""The SQLite journal: its limits, and what becomes of its folder."""

import contextlib
import fcntl
import os
import resource
import shutil
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from stack import until
from support.journal import (
    APPLY,
    CREATE,
    READ,
    STATE,
    TAIL,
    UNUSED_SERVERS,
    WRITE,
    ConfigError,
    JournalError,
    size_of,
    succeeds,
)

MB = 1 << 20


@pytest.fixture
def instance(new_cachetail):
    return new_cachetail(**UNUSED_SERVERS)


def test_a_second_process_in_a_role_is_refused(instance, open_journal):
    first, second = open_journal(instance), open_journal(instance)
    first.claim(TAIL)
    second.claim(APPLY)
    with pytest.raises(ConfigError, match="already running the tail role"):
        second.claim(TAIL)
    first.kill()
    second.claim(TAIL)
    assert second.held(TAIL) == [0]


def test_it_trims_what_is_released_and_keeps_recent_history(instance, open_journal):
    service = open_journal(instance)
    for _ in range(40):
        service.append(0, "x" * (MB // 2), 8)
    service.release(10)
    until(lambda: service.bounds(0) == [10, 320])

    service.release(320)
    until(lambda: size_of(instance.state_dir) < 110 * MB)
    first = until(lambda: (first := service.bounds(0)[0]) > 190 and first)
    assert first <= 192
    service.seek(0, 0)
    assert service.next() == [0, first, None]


@pytest.mark.parametrize("limit", [1 * MB, 3 * MB, 12 * MB])
def test_a_full_disk_stops_appends_until_records_are_released(instance, open_journal, limit):
    service = open_journal(instance)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    end = 0
    for _ in range(3):
        start = end
        while succeeds(service.append, 0, "x" * 20_000):
            end += 1
        assert end - start > limit // 40_000
        assert service.bounds(0)[1] == end
        service.put(STATE, [("progress", f"{end}" * 100)])
        service.release(end)
    assert service.append(0, "x" * 20_000) == end


@pytest.mark.parametrize("removed", [".", "journal.db"])
def test_files_that_are_removed_count_as_lost(instance, open_journal, removed):
    service = open_journal(instance)
    service.append(0, "record")
    path = instance.state_dir / removed
    (shutil.rmtree if path.is_dir() else os.remove)(path)
    with pytest.raises(JournalError, match="has been removed"):
        service.append(0, "record")
    assert service.lost()
    assert service.open(CREATE)["id"] != service.opened["id"]
    assert service.append(0, "record") == 0


def test_a_crash_loses_nothing_and_reuses_no_offset(instance, open_journal):
    service = open_journal(instance)
    service.append(0, "record", 5)
    service.put(STATE, [("checkpoint", "here")])
    service.kill()
    service = open_journal(instance)
    assert service.get("checkpoint") == "here"
    assert service.append(0, "record") == 5


def test_a_later_format_and_a_damaged_file_are_refused(instance, open_journal):
    service = open_journal(instance)
    service.close()
    file = instance.state_dir / "journal.db"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ConfigError, match="has format 2"):
        service.open(CREATE)
    file.write_text("not a database" * 1000)
    with pytest.raises(JournalError, match="remove it"):
        service.probe()


def test_every_file_belongs_to_the_owner_of_the_folder(instance, open_journal):
    owner = 12345 if os.geteuid() == 0 else os.geteuid()
    instance.state_dir.mkdir()
    os.chown(instance.state_dir, owner, -1)
    process = open_journal(instance)
    process.claim(TAIL)
    for access in READ, WRITE:
        process.close()
        (instance.state_dir / "journal.db-shm").unlink()
        process.open(access)
        assert {file.stat().st_uid for file in instance.state_dir.iterdir()} == {owner}


def test_nothing_commits_or_checkpoints_out_of_its_turn(instance, open_journal):
    """SQLite's WAL-reset bug needs a checkpoint in one connection beside a commit in another."""
    writers = [open_journal(instance), open_journal(instance, WRITE)]
    # In the shared memory, byte 120 is locked for a write and byte 121 for a checkpoint.
    query = struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, 120, 2, 0)
    folder = os.open(instance.state_dir, os.O_RDONLY)

    def write(writer):
        for _ in range(12):
            writer.append(0, "x" * 50_000, 10)  # 12 MB in all, and a checkpoint for each 4

    with ThreadPoolExecutor() as pool, open(instance.state_dir / "journal.db-shm") as shared:

        def is_writing():
            return (
                struct.unpack_from("h", fcntl.fcntl(shared, fcntl.F_GETLK, query))[0]
                != fcntl.F_UNLCK
            )

        jobs = [pool.submit(write, writer) for writer in writers]
        try:
            while not all(job.done() for job in jobs):
                if is_writing():
                    fcntl.flock(folder, fcntl.LOCK_EX)
                    assert not is_writing()
                    fcntl.flock(folder, fcntl.LOCK_UN)
        finally:
            os.close(folder)
        assert [job.result() for job in jobs] == [None, None]
