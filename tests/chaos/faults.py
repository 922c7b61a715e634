"""The faults, and the seeded plan of them. Each one fixes what it broke before it returns."""

import contextlib
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import pymysql
import redis

from stack import Process, Proxy, Redis, Server, until

from . import rows
from .backup import Backup, remove_region
from .world import PATIENCE, SETTLE, World

# Long enough for both passes of a change to be acknowledged, and then lost.
LOSS = 2.5 * SETTLE
FAILOVER = "failover that loses a transaction"


def kill(parts: Sequence[Process], seconds: float) -> None:
    for part in parts:
        part.kill()
    time.sleep(seconds)
    for part in parts:
        part.launch()
    for part in parts:
        part.await_ready()


def stop(part: Process, seconds: float) -> None:
    part.stop()
    time.sleep(seconds)
    part.start()


def pause(part: Process, seconds: float) -> None:
    part.pause()
    time.sleep(seconds)
    part.resume()


def partition(links: Sequence[Proxy], seconds: float, *, lose: bool) -> None:
    """What was sent meanwhile either arrives late, or is lost with its connection."""
    for link in links:
        link.black_hole()
    time.sleep(seconds)
    for link in links:
        if lose:
            link.cut()
        link.heal()


def restore_snapshot(node: Redis, seconds: float) -> None:
    node.client.save()
    time.sleep(LOSS + seconds / 4)
    kill([node], 0)


def flush(node: Redis) -> None:
    """The bystanders stay, in the same script, so that no replica or snapshot lacks them."""
    script = "redis.call('FLUSHALL') for _, key in ipairs(ARGV) do redis.call('SET', key, 'x') end"
    with contextlib.suppress(redis.ReadOnlyError):  # a busy machine can cause a failover
        node.client.eval(script, 0, *node.keys() & rows.BYSTANDERS)


def cut_trackers(node: Redis) -> None:
    node.client.execute_command("CLIENT", "KILL", "TYPE", "pubsub")


@contextlib.contextmanager
def stale_replica(world: World, master: Redis, seconds: float) -> Iterator[Redis]:
    """Yields a replica of `master` that has missed what was acknowledged lately."""

    def find() -> Redis | None:
        for node in world.cluster.nodes:
            port = node.client.info("replication").get("master_port")
            # If the two have just changed places by themselves, they are still the pair.
            if port and master in (node, world.node_at(port)):
                return node
        return None

    replica = until(find, PATIENCE, f"a replica of {master.address}")
    replica.client.config_set("masterauth", "wrong")
    replica.client.client_kill_filter(_type="master")
    time.sleep(LOSS + seconds / 4)
    yield replica
    replica.client.config_set("masterauth", "")


def crash_and_elect(world: World, master: Redis, seconds: float) -> None:
    with stale_replica(world, master, seconds) as replica:
        if replica is not master:
            master.kill()
            until(lambda: replica.is_master, PATIENCE, f"{replica.address} to be elected")
            master.start()


def take_over(world: World, master: Redis, seconds: float) -> None:
    # Redis refuses if the replica has been elected meanwhile, which serves as well.
    with stale_replica(world, master, seconds) as replica, contextlib.suppress(redis.ResponseError):
        replica.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")


def change_spare_profile(world: World) -> None:
    """Leaves a commit waiting on semi-sync, and gives the tail time to put its key in the journal.

    The key never comes if another fault makes its lookup fail, so that is not an error.
    """
    started = time.time()

    def is_in_journal() -> bool:
        found = world.cachetail.json("explain", rows.key(rows.SPARE_PROFILE), status=None)
        return any(
            entry["kind"] == "key"
            and datetime.fromisoformat(entry["time"]).timestamp() > started - 1
            for entry in found["history"] or ()
        )

    with (
        world.source.connect(read_timeout=1) as writer,
        contextlib.suppress(pymysql.OperationalError),
    ):
        writer.query(f"INSERT INTO profiles (id) VALUES ({rows.SPARE_PROFILE})")
        raise AssertionError("the commit did not wait for a replica")
    with contextlib.suppress(TimeoutError):
        until(is_in_journal, 20)


def fail_over(world: World, seconds: float) -> None:
    """The source dies with commits that it has sent to the tail, but not to its successor.

    As under semi-sync, no reader has seen them. If one had, and the tail had not, nothing could
    tell that its key is stale.
    """
    spare = world.new_mysql()
    with world.replica_lock:
        for server in world.source, world.replica:
            server.end_session()  # it may have been restarted
        # No replica acknowledges, so from here on no commit becomes visible.
        world.source.sql("SET GLOBAL rpl_semi_sync_source_enabled = ON")
        world.replica.catch_up(world.source)
        world.replica.sql("STOP REPLICA")
        change_spare_profile(world)
        world.source.kill()
        time.sleep(seconds / 4)
        world.promote_replica(spare)


def switch_over(world: World, seconds: float) -> None:
    """The source's name moves. The old one stays up, read-only, and keeps its connections."""
    spare = world.new_mysql()
    with world.replica_lock:
        for server in world.source, world.replica:
            server.end_session()
        world.source.sql("SET GLOBAL super_read_only = ON")
        world.replica.catch_up(world.source)
        time.sleep(seconds / 4)
        world.promote_replica(spare)


def reload(world: World) -> None:
    """Another fault may have it refused. `wait` then says so, and it is asked for again."""
    for service in world.processes:
        service.signal(signal.SIGHUP)


def drop_mapping(world: World, number: int, seconds: float) -> None:
    """The file is edited and reloaded, and then that is undone."""
    mappings = list(rows.MAPPINGS)
    del mappings[number % len(mappings)]
    for edited, lasting in (mappings, LOSS + seconds), (list(rows.MAPPINGS), 0):
        world.cachetail.configure(*edited)
        world.region.configure(*edited)
        with world.region_lock:
            reload(world)
        time.sleep(lasting)


def restore_journal(world: World, seconds: float) -> None:
    with world.region_lock:
        with world.kafka_lock:
            backup = Backup(world.kafka, world.cachetail.name)
            time.sleep(LOSS + seconds / 4)
            for service in world.processes:
                service.kill()
            backup.restore()
        kill(world.processes, 0)


def renew_region(world: World, seconds: float) -> None:
    with world.kafka_lock:
        world.region_service.kill()
        remove_region(world.kafka, world.cachetail.name)
    kill([world.region_service], LOSS + seconds / 4)


# Takes a number from which to pick its victim, and how many seconds to last.
Action = Callable[[int, float], None]


def server_faults(world: World, pick: Callable[[int], Server]) -> dict[str, Action]:
    return {
        "kill": lambda n, t: kill([pick(n)], t),
        "pause": lambda n, t: pause(pick(n), t),
        "partition": lambda n, t: partition([world.proxies[pick(n)]], t, lose=n % 2 == 0),
    }


def holding(lock: threading.Lock, actions: dict[str, Action]) -> dict[str, Action]:
    def locked(action: Action) -> Action:
        def run(victim: int, seconds: float) -> None:
            with lock:
                action(victim, seconds)

        return run

    return {name: locked(action) for name, action in actions.items()}


def source_faults(world: World) -> dict[str, Action]:
    return server_faults(world, lambda _: world.source) | {
        FAILOVER: lambda _, t: fail_over(world, t),
        "switchover by moving the name": lambda _, t: switch_over(world, t),
    }


def replica_faults(world: World) -> dict[str, Action]:
    actions = server_faults(world, lambda _: world.replica)
    actions["lag"] = lambda n, t: partition([world.replication], t, lose=n % 2 == 0)
    return holding(world.replica_lock, actions)


def kafka_faults(world: World) -> dict[str, Action]:
    return holding(world.kafka_lock, server_faults(world, lambda n: world.kafka.brokers[n % 3]))


def redis_faults(world: World) -> dict[str, Action]:
    def master(number: int) -> Redis:
        masters = list(world.await_redis())
        return masters[number % len(masters)]

    return server_faults(world, master) | {
        "restart from an old snapshot": lambda n, t: restore_snapshot(master(n), t),
        "crash, and elect a stale replica": lambda n, t: crash_and_elect(world, master(n), t),
        "flush": lambda n, _: flush(master(n)),
        "cut of the trackers": lambda n, _: cut_trackers(master(n)),
        "takeover by a stale replica": lambda n, t: take_over(world, master(n), t),
    }


def cachetail_faults(world: World) -> dict[str, Action]:
    services, links = world.services, list(world.proxies.values())
    return {
        "kill one": lambda n, t: kill([services[n % 2]], t),
        "kill both": lambda _, t: kill(services, t),
        "stop one": lambda n, t: stop(services[n % 2], t),
        "pause one": lambda n, t: pause(services[n % 2], t),
        "partition both": lambda n, t: partition(links, t, lose=n % 2 == 0),
        "a mapping leaves the file, and returns": lambda n, t: drop_mapping(world, n, t),
        "the journal is restored from a backup": lambda _, t: restore_journal(world, t),
    }


def region_faults(world: World) -> dict[str, Action]:
    service = world.region_service
    of_process: dict[str, Action] = {
        "kill its process": lambda _, t: kill([service], t),
        "pause its process": lambda _, t: pause(service, t),
        "removed, and added again": lambda _, t: renew_region(world, t),
    }
    of_redis: dict[str, Action] = {
        "restart from an old snapshot": lambda _, t: restore_snapshot(world.region_redis, t),
        "flush": lambda *_: flush(world.region_redis),
    }
    of_server = server_faults(world, lambda _: world.region_redis)
    return holding(world.region_lock, of_process) | of_redis | of_server


@dataclass
class Fault:
    name: str
    action: Action
    delay: float
    victim: int
    seconds: float

    def __str__(self) -> str:
        return f"{self.name} (victim {self.victim}, after {self.delay:.1f} s, {self.seconds:.1f} s)"

    def happen(self) -> None:
        time.sleep(self.delay)
        self.action(self.victim, self.seconds)


def deal(part: str, actions: dict[str, Action], rng: random.Random) -> Iterator[Fault]:
    """Every fault once, in a new order each time. A failover leads, so that short runs have one."""
    while True:
        shuffled = rng.sample(list(actions), len(actions))
        for name in sorted(shuffled, key=lambda name: name != FAILOVER):
            # The long ones outlast time-outs: Kafka's sessions, and cachetail's own.
            seconds = rng.uniform(6.5, 8) if rng.random() < 0.2 else rng.uniform(0.3, 3.5)
            yield Fault(
                f"{part}: {name}", actions[name], rng.uniform(0, 3), rng.randrange(6), seconds
            )


def plan(world: World, count: int, rng: random.Random) -> Iterator[list[list[Fault]]]:
    """Rounds. A round has a list for each part: the lists run at once, each one in order."""
    parts = [
        ("Redis", 2, redis_faults(world)),
        ("cachetail", 2, cachetail_faults(world)),
        ("Kafka", 1, kafka_faults(world)),
        ("source", 1, source_faults(world)),
        ("replica", 1, replica_faults(world)),
        ("second target", 1, region_faults(world)),
    ]
    decks = [(deal(part, actions, rng), share) for part, share, actions in parts]
    while count > 0:
        lanes = []
        for deck, share in decks:
            lanes.append([next(deck) for _ in range(min(share, count))])
            count -= len(lanes[-1])
        yield lanes
