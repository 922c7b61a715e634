"""Settings whose values come from the environment."""

import pytest

from stack import mapping
from stack.mysql import PASSWORD

USERS = mapping("users", "user:{id}")


def test_addresses_and_secrets_come_from_the_environment(mysql, redis, new_cachetail):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")
    source = {"host": {"env": "HOSTS"}, "port": {"env": "PORT"}, "password": {"env": "SECRET"}}
    cachetail = new_cachetail(mysql=source, redis={"host": {"env": "CACHE"}, "tls": {"env": "TLS"}})
    cachetail.environment |= {
        "HOSTS": f"/nonexistent/mysql.sock, {mysql.host}",
        "PORT": str(mysql.port),
        "SECRET": f"{PASSWORD}\r\n",
        "CACHE": redis.address,
        "TLS": "False",
    }
    cachetail.start(USERS)
    redis.plant("user:1", "user:2")

    mysql.sql("INSERT INTO users VALUES (1)")
    cachetail.wait()

    assert redis.keys() == {"user:2"}


@pytest.mark.parametrize(
    ("host", "value", "complaint"),
    [
        ({"env": "NO_SUCH_VARIABLE"}, "", "the environment variable NO_SUCH_VARIABLE is not set"),
        ({"env": "VALUE"}, "\n", "the environment variable VALUE is empty"),
        ({"env": "$hunter2"}, "", "write just"),
        ({"env": "VALUE", "default": "hunter2"}, "db", "write just"),
        ({"env": "VALUE"}, "mysql://app:hunter2@db", "a URL is no address"),
    ],
)
def test_a_bad_variable_is_named_and_its_value_not_shown(new_cachetail, host, value, complaint):
    cachetail = new_cachetail(mysql={"host": host}, redis={"host": "cache"}).configure(USERS)
    cachetail.environment["VALUE"] = value
    lines = cachetail.config_file.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "host" in text)

    done = cachetail.run("check", "--offline", status=2)

    assert f":{line}: mysql.host: {complaint}" in done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr
