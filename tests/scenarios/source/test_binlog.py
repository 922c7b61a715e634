"""The binlog decoder against the files that real servers write, and against their SELECT."""

import json
import math
import random
import struct
import subprocess
import time

import pytest
from pymysql.constants import COMMAND

from stack import MySQL
from support import on_every_server, on_servers

ROWS = 150
MODERN_MYSQL = ("mysql-8.0", "mysql-8.4", "mysql-9.6")


@pytest.fixture
def decode(driver, tmp_path):
    """decode(server, log) returns the events in the bytes of a binlog file."""

    def run(server, log):
        catalog = {}
        for table, *column in server.sql(
            "SELECT table_name, column_name, column_type, IFNULL(character_set_name, ''),"
            " IFNULL(collation_name, '') FROM information_schema.columns"
            " WHERE table_schema = 'app' ORDER BY ordinal_position"
        ):
            catalog.setdefault(table, []).append(column)
        (tmp_path / "columns").write_text(json.dumps(catalog))
        (tmp_path / "log").write_bytes(log)
        command = [driver("binlog"), "read", tmp_path / "log", tmp_path / "columns"]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        events = [json.loads(line) for line in output.splitlines()]
        assert not [e for e in events if e["kind"] in ("corrupt", "unknown") or e.get("problem")]
        assert 4 + sum(event["size"] for event in events) == len(log)
        return events

    return run


def log_of(server, *statements):
    """Runs the statements, and returns the file that holds just them, still open."""
    server.sql("FLUSH BINARY LOGS", *statements)
    return (server.data / server.position()[0]).read_bytes()


@pytest.fixture
def logged(mysql, decode):
    """logged(*statements) runs them, and returns their events."""
    return lambda *statements: decode(mysql, log_of(mysql, *statements))


def of_kind(events, kind):
    return [event for event in events if event["kind"] == kind]


def images(events, side):
    """Rows as lists of bytes, None for NULL, or "unknown", "absent" or "partial"."""
    words = (None, "unknown", "absent", "partial")
    rows = [row for event in of_kind(events, "rows") for row in event[side]]
    return [[cell if cell in words else bytes.fromhex(cell) for cell in row] for row in rows]


def compare_with_select(mysql, logged, columns, rows=ROWS):
    """`columns` maps each type to a function that makes up an SQL value."""
    chance = random.Random(7)
    definitions = ", ".join(f"c{i} {kind} NULL" for i, kind in enumerate(columns))
    mysql.sql(
        "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'",
        f"CREATE TABLE t (id INT PRIMARY KEY, {definitions})",
    )

    def row(number):
        cells = ("NULL" if chance.random() < 0.03 else make(chance) for make in columns.values())
        return f"({number}, {', '.join(map(str, cells))})"

    events = logged(f"INSERT INTO t VALUES {', '.join(map(row, range(rows)))}")
    with mysql.connect(conv={}, use_unicode=False) as connection, connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00'")
        cursor.execute("SELECT * FROM t ORDER BY id")
        selected = cursor.fetchall()
    assert len(selected) == rows
    wrong = {
        kind: (our, their)
        for ours, theirs in zip(images(events, "after"), selected, strict=True)
        for kind, our, their in zip(["id", *columns], ours, theirs, strict=True)
        if our != their
    }
    assert not wrong


def digits(chance, most):
    return "".join(
        chance.choices(chance.choice(["0123456789", "0001", "9"]), k=chance.randint(1, most))
    )


def sign(chance):
    return chance.choice(["", "-"])


def integer(chance):
    return chance.choice([1, -1]) * (
        chance.getrandbits(chance.randint(1, 65)) + chance.randint(0, 1)
    )


def decimal(whole, scale):
    return lambda chance: (
        f"{sign(chance)}{digits(chance, whole) if whole else 0}.{digits(chance, scale + 1)}"
    )


def real(chance):
    (any_bits,) = struct.unpack("d", chance.randbytes(8))
    value = chance.choice(
        [
            any_bits if math.isfinite(any_bits) else 0.0,
            2.0 ** chance.randint(-1074, 1023),
            2.0 ** chance.randint(-70, 70),
            float(f"{digits(chance, 18)}e{chance.randint(-35, 25)}"),
            float(f"{digits(chance, 7)}e{chance.randint(-7, 0)}"),
        ]
    )
    return f"{sign(chance)}{abs(value):.17e}"


def clock(chance, hours):
    hour, minute, second = (chance.choice([0, n, chance.randint(0, n)]) for n in (hours, 59, 59))
    return f"{hour}:{minute}:{second}.{digits(chance, 6)}"


def moment(first_year, last_year):
    def make(chance):
        year = chance.randint(first_year, last_year)
        date = f"{year:04}-{chance.randint(0, 12)}-{chance.randint(0, 31)}"
        return f"'{date} {clock(chance, 23)}'"

    return make


def temporals():
    columns = {"DATE": moment(0, 9999), "YEAR": lambda chance: chance.randint(1890, 2155)}
    for scale in range(7):
        columns[f"TIME({scale})"] = lambda chance: f"'{sign(chance)}{clock(chance, 838)}'"
        columns[f"DATETIME({scale})"] = moment(0, 9999)
        columns[f"TIMESTAMP({scale})"] = moment(1970, 2038)
    return columns


def text(most):
    letters = "  aZ?\t\0éü€жΩ語表ソ한🍋"
    return lambda chance: (
        f"_utf8mb4 X'{''.join(chance.choices(letters, k=chance.randint(0, most))).encode().hex()}'"
    )


def binary(size, alphabet=b"\0\0 a\xff"):
    return lambda chance: f"X'{bytes(chance.choices(alphabet, k=size)).hex()}'"


@on_every_server
def test_exact_numbers_are_spelled_as_select_spells_them(mysql, logged):
    columns = {
        f"{kind}{option}": integer
        for kind in ("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT")
        for option in ("", " UNSIGNED", " ZEROFILL", "(4) ZEROFILL", "(30) ZEROFILL")
    }
    columns |= {f"BIT({bits})": integer for bits in (1, 7, 8, 9, 33, 64)}
    for whole in (0, 1, 2, 5, 8, 9, 10, 18, 35):
        for scale in (0, 1, 3, 4, 6, 7, 9, 10, 30)[whole == 0 :]:
            for option in ("", " ZEROFILL"):
                columns[f"DECIMAL({whole + scale},{scale}){option}"] = decimal(whole, scale)
    compare_with_select(mysql, logged, columns)


@on_every_server
def test_floats_are_spelled_as_select_spells_them(mysql, logged):
    columns = {
        f"{kind}{size}{option}": real
        for kind in ("FLOAT", "DOUBLE")
        for size in ("", "(5,0)", "(3,3)", "(10,2)", "(12,6)", "(30,15)", "(60,30)")
        for option in ("", " ZEROFILL")
    }
    compare_with_select(mysql, logged, columns | {"DOUBLE(255,4)": real}, rows=1000)


@on_every_server
def test_dates_and_times_are_spelled_as_select_spells_them(mysql, logged):
    compare_with_select(mysql, logged, temporals())


@on_every_server
def test_strings_are_spelled_as_select_spells_them(mysql, logged):
    columns = {}
    for charset in ("utf8mb4", "utf8", "latin1", "sjis", "ujis", "gbk", "ucs2", "utf16", "utf32"):
        for kind, most in (
            ("CHAR(3)", 3),
            ("CHAR(90)", 9),
            ("VARCHAR(5)", 5),
            ("VARCHAR(300)", 99),
        ):
            columns[f"{kind} CHARSET {charset}"] = text(most)
    for size in ("TINY", "", "MEDIUM", "LONG"):
        columns |= {f"{size}TEXT": text(20), f"{size}BLOB": binary(9)}
    columns |= {"CHAR(0)": text(0), "BINARY(6)": binary(5), "VARBINARY(6)": binary(5)}
    awkward = r"'it''s', 'a)b', 'c\\d', 'e\nf\r', ' g', 'é€', 'h', '\"', '\Z\t'"
    for charset in ("utf8mb4", "latin1", "utf16"):
        enum = rf"ENUM('', 'x,y', '\0', {awkward}) CHARSET {charset}"
        columns[enum] = lambda chance: chance.randint(0, 12)
        columns[f"SET({awkward}) CHARSET {charset}"] = lambda chance: chance.getrandbits(9)
    for kind, count in (("ENUM", 300), ("SET", 20), ("SET", 33), ("SET", 64)):
        labels = ", ".join(f"'l{i}'" for i in range(count))
        columns[f"{kind}({labels})"] = integer
    compare_with_select(mysql, logged, columns)


@on_servers("mariadb")
def test_types_that_only_mariadb_has(mysql, logged):
    def inet6(chance):
        words = chance.choices(["0000"] * 5 + ["ffff", "0001", "0a0b"], k=8)
        return f"X'{''.join(words)}'"

    def uuid(chance):
        head, tail = chance.randbytes(6).hex(), chance.choice(["00" * 7, chance.randbytes(7).hex()])
        return f"'{head}{chance.randint(1, 7)}abc{chance.choice('89abcdef')}1{tail}'"

    mysql.set_globals(mysql56_temporal_format="OFF")
    columns = temporals() | {
        "YEAR(2)": lambda chance: chance.randint(0, 99),
        "UUID": uuid,
        "INET4": binary(4),
        "INET6": inet6,
        "VARCHAR(255) COMPRESSED CHARSET latin1": text(255),
        "VARCHAR(300) COMPRESSED": text(300),
        "VARBINARY(200) COMPRESSED": binary(200),
        "TEXT COMPRESSED CHARSET utf16": text(300),
        "BLOB COMPRESSED": binary(300),
    }
    compare_with_select(mysql, logged, columns, rows=1000)


@on_every_server
def test_what_cannot_be_spelled_is_unknown_and_is_stepped_over(mysql, logged):
    mysql.sql("CREATE TABLE t (g GEOMETRY, e ENUM('a', '🍋'), s SET('a', '🍋'), id INT)")
    events = logged("INSERT INTO t VALUES (POINT(1, 2), '🍋', 'a,🍋', 1), (NULL, 'a', 'a', 2)")
    assert images(events, "after") == [["unknown"] * 3 + [b"1"], [None, b"a", b"a", b"2"]]


@on_every_server
def test_binary_labels_are_never_wrong(mysql, logged):
    labels = [b"a", b"\xff", "é".encode(), "🍋".encode(), b"\\x41", b"\0b", b"\x01"]
    listed = ", ".join(f"X'{label.hex()}'" for label in labels)
    mysql.sql(f"CREATE TABLE t (e ENUM({listed}) CHARSET binary)")
    events = logged("INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7)")
    for [ours], (theirs,) in zip(
        images(events, "after"), mysql.sql("SELECT * FROM t"), strict=True
    ):
        assert ours in (theirs, "unknown")


@on_servers(*MODERN_MYSQL)
@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_partial_json_beside_hidden_array_columns(mysql, logged, image):
    kinds = ("UNSIGNED", "CHAR(8)", "DECIMAL(6,2)", "DATE", "TIME(2)", "DATETIME(3)", "BINARY(4)")
    keys = ", ".join(f"KEY ((CAST(a->'$.k{i}' AS {kind} ARRAY)))" for i, kind in enumerate(kinds))
    plain = ", ".join(f"j{i} JSON" for i in range(6))
    mysql.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, a JSON, {plain}, b JSON, n INT, {keys})",
        """INSERT INTO t (id, a, b, n) SELECT 1, '{"k0": [1], "k1": ["x"]}',"""
        " JSON_ARRAY(1, REPEAT('p', 200)), 0",
        f"SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = {image}",
    )
    events = logged("UPDATE t SET b = JSON_SET(b, '$[0]', 2), n = 5")
    assert [row[-2:] for row in images(events, "after")] == [["partial", b"5"]]


@on_every_server
def test_minimal_images(mysql, logged):
    mysql.sql("CREATE TABLE t (a INT, id INT PRIMARY KEY DEFAULT 1, b INT)")
    events = logged("SET binlog_row_image = MINIMAL", "INSERT INTO t VALUES ()")
    assert len(images(events, "after")) == 1
    events = logged("UPDATE t SET b = 2, a = NULL", "DELETE FROM t")
    assert images(events, "before") == [["absent", b"1", "absent"]] * 2
    assert images(events, "after") == [[None, "absent", b"2"]]


@on_servers(*MODERN_MYSQL, "mariadb")
@pytest.mark.parametrize("checksum", ["CRC32", "NONE"])
def test_compressed_events_with_full_metadata(mysql, logged, checksum):
    switch = "log_bin_compress" if mysql.is_mariadb else "binlog_transaction_compression"
    mysql.set_globals(binlog_checksum=checksum, binlog_row_metadata="FULL", **{switch: "ON"})
    create = f"CREATE TABLE t (id INT, `é` LONGTEXT) COMMENT '{'c' * 300}'"
    events = logged(
        create,
        "INSERT INTO t VALUES (1, REPEAT('a', 3000000)), (2, 'b')",
        "UPDATE t SET id = 3 WHERE id = 1",
        "DELETE FROM t",
    )
    assert of_kind(events, "query")[0]["text"] == create
    assert of_kind(events, "table_map")[0]["names"] == ["id", "é"]
    assert [row[0] for row in images(events, "before")] == [b"1", b"3", b"2"]
    assert images(events, "after") == [[b"1", b"a" * 3000000], [b"2", b"b"], [b"3", b"a" * 3000000]]
    first = of_kind(events, "rows")[0]
    assert first["type"] == 166 if mysql.is_mariadb else first["in_payload"]
    assert len(of_kind(events, "xid")) == 3


@on_every_server
def test_a_statement_carries_its_session(mysql, logged):
    events = logged(
        "SET sql_mode = 'ANSI_QUOTES', auto_increment_increment = 2, character_set_client = sjis",
        "CREATE TABLE t (id INT)",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES', character_set_client = utf8mb4",
        "SELECT 1 INTO OUTFILE 'rows.BAK'",
        "SET binlog_format = STATEMENT",
        "LOAD DATA INFILE 'rows.BAK' INTO TABLE t",
    )
    create, *_, load = of_kind(events, "query")
    fields = ("database", "charset", "ansi_quotes", "no_backslash_escapes")
    assert [create[field] for field in fields] == ["app", "sjis", True, False]
    assert [load[field] for field in fields] == ["app", "utf8mb4", False, True]
    assert load["text"].startswith("LOAD DATA INFILE 'rows.BAK' INTO TABLE")


@on_every_server
def test_an_xid_is_spelled_as_xa_commit_logs_it(mysql, logged):
    mysql.sql("CREATE TABLE t (id INT)")
    xid = f"X'{'fe' * 64}',X'00ab',2147483647"
    steps = [f"XA {step} {xid}" for step in ("START", "END", "PREPARE", "COMMIT")]
    events = logged(steps[0], "INSERT INTO t VALUES (1)", *steps[1:])
    assert [(e["xid"], e["one_phase"]) for e in of_kind(events, "xa_prepare")] == [(xid, False)]
    assert of_kind(events, "query")[-1]["text"] == steps[-1]
    if mysql.is_mariadb:
        assert [e["xa_prepare"] for e in of_kind(events, "gtid")] == [True, False]


@on_servers("mysql-8.4+gtids")
@pytest.mark.parametrize(("tag", "number"), [("", 2**40), ("a", 1000), ("t" * 32, 2**63 - 2)])
def test_mysql_gtids(mysql, logged, tag, number):
    uuid = "00017f80-81fe-ff10-a0b0-0123456789ab"
    gtid = ":".join(part for part in (uuid, tag, str(number)) if part)
    started = time.time()
    events = logged(f"SET gtid_next = '{gtid}'", "BEGIN", "COMMIT", "SET gtid_next = AUTOMATIC")
    (event,) = of_kind(events, "gtid")
    assert (event["uuid"], event["tag"], event["number"]) == (uuid.replace("-", ""), tag, number)
    assert started <= event["commit_time"] / 1e6 <= time.time()


@on_servers("mariadb")
def test_mariadb_gtids(mysql, logged):
    events = logged(
        "SET gtid_domain_id = 4000000000, server_id = 9, gtid_seq_no = 5000000000",
        "CREATE TABLE t (id INT)",
        "INSERT INTO t VALUES (1)",
    )
    fields = ("domain", "server", "number", "standalone")
    assert [[event[field] for field in fields] for event in of_kind(events, "gtid")] == [
        [4000000000, 9, 5000000000, True],
        [4000000000, 9, 5000000001, False],
    ]


FAMILY = (
    "CREATE TABLE parent (id INT PRIMARY KEY)",
    "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)",
    "INSERT INTO parent VALUES (1), (2)",
    "INSERT INTO child VALUES (1), (2)",
)


@on_every_server
def test_row_events_say_whether_cascades_are_logged(mysql, logged):
    mysql.sql(*FAMILY)
    rows = of_kind(logged("DELETE FROM parent WHERE id = 1"), "rows")
    flags = [(e["cascades_logged"], e["no_foreign_key_checks"]) for e in rows]
    if mysql.version == "mysql-9.6":
        assert flags == [(True, True), (True, False)]
    else:
        assert flags == [(False, False)]
    (unchecked,) = of_kind(logged("SET foreign_key_checks = 0", "DELETE FROM parent"), "rows")
    assert unchecked["no_foreign_key_checks"]


def test_cascades_are_not_logged_when_left_to_innodb(own, decode):
    server = own(MySQL("mysql-9.6", flags=["--innodb-native-foreign-keys=ON"]))
    server.sql(*FAMILY)
    events = decode(server, log_of(server, "DELETE FROM parent WHERE id = 1"))
    assert [event["cascades_logged"] for event in of_kind(events, "rows")] == [False]


@on_every_server
def test_a_dump_stream_across_files_with_and_without_checksums(mysql, decode):
    mysql.sql("CREATE TABLE t (id INT)")
    positions = [mysql.position()]
    for checksum in ("NONE", "CRC32", "NONE"):
        mysql.set_globals(binlog_checksum=checksum)  # starts a new file
        mysql.sql("INSERT INTO t VALUES (1)")
        positions.append(mysql.position())

    stream = b"\xfebin"
    with mysql.connect() as connection:
        connection.query("SET @mariadb_slave_capability = 4")
        for word in ("master", "source"):
            connection.query(f"SET @{word}_binlog_checksum = 'NONE'")
            connection.query(f"SET @{word}_heartbeat_period = 50000000")
        name, offset = positions[0]
        request = struct.pack("<IHI", offset, 0, 99) + name.encode()
        connection._execute_command(COMMAND.COM_BINLOG_DUMP, request)
        heartbeat, event = 27, bytes(5)
        while event[4] != heartbeat:
            event = connection._read_packet().get_all_data()[1:]
            stream += event

    events = decode(mysql, stream)
    assert {e["file"] for e in of_kind(events, "rotate")} == {name for name, _ in positions}
    assert images(events, "after") == [[b"1"]] * 3
    # MariaDB adds a checkpoint event to a new file whenever it likes.
    assert positions[-1] <= (events[-1]["file"], events[-1]["offset"]) <= mysql.position()
