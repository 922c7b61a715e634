"""src/redis against real servers, through tests/drivers/redis.c."""

import random
import subprocess
from base64 import b64encode

import pytest

from stack import Authority, Cluster, Redis, Sentinels, libconfig, mapping, until
from stack.cachetail import assert_no_sanitizer_report
from stack.twemproxy import Twemproxy

HASHES = (
    "fnv1a_64 fnv1_64 fnv1a_32 fnv1_32 md5 crc16 crc32 crc32a one_at_a_time murmur hsieh jenkins"
)
VERSIONS = ["redis-6.2", "redis", "redis-8", "valkey"]


class Client:
    def __init__(self, program, directory):
        self._program = program
        self._config = directory / "cachetail.conf"

    def _run(self, redis, *words, text="", status=0):
        mysql = {"host": "127.0.0.1", "user": "unused"}
        settings = {"mysql": mysql, "redis": redis, "mappings": [mapping("t", "k:{id}")]}
        self._config.write_text(libconfig.dumps(settings))
        command = [self._program, self._config, *words]
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
        assert_no_sanitizer_report(done.stderr)
        assert done.returncode == status, done.stderr
        return done

    def invalidate(self, redis, *items):
        """Each item is a key, or a key and a field. Returns what is not done, with the reason."""

        def line(item):
            words = item if isinstance(item, tuple) else [item]
            return " ".join(b64encode(word.encode()).decode() for word in words) + "\n"

        done = self._run(redis, text="".join(map(line, items)))
        self.log = done.stderr
        outcomes = zip(items, done.stdout.splitlines(), strict=True)
        return {item: outcome for item, outcome in outcomes if outcome != "done "}

    def nodes(self, redis):
        return [line.split("\t") for line in self._run(redis, "nodes").stdout.splitlines()]

    def refusal(self, redis):
        return self._run(redis, status=1).stderr


@pytest.fixture
def client(driver, tmp_path):
    return Client(driver("redis"), tmp_path)


def allow(redis, *rules):
    redis.client.execute_command("ACL SETUSER", "app", "reset", "on", ">secret", *rules)
    return redis.settings(user="app", password="secret")


@pytest.mark.parametrize("redis", VERSIONS, indirect=True)
def test_keys_go_with_their_guards_and_fields_go_alone(redis, client):
    keys = [f"k:{n}" for n in range(20000)] + ["", "a}b", "x{tag}y", "sp ace\r\n\0%s"]
    redis.plant(*keys, "cachetail:{k:7}", "cachetail:x{tag}y", "cachetail:{other}", "other", "text")
    redis.client.hset("hash", mapping={"1": "x", "2": "x", "": "x"})

    fields = [("hash", "1"), ("text", "1"), ("hash", ""), ("absent", "1")]
    assert client.invalidate(redis.settings(), *keys, *fields) == {}

    assert set(redis.client.keys()) == {"cachetail:{other}", "other", "text", "hash"}
    assert redis.client.hkeys("hash") == ["2"]
    assert redis.client.info("commandstats")["cmdstat_unlink"]["calls"] < 100


@pytest.mark.parametrize("redis", VERSIONS, indirect=True)
def test_an_acl_refuses_only_the_keys_that_it_denies(redis, client):
    keys = [f"k:{n}" for n in range(600)]
    redis.plant(*keys, "denied", "cachetail:{k:1}")
    settings = allow(redis, "+unlink", "~k:*", "~cachetail*")

    failed = client.invalidate(settings, *keys[:300], "denied", *keys[300:])

    assert list(failed) == ["denied"]
    assert failed["denied"].startswith("refused NOPERM")
    assert redis.client.keys() == ["denied"]


def test_a_key_goes_even_if_its_guard_is_denied(redis, client):
    redis.plant("k:1", "k:2")
    assert client.invalidate(allow(redis, "+unlink", "~k:*"), "k:1", "k:2") == {}
    assert redis.keys() == set()
    assert "allow UNLINK on ~cachetail*" in client.log


def test_a_passing_refusal_is_to_be_retried(redis, client):
    redis.client.config_set("min-replicas-to-write", 1)
    assert client.invalidate(redis.settings(), "k:1")["k:1"].startswith("retry NOREPLICAS")


def test_password_database_and_unix_socket(own, client, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "redis"
    redis = own(Redis(password="hunter2", options=[f"unixsocket {path}"]))
    redis.plant("k:1")
    with redis.connect(db=3) as third:
        third.set("k:1", "cached")
        assert client.invalidate({"host": path, "password": "hunter2", "db": 3}, "k:1") == {}
        assert third.keys() == []
    assert redis.keys() == {"k:1"}

    assert "set redis.password" in client.refusal(redis.settings(password=None))
    wrong = client.refusal(redis.settings(password="hunter3"))
    assert "WRONGPASS" in wrong
    assert "hunter" not in wrong


def test_a_writable_replica_is_refused_even_if_role_is_denied(redis, own, client):
    replica = own(redis.replica(options=["replica-read-only no"]))
    replica.await_sync()
    assert "it is a replica" in client.refusal(replica.settings())
    assert "it is a replica" in client.refusal(allow(replica, "+unlink", "~*"))


def test_a_hung_server_times_out(redis, client):
    redis.pause()
    assert f"{redis.address}: no answer in 200ms" in client.refusal(redis.settings(timeout="200ms"))


def test_tls_verifies_the_server_and_presents_a_certificate(own, client, tmp_path):
    authority, stranger = Authority(tmp_path), Authority(tmp_path)
    ours = authority.issue("client")

    def serve(alt_names):
        server, certificate = Redis(), authority.issue(alt_names=alt_names)
        port = server.claim_port()
        server.add_options(f"tls-port {port}", f"tls-ca-cert-file {authority.ca_file}")
        server.add_options(f"tls-cert-file {certificate.cert_file}")
        server.add_options(f"tls-key-file {certificate.key_file}")
        return own(server), port

    def via(host, port, **changes):
        tls = {"ca_file": authority.ca_file, "cert_file": ours.cert_file, "key_file": ours.key_file}
        return {"host": host, "port": port, "tls": tls | changes}

    named, named_port = serve("DNS:localhost")
    numbered, numbered_port = serve(f"IP:{Redis.host}")
    keys = [f"k:{n}" for n in range(20000)]
    for server, host, port in (
        (named, "localhost", named_port),
        (numbered, Redis.host, numbered_port),
    ):
        server.plant(*keys)
        assert client.invalidate(via(host, port), *keys) == {}
        assert server.keys() == set()

    assert "IP address mismatch" in client.refusal(via(Redis.host, named_port))
    assert "hostname mismatch" in client.refusal(via("localhost", numbered_port)).lower()
    assert "is refused" in client.refusal(via("localhost", named_port, ca_file=stranger.ca_file))
    assert "TLS" in client.refusal(via("localhost", named_port, cert_file=None, key_file=None))


def test_the_ring_places_keys_as_twemproxy_does(own, client):
    nodes = [own(Redis()) for _ in range(3)]
    chance = random.Random(1)
    for index, name in enumerate(HASHES.split()):
        aliases = [" alpha", " beta", " gamma"] if index % 2 else [""] * 3
        servers = [
            f"{node.address}:{chance.randint(1, 9)}{alias}"
            for node, alias in zip(nodes, aliases, strict=True)
        ]
        keys = {
            "".join(chance.choices("abc:019{}$é語", k=chance.randint(1, 40))) for _ in range(1000)
        }
        with Twemproxy(servers, name, [None, "{}", "$$"][index % 3]) as proxy:
            proxy.plant(*keys)
        # Its crc32 has 15 bits, and so sends every key to one server.
        assert name == "crc32" or all(node.keys() for node in nodes)

        assert client.invalidate(proxy.settings(), *keys) == {}
        assert not any(node.keys() for node in nodes), name


@pytest.mark.parametrize("version", ["redis-6.2", "redis-8", "valkey"])
def test_a_cluster_loses_no_delete_while_a_slot_migrates(own, client, version):
    cluster = own(Cluster(2, version=version))
    split = [f"{{moving}}:{n}" for n in range(100)]
    keys = [*split, *(f"k:{n}" for n in range(5000)), "a}b"]
    cluster.plant(*keys, *(f"cachetail:{key}" for key in split), "cachetail:{k:1}", "{moving}:kept")
    migration = cluster.begin_migration("{moving}")
    migration.move(*split[::2], *(f"cachetail:{key}" for key in split[::3]))

    assert client.invalidate(cluster.settings(), *keys, "{moving}:absent") == {}

    assert [key for node in cluster.nodes for key in node.client.keys("*")] == ["{moving}:kept"]


def test_labels_and_own_keys_outlast_a_cluster_failover(own, client):
    cluster = own(Cluster(2, 1))
    before = client.nodes(cluster.settings())
    heir = cluster.nodes[2]
    heir.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
    until(lambda: not cluster.nodes[0].is_master)
    after = client.nodes(cluster.settings())

    assert [(label, key) for label, _, key, _ in after] == [(n[0], n[2]) for n in before]
    assert {address for _, address, _, _ in after} == {heir.address, cluster.nodes[1].address}
    for _, address, key, run_id in after:
        node = next(node for node in cluster.nodes if node.address == address)
        assert node.client.set(key, "accepted")
        assert node.client.info()["run_id"] == run_id
    assert "list it in redis.cluster" in client.refusal(heir.settings())


def test_sentinels_name_the_new_master_while_one_of_them_hangs(own, client):
    group = own(Sentinels(sentinels=2))
    group.sentinels[1].pause()
    heir = group.fail_over()
    settings = group.settings(timeout="50s")
    settings["sentinels"].reverse()

    assert [node[:2] for node in client.nodes(settings)] == [["main", heir.address]]
    assert "knows no master named" in client.refusal(
        group.settings(master="other", sentinels=[group.sentinels[0].address])
    )
