"""Every character set of every server, against the server's own conversion to utf8mb4."""

import random
import re
import subprocess

import pytest

from support import on_every_server, on_servers

# What servers give where Unicode has no such character: "?", U+FFFD, a surrogate, or nothing.
NO_EQUIVALENT = re.compile("3F|EFBFBD|ED[AB]...|")


def sequences():
    """Every run of one or two bytes, and the longer forms of EUC-JP, GB 18030 and Unicode."""
    yield from (bytes([a]) for a in range(256))
    yield from (bytes([a, b]) for a in range(256) for b in range(256))
    yield from (bytes([0x8F, a, b]) for a in range(0xA1, 0xFF) for b in range(0xA1, 0xFF))
    digits, leads = range(0x30, 0x3A), range(0x81, 0xFF)
    basic_plane = range(0x81, 0x85)
    yield from (
        bytes([a, b, c, d]) for a in basic_plane for b in digits for c in leads for d in digits
    )
    chance = random.Random(1)
    for _ in range(500):
        character = chr(
            chance.choice([chance.randrange(0xD800), chance.randrange(0xE000, 0x110000)])
        )
        for encoding in ("utf-8", "utf-16-be", "utf-16-le", "utf-32-be", "gb18030"):
            yield character.encode(encoding)


def load_sequences(mysql):
    rows = ",".join(f"({len(run)},0x{run.hex()})" for run in set(sequences()))
    mysql.sql(
        "SET sql_log_bin = 0",
        "CREATE TABLE runs (size INT, run VARBINARY(4)) ENGINE=MyISAM",
        f"INSERT INTO runs VALUES {rows}",
    )


def server_characters(mysql, charset, max_bytes):
    """The runs that are one character of the set, and their UTF-8, both in hexadecimal."""
    text = f"CONVERT(run USING {charset})"
    return dict(
        mysql.sql(
            f"SELECT HEX(run), HEX(CONVERT({text} USING utf8mb4)) FROM runs"
            f" WHERE size <= {max_bytes} AND CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(run)"
        )
    )


def run_driver(driver, *arguments, lines=()):
    command = [driver("binlog"), *arguments]
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()


SLOW = [pytest.param(version, marks=pytest.mark.matrix) for version in ("mysql-8.0", "mysql-9.6")]


@on_servers("mysql-5.7", "mysql-8.4", "mariadb", *SLOW)
def test_every_character_is_converted_as_the_server_converts_it(mysql, driver):
    load_sequences(mysql)
    charsets = mysql.sql(
        "SELECT character_set_name, maxlen FROM information_schema.character_sets"
        " WHERE character_set_name <> 'binary'"
    )
    assert len(charsets) >= 39
    for charset, max_bytes in charsets:
        expected = server_characters(mysql, charset, max_bytes)
        assert len(expected) >= 128, charset
        our_max_bytes, *ours = run_driver(driver, "convert", charset, lines=expected)
        assert int(our_max_bytes) == max_bytes, charset
        wrong = {
            run: (utf8, our)
            for (run, utf8), our in zip(expected.items(), ours, strict=True)
            if our != utf8 and not (our == "unknown" and NO_EQUIVALENT.fullmatch(utf8 or ""))
        }
        assert not wrong, charset


@on_every_server
def test_every_collation_id_gives_its_character_set(mysql, driver):
    ours = dict(line.split() for line in run_driver(driver, "collations"))
    table = "collation_character_set_applicability" if mysql.is_mariadb else "collations"
    collations = mysql.sql(f"SELECT id, character_set_name FROM information_schema.{table}")
    assert len(collations) > 200
    for number, charset in collations:
        assert ours.get(str(number)) == ("utf8mb3" if charset == "utf8" else charset), number
