"""`cachetail serve` through reloads that cannot work, a want of descriptors, and resharding."""

import contextlib
import itertools
import resource
import shutil
import signal
import socket

import pytest
from redis.crc import key_slot

from stack import Authority, Cluster, Serve, until
from support.monitoring import Metrics, reload, status_line
from support.serve import add_users, create_users, make_local, name_of, users

# The first slot in the order by which shards are named, so moving it changes their labels.
NAMING_SLOT = 10125
MOVER = next(n for n in itertools.count(1000) if key_slot(b"user:%d" % n) == NAMING_SLOT)


def assert_not_reloaded(serve, metrics, why):
    assert "not reloaded" in reload(serve.process)
    assert why in status_line(serve.process)
    assert metrics["last_reload_successful"] == 0


def test_a_reload_to_a_taken_port_keeps_the_old_server(mysql, cachetail, own):
    create_users(mysql)
    metrics = own(Metrics())
    serve = own(Serve(cachetail.configure(users()), metrics=metrics.address))
    session = serve.client.client_id()

    with socket.create_server((serve.host, 0)) as taken:
        cachetail.configure(serve={"listen": f"{serve.host}:{taken.getsockname()[1]}"})
        assert_not_reloaded(serve, metrics, "Address already in use")

    assert serve.client.client_id() == session
    assert serve.process.log.count("listening on") == 1

    path = cachetail.directory / "serve.sock"
    cachetail.configure(serve={"listen": path})
    assert "not reloaded" not in reload(serve.process)
    serve.raw(path=path)


def test_a_reload_to_two_addresses_that_clash_keeps_the_old_server(mysql, cachetail, own):
    create_users(mysql)
    metrics = own(Metrics())
    serve = own(Serve(cachetail.configure(users()), metrics=metrics.address))
    session = serve.client.client_id()

    path = cachetail.directory / "serve.sock"
    cachetail.configure(serve={"listen": [str(path), f"{path.parent}/./{path.name}"]})
    assert_not_reloaded(serve, metrics, "Address already in use")

    assert serve.process.log.count("listening on") == 1
    assert serve.client.client_id() == session
    assert not path.exists()


def test_a_reload_with_a_key_that_fits_no_certificate_keeps_the_old_server(
    mysql, cachetail, own, tmp_path
):
    create_users(mysql)
    authority, metrics = Authority(tmp_path), own(Metrics())
    issued = authority.issue()
    tls = {"cert_file": issued.cert_file, "key_file": issued.key_file}
    serve = own(Serve(cachetail.configure(users()), alone=True, tls=tls, metrics=metrics.address))

    shutil.copy(authority.issue().cert_file, issued.cert_file)
    assert_not_reloaded(serve, metrics, "key values mismatch")

    client = serve.connect(ssl=True, ssl_ca_certs=authority.ca_file)
    assert name_of(client.get("user:1")) == "name1"


def test_a_reload_that_fails_only_when_it_starts_goes_back(mysql, cachetail, own):
    """The port cannot be tried while the old server holds it."""
    create_users(mysql)
    metrics = own(Metrics())
    serve = own(Serve(cachetail.configure(users()), metrics=metrics.address))

    with socket.create_server(("127.0.0.2", serve.port)):
        cachetail.configure(serve={"listen": f"127.0.0.2:{serve.port}"})
        assert_not_reloaded(serve, metrics, "Address already in use")

    assert name_of(serve.connect().get("user:1")) == "name1"


@contextlib.contextmanager
def no_descriptors(process):
    before = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        yield
    finally:
        if process.running:
            resource.prlimit(process.pid, resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_it_outlasts_a_reconnect_and_a_reload_with_no_descriptors(
    mysql, redis, cachetail, own, host
):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users(), redis={"host": host})))
    make_local(serve, "user:1")

    with no_descriptors(serve.process):
        redis.client.client_kill_filter(_type="normal", skipme=True)
        until(lambda: "Too many open files" in serve.process.log or not serve.process.running)
        assert serve.process.running
        serve.process.signal(signal.SIGHUP)
        cachetail.await_log("not reloaded")

    until(lambda: serve.process.notifications.count("READY=1") == 2)
    make_local(serve, "user:2")


def test_max_clients_is_lowered_to_fit_the_descriptors(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users())))
    resource.prlimit(serve.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    assert "serve.max_clients is lowered from 10000 to" in reload(serve.process)

    serve.client = serve.connect()
    serve.client.ping()
    for _ in range(250):
        serve.raw(log_in=False)
    redis.client.client_kill_filter(_type="normal", skipme=True)

    make_local(serve, "user:1")
    assert "Too many open files" not in serve.process.log


def tracking_clients(cluster):
    clients = [(node.port, each) for node in cluster.nodes for each in node.client.client_list()]
    return {(port, each["id"]) for port, each in clients if "t" in each["flags"]}


def test_a_slot_that_moves_takes_only_its_own_keys_from_the_local_cache(mysql, new_cachetail, own):
    create_users(mysql, 9)
    add_users(mysql, [MOVER])
    cluster = own(Cluster(3))
    serve = own(Serve(new_cachetail(mysql=mysql, redis=cluster).configure(users())))
    stayers = [f"user:{n}" for n in range(1, 10)]
    for key in *stayers, f"user:{MOVER}":
        make_local(serve, key)
    connections = tracking_clients(cluster)
    assert len(connections) == 3

    # Only the heir is told, so the key's old node may drop it without a word to its clients.
    heir = cluster.nodes[2].client
    heir.execute_command(
        "CLUSTER", "SETSLOT", NAMING_SLOT, "NODE", heir.execute_command("CLUSTER", "MYID")
    )
    heir.execute_command("CLUSTER", "BUMPEPOCH")
    heir.set(f"user:{MOVER}", "moved")
    until(lambda: "is now" in serve.process.log)
    until(lambda: serve.client.get(f"user:{MOVER}") == "moved", 10)

    hits = serve.counts("user")["local_hits"]
    serve.client.mget(stayers)
    assert serve.counts("user")["local_hits"] == hits + len(stayers)
    assert tracking_clients(cluster) == connections


def test_loads_keep_no_connection_to_a_shard_that_has_ended(mysql, new_cachetail, own):
    create_users(mysql, 100)
    cluster = own(Cluster(3))
    serve = own(Serve(new_cachetail(mysql=mysql, redis=cluster).configure(users()), max_loads=1))
    serve.run.stop()

    def connections():
        """But for the one that MIGRATE keeps for a while."""
        clients = [client for node in cluster.nodes for client in node.client.client_list()]
        return sum(client["cmd"] != "restore-asking" for client in clients)

    serve.client.mget([f"user:{n}" for n in range(1, 51)])
    before = connections()

    cluster.begin_migration(f"user:{MOVER}").finish()
    until(lambda: "is now" in serve.process.log)
    serve.client.mget([f"user:{n}" for n in range(51, 101)])

    until(lambda: connections() == before, 10, "as many connections as before")
