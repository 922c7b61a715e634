"""`check` finds every problem at once, says how to fix it, and changes nothing."""

import pytest

from stack import Cluster, MySQL, mapping
from support import on_kafka, on_servers

USERS = (
    "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(50) UNIQUE, team INT)",
    "INSERT INTO users VALUES (1, 'Ann@x', 7), (2, 'bob@x', 7), (3, NULL, 8)",
)
BY_ID = mapping("users", "user:{id}")


def found(report, code, level=None):
    """A line for each finding of that kind: subject, message and fix."""
    return [
        f"{finding['subject']}: {finding['message']}; {finding['fix']}"
        for finding in report["findings"]
        if finding["code"] == code and level in (None, finding["level"])
    ]


def says(report, code, *texts, level=None):
    return any(all(text in line for text in texts) for line in found(report, code, level))


@on_servers("mysql-8.4", "mariadb")
def test_a_sound_setup_passes_and_nothing_is_written(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("user:2", "user:9", "user:2:session")
    before = mysql.position(), redis.client.info()["rdb_changes_since_last_save"]

    output = cachetail.configure(BY_ID).run("check").stdout

    assert "user:2; 1 of 3 sampled keys exist in Redis" in output
    assert "1 of 2 scanned keys that fit user:{id} have no row" in output
    assert "spare = " not in output, "it would leave user:9 stale after an INSERT"
    assert ("GTIDs are off" in output) != mysql.gtids
    assert (mysql.position(), redis.client.info()["rdb_changes_since_last_save"]) == before
    assert not cachetail.state_dir.exists()


def test_exit_statuses_without_servers(redis, new_cachetail):
    redis.stop()
    dead = {"host": redis.host, "port": redis.port}
    cachetail = new_cachetail(mysql=dead, redis=dead).configure(mapping("users", "{id}:u:{*}"))

    assert says(cachetail.json("check", "--offline"), "wildcard", level="warning")
    report = cachetail.json("check", status=1)
    assert found(report, "login", "error") and found(report, "redis", "error")

    cachetail.configure(mapping("users", "{id}"), settle="5")
    assert len(found(cachetail.json("check", status=2), "file", "error")) == 2
    assert "cachetail.conf:" in cachetail.run("check", status=2).stderr


@on_servers("mysql-5.7", "mysql-8.4", "mariadb")
def test_all_problems_come_at_once(mysql, cachetail):
    mysql.sql(*USERS, "DROP USER IF EXISTS weak", "CREATE USER weak IDENTIFIED BY 'hush-hush'")
    mysql.sql("GRANT SELECT ON app.* TO weak")
    mysql.set_globals(binlog_format="STATEMENT")
    cachetail.configure(
        mapping("users", "user:{emial}"),
        mapping("usres", "u:{id}"),
        mapping("users", "team:{x}", "lookup", keys_from="SELECT x FROM app.no WHERE a = {id}"),
        mysql={"user": "weak", "password": "hush-hush"},
        state_dir="/dev/null/state",
    )

    report = cachetail.json("check", status=2)

    for grant in ("PROCESS", "REPLICATION SLAVE", "REPLICATION CLIENT"):
        assert says(report, "grant", f"GRANT {grant} ON *.* TO 'weak'@'%';")
    assert says(report, "binlog", "SET GLOBAL binlog_format = 'ROW'")
    assert says(report, "column", 'did you mean "email"?')
    assert says(report, "column", "keys_from fails")
    assert says(report, "table", 'did you mean "app.users"?')
    assert found(report, "journal", "error")
    assert "hush-hush" not in str(report)


@on_servers("mysql-8.4", "mariadb")
def test_what_costs_a_sweep_is_named(mysql, cachetail):
    mysql.sql(
        *USERS,
        "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT,"
        " FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
        "CREATE TABLE lines_ (id INT PRIMARY KEY, order_id INT,"
        " FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)",
        "CREATE TABLE towns (name VARCHAR(9) CHARSET gbk PRIMARY KEY)",
        "CREATE TABLE streets (id INT PRIMARY KEY, town VARCHAR(9) CHARSET gbk,"
        " FOREIGN KEY (town) REFERENCES towns (name) ON DELETE CASCADE)",
        "CREATE TABLE notes (id INT PRIMARY KEY, tag INT) ENGINE = MyISAM",
        "CREATE TABLE hot (id INT PRIMARY KEY) ENGINE = MEMORY",
        "CREATE TABLE places (id INT PRIMARY KEY, spot POINT)",
    )
    mysql.set_globals(binlog_row_image="MINIMAL", binlog_expire_logs_seconds=3600)
    cachetail.configure(
        mapping("orders", "user:{user_id}:orders", "list"),
        mapping("lines_", "order:{order_id}:lines", "lines"),
        mapping("streets", "street:{id}"),
        mapping("notes", "note:{tag}"),
        mapping("hot", "hot:{id}"),
        mapping("places", "at:{spot}"),
    )

    report = cachetail.json("check")

    assert says(report, "cascade", '"list"', "from app.users", "exact keys", level="ok")
    assert says(report, "cascade", '"lines"', "from app.orders", "exact keys", level="ok")
    assert says(report, "cascade", '"lines"', "from app.users", "snapshot", level="ok")
    assert says(report, "cascade", "from app.towns", "sweep", level="warning")
    assert says(report, "row-image", "app.notes.tag")
    assert not says(report, "row-image", "app.orders.user_id")
    assert not says(report, "row-image", '"hot"')
    assert says(report, "memory", "ALTER TABLE `app`.`hot` ENGINE = InnoDB")
    assert says(report, "unspellable", "spot")
    assert says(report, "retention", "only 1h")


@on_servers("mysql-8.4", "mariadb")
def test_a_generated_column_is_advised_only_where_it_is_logged(mysql, cachetail):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, spot POINT, twice INT AS (id * 2) STORED)")
    omits = mysql.is_mariadb and not mysql.value("SELECT VERSION()").startswith("10.")

    report = cachetail.configure(mapping("t", "k:{spot}:{twice}")).json("check")

    assert says(report, "unspellable", "a trigger" if mysql.is_mariadb else "stored generated")
    assert says(report, "row-image", "generated column app.t.twice") == omits


def test_keys_that_could_be_missed_or_taken(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("user:ann@x", "user:bob@x", "user:\x1b[2J", "user:kept")
    cachetail.configure(
        mapping("users", "user:{email}", "raw", spare=["user:kept"]),
        mapping("users", "sum:{email|md5}", "digest"),
        mapping("users", "mail:{email|lower}", "folded"),
        mapping("users", "mail:{id}:count", "count"),
        mapping("users", "{email|lower}:{team}", "loose"),
    )

    report = cachetail.json("check")

    assert len(found(report, "case")) == 1 and says(report, "case", '"digest"', "{email|lower}")
    assert not found(report, "misspelt-keys")
    assert says(report, "stray-keys", "1 of 3", r"user:\x1b[2J")
    assert says(report, "overlap", '"folded"', '"count"', 'spare = ["mail:*:count"]')
    assert len(found(report, "loose")) == 1 and says(report, "loose", '"loose"')
    assert says(report, "nothing-cached", "mail:ann@x")
    report = cachetail.configure(index_megabytes=0).json("check")
    assert says(report, "misspelt-keys", "user:ann@x") and says(report, "case", '"raw"')


def test_samples_reach_both_ends_and_the_right_node(mysql, own, new_cachetail):
    cluster = own(Cluster(3, 0))
    mysql.sql(*USERS, "CREATE TABLE big (id INT PRIMARY KEY, kind INT)")
    mysql.sql("INSERT INTO big VALUES " + ",".join(f"({n}, {n % 300})" for n in range(1, 1001)))
    cluster.plant("big:1", "big:500", "big:999", "big:1000", "round:600", "member:2")
    cluster.connect().hset("team:7", "1", "cached")
    cachetail = new_cachetail(mysql=mysql, redis=cluster).configure(
        mapping("big", "big:{id}"),
        mapping("big", "round:{id}", "when", when={"kind": [0]}),
        mapping("users", "team:{team}", "field", field="{id}"),
        mapping(
            "big", "member:{m}", "join", keys_from="SELECT id m FROM app.users WHERE team = {kind}"
        ),
    )

    counts = {
        key["mapping"]: (key["cached"], key["sampled"]) for key in cachetail.json("check")["keys"]
    }

    assert counts == {"big": (3, 100), "when": (1, 3), "field": (1, 3), "join": (1, 3)}


@pytest.mark.parametrize("redis", ["redis-6.2", "redis"], indirect=True)
def test_the_acl_is_tried_without_touching_a_key(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("user:1", "team:7")
    acl = "ACL SETUSER ct on >pw ~user:* +@all -scan -config"
    redis.client.execute_command(*acl.split())
    cachetail.configure(
        BY_ID, mapping("users", "team:{team}", "team"), redis={"user": "ct", "password": "pw"}
    )

    fixes = [f["fix"] for f in cachetail.json("check", status=2)["findings"] if f["code"] == "acl"]

    assert sorted(fix.removeprefix("ACL SETUSER ct ") for fix in fixes) == [
        "+scan",
        "~cachetail*",
        "~team:* +unlink",
    ]
    for fix in fixes:
        redis.client.execute_command(*fix.split())
    cachetail.run("check")
    assert redis.keys() == {"user:1", "team:7"}


@pytest.mark.parametrize("redis", ["redis", "redis-6.2"], indirect=True)
def test_the_acl_must_allow_what_writes_values(mysql, redis, cachetail):
    mysql.sql(*USERS)
    cachetail.configure(BY_ID | {"fields": ["id"], "format": "hash"}).run("check")
    assert redis.client.dbsize() == 0
    redis.client.execute_command("ACL", "SETUSER", "default", "-evalsha", "-hset")

    fixes = [f["fix"] for f in cachetail.json("check", status=2)["findings"] if f["code"] == "acl"]

    assert fixes == ["ACL SETUSER default +evalsha", "ACL SETUSER default +hset"]


def test_no_spare_is_offered_that_takes_in_the_keys_of_rows(mysql, cachetail):
    mysql.sql(*USERS)
    cachetail.configure(mapping("users", "user:{email}"), mapping("users", "user:a{id}", "a"))

    (overlap,) = found(cachetail.json("check"), "overlap")

    assert "another prefix" in overlap and "spare" not in overlap


@pytest.mark.parametrize(
    ("key", "member", "prefix"),
    [
        ("conj:users:id={id}", "q:0cc175b9", ""),
        ("app_cache_tag:user.{id}:entries", "86f7e437:profile", "app_cache_"),
        ("apptag:user.{id}:{*}", "86f7e437:profile", "app"),
        ("zc:ti:USER_{id}", "BLOCK_7", "zc:k:"),
    ],
)
def test_a_set_that_names_keys_needs_members(mysql, redis, cachetail, key, member, prefix):
    mysql.sql(*USERS)
    name = key.replace("{id}", "2").replace("{*}", "entries")
    redis.client.zadd(name, {member: -1}) if "tag" in key else redis.client.sadd(name, member)
    redis.plant(prefix + member)

    report = cachetail.configure(mapping("users", key)).json("check", status=2)

    (finding,) = (finding for finding in report["findings"] if finding["code"] == "tag-set")
    assert name in finding["message"] and member not in str(report)
    text = cachetail.config_file.read_text()
    line = finding["fix"].removeprefix("add ")
    cachetail.config_file.write_text(text.replace("key = ", f"{line} key = "))
    assert says(cachetail.json("check"), "members", "1 of 1", "1 of those", level="ok")


def test_a_cached_set_of_ids_may_be_deleted(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("user:2")
    redis.client.sadd("user:1:friends", "2", "3")

    cachetail.configure(BY_ID, mapping("users", "user:{id}:friends", "friends")).run("check")


def test_what_would_keep_members_from_working(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("app:page:1", "text:1")
    redis.client.sadd("app:tag:1", "page:1")
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    sets = mapping("users", "app:tag:{id}", "sets", members="{*}")
    cachetail.configure(
        sets,
        mapping("users", "text:{id}", "texts", members="{*}"),
        mapping("users", "app:{email}", "broad"),
    )

    report = cachetail.json("check", status=2)

    assert says(report, "member-prefix", '"sets"', 'member_prefix = "app:";')
    assert says(report, "not-a-set", '"texts"', "text:1")
    assert says(report, "overlap", '"broad"', '"sets"', level="error")
    assert says(report, "evicted-sets", '"sets"', "allkeys-lru")
    assert not says(report, "evicted-sets", '"broad"')

    redis.client.config_set("maxmemory-policy", "volatile-lru")
    rules = "ACL SETUSER ct on >pw +@all -zscan ~cachetail* ~app:tag:*"
    redis.client.execute_command(*rules.split())
    cachetail.configure(sets | {"member_prefix": "app:"}, redis={"user": "ct", "password": "pw"})
    report = cachetail.json("check", status=2)
    assert says(report, "acl", "+zscan") and says(report, "acl", "~app:* +unlink")
    assert not found(report, "evicted-sets")


def test_a_fault_of_many_shards_is_reported_once(mysql, cachetail):
    mysql.sql(*(f"CREATE TABLE t_{n} (id INT PRIMARY KEY) ENGINE = MEMORY" for n in range(40)))
    cachetail.configure(mapping("t_*", "t:{id}"), mapping("t_*", "u:{idd}", "typo"))

    report = cachetail.json("check", status=2)

    assert says(report, "tables", "matches 40 tables")
    repeats = [f["repeats"] for f in report["findings"] if f["code"] in ("memory", "column")]
    assert repeats == [31, 31]


@pytest.mark.parametrize(
    "version", ["mariadb", pytest.param("mysql-8.4", marks=pytest.mark.matrix)]
)
def test_replicas_and_filters(version, own, redis, new_cachetail):
    source = own(MySQL(version, flags=["--binlog-ignore-db=hidden"]))
    source.sql(*USERS, "CREATE DATABASE hidden", "CREATE TABLE hidden.t (id INT PRIMARY KEY)")
    source.sql("USE hidden", "CREATE TABLE u (id INT PRIMARY KEY)", "DROP TABLE t", "USE app")
    replica = own(source.replica(flags=["--replicate-ignore-table=hidden.t"]))
    replica.catch_up(source)
    cachetail = new_cachetail(mysql=source, redis=redis)

    report = cachetail.configure(mapping("hidden.u", "u:{id}")).json("check", status=2)
    assert says(report, "binlog-filter", "binlog_ignore_db keeps the database hidden out")
    assert found(report, "unlisted-replica")

    cachetail.configure(BY_ID, mysql={"replicas": [f"{replica.host}:{replica.port}"]})
    report = cachetail.json("check")
    assert found(report, "replica", "ok") and not found(report, "unlisted-replica")


def test_stand_ins_for_a_managed_service(mysql, own, redis, new_cachetail):
    """RDS's table of settings, and a reader that applies no binlog, as Aurora's."""
    source = own(MySQL(mysql.version))
    source.sql(*USERS, "CREATE TABLE mysql.rds_configuration (name TEXT, value TEXT)")
    source.sql("INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)")
    cachetail = new_cachetail(mysql=source, redis=redis)
    cachetail.configure(BY_ID, mysql={"replicas": [f"{mysql.host}:{mysql.port}"]})

    report = cachetail.json("check")

    assert says(report, "retention", "CALL mysql.rds_set_configuration")
    assert says(report, "blind-replica", "assumed to be 5s behind") != mysql.is_mariadb


@pytest.mark.matrix
@on_servers("mysql-9.6")
def test_a_server_that_logs_cascades_needs_no_sweep(mysql, cachetail):
    mysql.sql(
        *USERS,
        "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT,"
        " FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
    )
    report = cachetail.configure(mapping("orders", "order:{id}")).json("check")
    assert says(report, "cascade", "this server logs those rows", level="ok")


@pytest.mark.matrix
@on_kafka
def test_kafka_is_probed(mysql, cachetail, journal):
    mysql.sql(*USERS)
    assert says(cachetail.configure(BY_ID).json("check"), "journal", "Kafka", level="ok")


def test_a_key_that_another_mapping_spares_is_no_stray(mysql, redis, cachetail):
    mysql.sql(*USERS)
    redis.plant("user:1", "user:98", "user:99")
    cachetail.configure(BY_ID, mapping("users", "team:{team}", "team", spare=["user:99"]))

    report = cachetail.json("check")

    assert says(report, "stray-keys", "1 of 2", "user:98")
