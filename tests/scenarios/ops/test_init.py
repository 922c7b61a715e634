"""`init` prints a configuration that passes `check` as it is."""

import os
import pty
import subprocess

from stack import Redis, libconfig
from stack.cachetail import BINARY, assert_no_sanitizer_report
from stack.mysql import PASSWORD
from support import on_servers


def run(folder, *words, status=0, **environment):
    done = subprocess.run(
        [BINARY, *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | {"XDG_STATE_HOME": str(folder)} | environment,
    )
    assert_no_sanitizer_report(done.stderr)
    assert done.returncode == status, done.stdout + done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    return done.stdout + done.stderr


def options(mysql, redis):
    return ["--host", mysql.host, f"--port={mysql.port}", f"--redis={redis.host}:{redis.port}"]


def check(folder, text, **environment):
    (folder / "new").mkdir(exist_ok=True)
    (folder / "new/conf").write_text(text)
    return run(folder, "check", "-c", "new/conf", **environment)


@on_servers("mysql-8.4", "mariadb")
def test_mappings_come_from_keys_whatever_the_names(mysql, redis, tmp_path):
    plain = ["orders_01", "orders_02", "log_01", "log_02", "log_old", "cachetail_x", "`日本`"]
    odd = ['`a.b "c" \\ *`', "`{}`", "`tab\there`", "`*/ #`"]
    mysql.sql(
        *(f"CREATE TABLE {name} (id INT PRIMARY KEY)" for name in plain + odd),
        "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(50) UNIQUE, KEY (email, id))",
        "CREATE TABLE pairs (`a|b}` INT, `{{id}}` INT UNIQUE, `x``y` BINARY(4),"
        " PRIMARY KEY (`a|b}`, `x``y`))",
        "CREATE TABLE v1 (a INT PRIMARY KEY)",
        "CREATE TABLE v2 (b INT PRIMARY KEY)",
        "CREATE TABLE heap (n INT)",
        "INSERT INTO users VALUES (1, 'Ann@x')",
    )
    (tmp_path / "pw").write_text(PASSWORD + "\n")

    text = run(tmp_path, "init", *options(mysql, redis), "--password-file", "pw")

    for expected in (
        "SHOW VIEW, PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'cachetail'@'%';",
        'table = "app.users"; key = "users:{id}";',
        'table = "app.users"; key = "users:email:{email}";',
        '# If the application lower-cases it: key = "users:email:{email|lower}";',
        'table = "app.orders_*"; key = "orders:{id}";',
        'table = "app.log_0*"; key = "log:{id}";',
        'table = "app.v2"; key = "v2:{b}";',
        'key = "pairs:{`a|b}`}:{`x``y`|hex}";',
        "# app.heap is left out",
    ):
        assert expected in text
    assert "users:email:Ann@x" in check(tmp_path, text)


def test_from_a_file_with_no_mappings(mysql, redis, tmp_path):
    mysql.sql("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b (id INT PRIMARY KEY)")
    old = {"mysql": mysql.settings(), "redis": redis.settings()}
    (tmp_path / "old").write_text(libconfig.dumps(old))

    text = run(tmp_path, "init", "-c", "old", "app.a")

    assert "app.a" in text and "app.b" not in text
    check(tmp_path, text, MYSQL_PWD=PASSWORD)
    assert 'did you mean "app"?' in run(tmp_path, "init", "-c", "old", "apps", status=2)
    assert "--host" in run(tmp_path, "init", status=2, CACHETAIL_CONFIG="none")


def test_redis_may_have_a_password_and_another_database(mysql, own, tmp_path):
    redis = own(Redis(password="hush"))
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name TEXT)", "INSERT INTO users VALUES (1, 'Ann')"
    )
    redis.connect(db=3).set("user/1", "Ann")
    (tmp_path / "pw").write_text("hush\n")
    more = ["--redis-db=3", "--redis-password-file=pw"]

    text = run(tmp_path, "init", *options(mysql, redis), *more, MYSQL_PWD=PASSWORD)

    assert 'key = "user/{id}"' in text and "hush" not in text
    assert "\nReady to run: " in check(tmp_path, text, MYSQL_PWD=PASSWORD)


def test_the_password_comes_from_the_environment_or_a_prompt(mysql, redis, tmp_path):
    mysql.sql("CREATE TABLE a (id INT PRIMARY KEY)")
    words = ["init", *options(mysql, redis)]
    assert "Access denied" in run(tmp_path, *words, status=2)
    assert "a:{id}" in run(tmp_path, *words, MYSQL_PWD=PASSWORD)

    master, slave = pty.openpty()
    with subprocess.Popen(
        [BINARY, *words], stdin=slave, stderr=slave, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        os.close(slave)
        assert b"password" in os.read(master, 100)
        os.write(master, PASSWORD.encode() + b"\n")
        assert PASSWORD.encode() not in os.read(master, 100)
        assert b"a:{id}" in process.communicate()[0]
    os.close(master)
    assert process.returncode == 0
