"""`make test-oracle-client` runs this again, with a binary built on Oracle's client library."""

from stack import Authority, MySQL, mapping
from stack.mysql import PASSWORD, USER
from support import on_servers


@on_servers("mysql-8.4", "mysql-8.4+gtids", "mariadb")
def test_a_changed_row_loses_its_key(mysql, redis, cachetail):
    mysql.sql(
        "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20))",
        "INSERT INTO users VALUES (1, 'Ada'), (2, 'Bob')",
    )
    cachetail.start(mapping("users", "user:{id}"))
    redis.plant("user:1", "user:2")

    mysql.sql("UPDATE users SET name = 'Ann' WHERE id = 1")
    cachetail.wait()

    assert redis.keys() == {"user:2"}


def test_mysqls_own_certificates_are_verified_without_a_name(own, redis, new_cachetail, tmp_path):
    mysql = own(MySQL("mysql-8.4", flags=["--require-secure-transport"]))
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")
    cachetail = new_cachetail(mysql=mysql, redis=redis).configure(mapping("users", "user:{id}"))
    ours = {"ca_file": mysql.data / "ca.pem"}
    for tls, remedy in [
        (False, "set mysql.tls"),
        (ours, "verify_name = false"),
        ({"ca_file": Authority(tmp_path).ca_file, "verify_name": False}, "must hold the authority"),
    ]:
        # Only a password that the server has cached gets as far as the refusal of plain text.
        mysql.connect(user=USER, password=PASSWORD).close()
        assert remedy in cachetail.configure(mysql={"tls": tls}).run("check", status=1).stdout

    mysql.sql("FLUSH PRIVILEGES")
    cachetail.start(mysql={"tls": ours | {"verify_name": False}})
    redis.plant("user:1", "user:2")
    mysql.sql("INSERT INTO users VALUES (1)")
    cachetail.wait()
    assert redis.keys() == {"user:2"}


def test_no_login_is_tried_on_a_server_without_tls(own, redis, new_cachetail, tmp_path):
    mysql = own(MySQL("mariadb", flags=["--skip-ssl"]))
    tls = {"ca_file": Authority(tmp_path).ca_file, "verify_name": False}
    cachetail = new_cachetail(mysql=mysql.settings(tls=tls, password="wrong"), redis=redis)

    output = cachetail.configure(mapping("users", "user:{id}")).run("check", status=1).stdout

    assert "SSL is required" in output
    assert mysql.sql("SHOW GLOBAL STATUS LIKE 'Access_denied_errors'")[0][1] == "0"
