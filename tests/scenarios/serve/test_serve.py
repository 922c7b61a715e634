"""`cachetail serve` as its clients see it: the protocol, the limits, and who may read what."""

import json
import random
import signal
import socket
import stat
import subprocess
import urllib.request

import pytest
import redis as redis_py

from stack import HOST, Authority, Cluster, Port, Redis, Serve, clients, mapping, until
from stack.cachetail import PLAIN_BINARY
from support.serve import create_users, loads_held, make_local, name_of, read_to_end, users

NAMES = mapping("users", "name:{id}", "name", fields=["name"], format="text")
CARDS = mapping("users", "card:{id}", "card", fields=["id", "name"], format="hash")
STOCK_READS = ["name1", 1, ["name2", None], {"id": "1", "name": "name1"}, True]


@pytest.fixture
def serve(mysql, cachetail, own):
    create_users(mysql, 300)
    cachetail.configure(users(), NAMES, CARDS, mapping("users", "token:{id}", "token"))
    return own(Serve(cachetail))


def test_stock_clients_work_unchanged(serve):
    for protocol in 2, 3:
        client = serve.connect(protocol=protocol, client_name="shop")
        reads = client.pipeline().get("name:1").exists("name:1", "name:9000").execute()
        reads += [client.mget("name:2", "name:9000"), client.hgetall("card:1")]
        assert [*reads, client.get("name:9000") is None] == STOCK_READS

        command = [clients.go_reader(), f"{serve.host}:{serve.port}", serve.password, str(protocol)]
        assert json.loads(subprocess.check_output(command)) == STOCK_READS

        command = ["redis-cli", f"-{protocol}", "-p", str(serve.port), "--pass", serve.password]
        output = subprocess.check_output([*command, "--no-auth-warning"], input=b"GET name:1\n")
        assert output == b"name1\n"

    script = (clients.SOURCES / "reader.js").read_text()
    assert json.loads(clients.node(script, serve.port, serve.password)) == STOCK_READS


def test_only_keys_with_a_value_are_handed_out_and_nothing_is_written(mysql, redis, serve):
    strays = ["session:1", "token:1", "user:1:session", "user:01", "user:1 OR 1=1", "user:1'; --"]
    strays += ["user:" + "9" * 30, "user:", "", "cachetail:{user:1}", "user:1\r\nPING"]
    redis.plant(*strays, value="secret")

    assert serve.client.mget(strays) == [None] * len(strays)
    assert serve.client.exists(*strays) == 0
    assert serve.counts("user")["loads"] == 0
    assert serve.client.info()["stray_keys"] == 2 * len(strays)
    for command in "SET user:1 x", "DEL session:1", "KEYS *", "FLUSHALL", "EVAL x 0":
        with pytest.raises(redis_py.ResponseError, match="only reads"):
            serve.client.execute_command(*command.split())
    assert set(redis.client.mget(strays)) == {"secret"}


def test_text_in_a_key_is_only_ever_data(mysql, cachetail, own):
    create_users(mysql)
    names = ["x' OR '1'='1", 'a"; DROP TABLE users; --', "back\\slash", "a}b", "{tag}", "é\r\n"]
    for number, name in enumerate(names, 10):
        mysql.sql("INSERT INTO users VALUES (%s, %s)", args=(number, name))
    cachetail.configure(mapping("users", "id:{name}", fields=["id"], format="text"))
    client = own(Serve(cachetail)).client

    for _ in range(3):
        assert client.mget([f"id:{name}" for name in names]) == [str(n) for n in range(10, 16)]
        assert client.mget("id:' OR ''='", "id:NAME1", "id:name1 ", "id:%") == [None] * 4


def test_types_are_as_in_redis(redis, serve):
    redis.client.rpush("name:7", "a list")
    for command in ("GET", "card:1"), ("HGETALL", "name:1"), ("GET", "name:7"):
        with pytest.raises(redis_py.ResponseError, match="WRONGTYPE"):
            serve.client.execute_command(*command)
    assert serve.client.mget("card:1", "name:1") == [None, "name1"]
    assert serve.client.hgetall("card:9000") == {}
    assert serve.client.exists("card:1", "card:1", "card:9000") == 2


def test_a_pipeline_is_answered_in_order_wherever_it_is_cut(redis, serve):
    chance = random.Random(7)
    requests, replies = b"", b""
    for _ in range(5000):
        number = chance.randrange(1, 400)
        value = b"$%d\r\nname%d\r\n" % (4 + len(str(number)), number)
        value = value if number <= 300 else b"$-1\r\n"
        key = b"$%d\r\nname:%d\r\n" % (5 + len(str(number)), number)
        request, reply = chance.choice(
            [
                (b"*2\r\n$3\r\nGET\r\n" + key, value),
                (b"*2\r\n$3\r\nget\r\n" + key, value),
                (b"*3\r\n$4\r\nMGET\r\n" + key * 2, b"*2\r\n" + value * 2),
                (b"EXISTS name:%d\r\n" % number, b":%d\r\n" % (number <= 300)),
                (b"PING\r\n", b"+PONG\r\n"),
            ]
        )
        requests, replies = requests + request, replies + reply
    link = serve.raw()
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while requests:
        size = chance.choice([1, 7, 3000])
        link.sendall(requests[:size])
        requests = requests[size:]
    link.shutdown(socket.SHUT_WR)

    assert read_to_end(link) == replies


def test_large_replies_wait_for_a_slow_reader(redis, serve):
    text = random.Random(1).randbytes(150_000).hex()
    card = {"id": "1", "name": text[:40_000]}
    redis.client.set("name:1", text)
    redis.client.hset("card:1", mapping=card)
    pipeline = serve.client.pipeline(transaction=False)
    for _ in range(50):
        pipeline.get("name:1").get("name:2").hgetall("card:1").mget("name:1", "name:2", "name:1")
    assert pipeline.execute() == [text, "name2", card, [text, "name2", text]] * 50


def test_a_client_may_leave_while_its_key_loads(mysql, serve):
    with loads_held(mysql) as await_load:
        link = serve.raw()
        link.sendall(b"GET user:1\r\nMGET user:2 user:3\r\n")
        await_load()
        link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
        link.close()
    assert name_of(serve.client.get("user:1")) == "name1"
    until(lambda: serve.client.info()["connected_clients"] == 1)


def test_strangers_get_nothing_and_are_soon_closed(serve):
    def session(requests):
        link = serve.raw(log_in=False)
        link.sendall(requests)
        return read_to_end(link).decode().splitlines()

    lines = session(b"GET name:1\r\nINFO\r\nHELLO 3\r\nMULTI\r\nPING\r\n" * 3)
    assert lines == ["-NOAUTH Authentication required."] * 10
    guesses = (
        b"AUTH open\r\nAUTH open-sesame!\r\nHELLO 3 AUTH default x\r\nAUTH root open-sesame\r\n"
    )
    assert [line.split()[0] for line in session(guesses * 5)] == ["-WRONGPASS"] * 10
    assert session(b"*2\r\n$4\r\nAUTH\r\n$100000\r\n") == [
        "-ERR Protocol error: the request is too long"
    ]
    assert serve.password not in serve.process.log


@pytest.mark.matrix
def test_a_silent_stranger_is_closed(serve):
    assert read_to_end(serve.raw(log_in=False)) == b""


def test_a_request_past_the_limits_is_refused(serve):
    for request, problem in [
        (b"*2\r\n$3\r\nGET\r\n$2000000\r\n", b"the request is too long"),
        (b"*10002\r\n", b"the request has too many arguments"),
        (b"*1\r\n:1\r\n", b"expected a list of strings"),
    ]:
        link = serve.raw()
        link.sendall(b"GET name:1\r\n" + request)
        assert read_to_end(link) == b"$5\r\nname1\r\n-ERR Protocol error: %s\r\n" % problem


def test_strangers_cannot_take_the_places_of_clients(mysql, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(NAMES), alone=True, max_clients=2))
    strangers = [serve.raw(log_in=False) for _ in range(2)]
    members = [serve.raw(), serve.raw()]

    assert [read_to_end(link) for link in strangers] == [b"", b""]
    assert read_to_end(serve.raw(log_in=False)) == b"-ERR max number of clients reached\r\n"
    members[0].sendall(b"GET name:1\r\nQUIT\r\n")
    assert read_to_end(members[0]) == b"$5\r\nname1\r\n+OK\r\n"


def test_tls(mysql, redis, cachetail, own, tmp_path):
    create_users(mysql)
    authority = Authority(tmp_path)
    issued = authority.issue()
    files = {"cert_file": issued.cert_file, "key_file": issued.key_file}
    tls = files | {"ca_file": authority.ca_file}
    serve = own(Serve(cachetail.configure(NAMES), alone=True, max_staleness="never", tls=tls))
    redis.client.set("name:2", "x" * 3_000_000)
    trust = {"ssl": True, "ssl_ca_certs": authority.ca_file}

    client = serve.connect(**trust, ssl_certfile=issued.cert_file, ssl_keyfile=issued.key_file)
    assert client.mget(["name:1"] * 5000 + ["name:2"]) == ["name1"] * 5000 + ["x" * 3_000_000]
    for stranger in serve.connect(), serve.connect(**trust):
        with pytest.raises(redis_py.ConnectionError):
            stranger.get("name:1")


def test_only_a_unix_socket_may_lack_a_password(mysql, cachetail, own):
    create_users(mysql)
    cachetail.configure(NAMES)
    assert "does not say where to listen" in cachetail.run("serve", status=2).stderr
    cachetail.configure(serve={"listen": "127.0.0.1:6380", "password": ""})
    assert "needs a password" in cachetail.run("check", "--offline", status=2).stderr

    path = cachetail.directory / "serve.sock"
    serve = own(Serve(cachetail, alone=True, listen=path, password=None))
    assert "Address already in use" in cachetail.run("serve", status=2).stderr
    serve.process.kill()
    serve.process.start()
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    link = serve.raw(log_in=False, path=path)
    link.sendall(b"GET name:1\r\nQUIT\r\n")
    assert read_to_end(link) == b"$5\r\nname1\r\n+OK\r\n"


def test_a_cluster_is_followed_through_a_migration(mysql, new_cachetail, own):
    create_users(mysql, 200)
    cluster = own(Cluster(3))
    cachetail = new_cachetail(mysql=mysql, redis=cluster)
    cachetail.start(NAMES)
    serve = own(Serve(cachetail))
    keys = [f"name:{n}" for n in range(1, 202)]
    for _ in range(4):
        assert serve.client.mget(keys) == [*(f"name{n}" for n in range(1, 201)), None]
    assert serve.counts("name")["loads"] == 201

    migration = cluster.begin_migration("name:1")
    for step, name in (lambda: migration.move("name:1"), "moving"), (migration.finish, "moved"):
        step()
        mysql.sql(f"UPDATE users SET name = '{name}' WHERE id = 1")
        cachetail.wait()
        assert [serve.client.get("name:1") for _ in range(4)] == [name] * 4


def test_a_reload_takes_new_mappings_and_metrics_are_served(mysql, cachetail, own, request):
    create_users(mysql)
    port = Port()
    request.addfinalizer(port.release)
    address = f"{HOST}:{port.number}"
    serve = own(Serve(cachetail.configure(NAMES), metrics=address))
    assert serve.client.mget("name:1", "user:1") == ["name1", None]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{address}/metrics"
    ) as page:
        assert b'cachetail_serve_loads_total{mapping="name"} 1\n' in page.read()

    cachetail.configure(users())
    serve.process.signal(signal.SIGHUP)
    until(lambda: serve.process.notifications.count("READY=1") == 2)
    assert [*map(name_of, serve.connect().mget("name:1", "user:1"))] == [None, "name1"]


def test_redis_behind_tls_a_password_and_a_database_number(mysql, new_cachetail, own, tmp_path):
    create_users(mysql)
    authority = Authority(tmp_path)
    issued = authority.issue()
    port = Port()
    options = [f"tls-port {port.number}", "tls-auth-clients no"]
    options += [f"tls-cert-file {issued.cert_file}", f"tls-key-file {issued.key_file}"]
    redis = own(Redis(options=options, password="secret"))
    port.release()
    settings = redis.settings(port=port.number, db=3, tls={"ca_file": authority.ca_file})
    cachetail = new_cachetail(mysql=mysql, redis=settings)
    cachetail.start(users())
    serve = own(Serve(cachetail))
    with redis.connect(db=3) as direct:
        direct.set("user:2", "x" * 500_000)
    assert serve.connect(db=3).mget(["user:2"] * 5) == ["x" * 500_000] * 5

    make_local(serve, "user:1")
    mysql.sql("UPDATE users SET name = 'new'")
    cachetail.wait()
    assert name_of(serve.client.get("user:1")) == "new"


def test_a_key_that_several_rows_could_have_is_an_error_and_not_absent(mysql, cachetail, own):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'x', 'y:z')",
    )
    cachetail.configure(mapping("t", ["two:{a}:{b}", "t:{id}", "t:{a|lower}"], fields=["id"]))
    client = own(Serve(cachetail)).client

    for key in "two:x:y:z", "t:1":
        with pytest.raises(redis_py.ResponseError, match="more than one way"):
            client.get(key)
    assert client.mget("t:x", "t:X", "two:x:y") == ['{"id":1}', None, None]


def test_a_load_is_cached_only_if_its_changes_would_reach_the_key(mysql, redis, cachetail, own):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, kind INT, y YEAR, t TIME, v VARCHAR(9))",
        "INSERT INTO t VALUES (1, 1, 2024, '00:00:00', 'old'), (2, 2, NULL, NULL, 'old')",
    )

    def loading(key, column, **more):
        load = f"SELECT v FROM t WHERE {column} = {{{column}}}"
        return mapping("t", key, key.split(":")[0], load=load, format="text", **more)

    cachetail.start(
        loading("id:{id}", "id", when={"kind": [1]}),
        loading("year:{y}", "y"),
        loading("time:{t}", "t"),
        loading("hex:{id|hex}", "id"),
    )
    client = own(Serve(cachetail)).client
    spelled = ["id:1", "year:2024", "time:00:00:00", "hex:31"]
    keys = [*spelled, "id:2", "year:0024", "time:-00:00:00", "hex:3031"]
    client.mget(keys)
    assert redis.keys() == set(spelled)

    mysql.sql("UPDATE t SET v = 'new'")
    cachetail.wait()
    assert "old" not in client.mget(keys)


def test_the_first_mapping_that_owns_a_key_serves_it(mysql, cachetail, own):
    create_users(mysql)
    keys = {"long": "u:1:{id}", "bare": "{id}:u", "short": "u:{name}", "hidden": "u:name{id}"}
    loads = (
        mapping("users", key, name, load=f"SELECT '{name}'", format="text")
        for name, key in keys.items()
    )
    client = own(Serve(cachetail.configure(*loads))).client
    answers = client.mget("u:1:2", "u:1:x", "u:name1", "1:u", "u")
    assert answers == ["long", "short", "short", "bare", None]


def test_a_shard_may_be_wider_than_the_first(mysql, cachetail, own):
    mysql.sql(
        "CREATE TABLE items_1 (id SMALLINT PRIMARY KEY, tag VARCHAR(3), name TEXT)",
        "CREATE TABLE items_2 (id BIGINT PRIMARY KEY, tag VARCHAR(30), name TEXT)",
        "INSERT INTO items_2 VALUES (5000000000, 'a longer tag', 'found')",
    )
    cachetail.configure(mapping("items_*", "item:{id}:{tag}", fields=["name"], format="text"))
    client = own(Serve(cachetail)).connect()
    assert client.mget("item:5000000000:a longer tag", "item:5000000001:a") == ["found", None]


def test_a_widened_column_and_a_new_shard_count_at_once(mysql, cachetail, own):
    mysql.sql("CREATE TABLE t_1 (id TINYINT PRIMARY KEY)", "INSERT INTO t_1 VALUES (1)")
    cachetail.configure(
        mapping("t_*", "t:{@1}:{id}", fields=["id"], format="text", missing_ttl="0s")
    )
    client = own(Serve(cachetail, max_loads=1)).client
    assert client.mget("t:1:1", "t:1:5000", "t:1:five", "t:2:2") == ["1", None, None, None]

    for change, value in ("INT", "5000"), ("VARCHAR(9)", "five"):
        mysql.sql(f"ALTER TABLE t_1 MODIFY id {change}", f"INSERT INTO t_1 VALUES ('{value}')")
        assert client.get(f"t:1:{value}") == value
    mysql.sql("CREATE TABLE t_2 LIKE t_1", "INSERT INTO t_2 VALUES (2)")
    assert client.get("t:2:2") == "2"


def test_large_values_take_little_memory(mysql, redis, new_cachetail, own):
    mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, size INT)")
    mysql.sql(f"INSERT INTO t VALUES {', '.join(f'({n}, 4000000)' for n in range(80))}, (80, 1)")
    load = "SELECT REPEAT('x', size) FROM t WHERE id = {id}"
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY)
    serve = own(Serve(cachetail.configure(mapping("t", "t:{id}", load=load, format="text"))))
    keys = [f"t:{n}" for n in range(80)]

    assert serve.client.exists(*keys) == 80
    link = serve.raw()
    replies = link.makefile("rb")
    # The small values first, so that nothing warns of the large ones.
    for pipeline, size in (["t:80"] * 200, 1), (keys, 4_000_000):
        link.sendall("".join(f"GET {key}\r\n" for key in pipeline).encode())
        reply = b"$%d\r\n%s\r\n" % (size, b"x" * size)
        assert all(replies.read(len(reply)) == reply for _ in pipeline)
    assert serve.process.peak_memory() < 160e6


def test_clients_share_one_pool_for_large_replies(redis, serve):
    redis.client.set("name:1", "x" * 4_000_000)
    hoarder = serve.raw()
    hoarder.sendall(b"MGET" + b" name:1" * 60 + b"\r\n")
    assert hoarder.recv(5) == b"*60\r\n"

    with pytest.raises(redis_py.ResponseError, match="too large"):
        serve.client.mget(["name:1"] * 20)
    pipeline = serve.client.pipeline(transaction=False)
    for _ in range(300):
        pipeline.get("name:2")
    assert len(pipeline.get("name:1").get("name:1").get("name:1").execute()[-1]) == 4_000_000
    hoarder.close()
    until(lambda: serve.client.info()["connected_clients"] == 1)
    assert len(serve.client.mget(["name:1"] * 20)) == 20
