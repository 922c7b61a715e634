"""The Kafka journal: its topics, its groups, its failures and its security."""

import contextlib
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    NewPartitions,
    ResourcePatternType,
    ResourceType,
)

from stack import Authority, Kafka, until
from support.journal import (
    APPLY,
    CREATE,
    LETTERS,
    LONG_SESSIONS,
    STATE,
    TAIL,
    UNUSED_SERVERS,
    Admin,
    ConfigError,
    JournalError,
    done,
    succeeds,
)

SUFFIXES = {"invalidations": "delete", "checkpoint": "compact", "dead-letters": "compact"}
ALL = [0, 1, 2, 3]


@pytest.fixture
def instance(new_cachetail, kafka):
    return new_cachetail(kafka=kafka, **UNUSED_SERVERS)


@pytest.fixture
def admin(kafka):
    return Admin(kafka)


def test_topics_made_beforehand_are_used_if_their_settings_are_safe(instance, open_journal, admin):
    process = open_journal(instance, None)
    process.probe()
    assert not [topic for topic in admin.topics() if topic.startswith(instance.name)]

    admin.create(f"{instance.name}.invalidations", 7)
    admin.create(f"{instance.name}.checkpoint", 3, cleanup_policy="compact,delete")
    with pytest.raises(ConfigError, match=r"checkpoint has cleanup\.policy=compact,delete"):
        process.probe()
    with pytest.raises(ConfigError, match="needs compact"):
        process.open(CREATE)
    admin.delete(f"{instance.name}.checkpoint")
    admin.create(f"{instance.name}.checkpoint", 3, cleanup_policy="compact")
    assert process.open(CREATE)["partitions"] == 7


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("when", ["stopped", "running", "writing"])
def test_a_topic_that_is_made_anew_is_noticed(instance, open_journal, admin, suffix, when):
    service = open_journal(instance)
    service.put(STATE, [("checkpoint", "here")])
    if when == "stopped":
        service.close()
    admin.delete(f"{instance.name}.{suffix}")
    admin.create(f"{instance.name}.{suffix}", 4, cleanup_policy=SUFFIXES[suffix])
    if when == "writing":
        request = {
            "invalidations": (service.append, 0, "record"),
            "checkpoint": (service.put, STATE, [("other", "value")]),
            "dead-letters": (service.put, LETTERS, [("other", "value")]),
        }[suffix]
        assert not succeeds(*request)
    if when != "stopped":
        until(service.lost)
    # Either of these makes the service sweep.
    assert service.open(CREATE)["id"] != service.opened["id"] or not service.get("checkpoint")


def test_a_deleted_topic_is_not_made_by_the_broker(instance, open_journal, admin):
    service = open_journal(instance)
    admin.delete(f"{instance.name}.invalidations")
    with pytest.raises(JournalError, match="has been deleted"):
        until(lambda: service.append(0, "record") is None)
    assert f"{instance.name}.invalidations" not in admin.topics()


def test_added_partitions_end_the_open_journal_but_not_its_id(instance, open_journal, admin):
    service = open_journal(instance)
    done(admin.client.create_partitions([NewPartitions(f"{instance.name}.invalidations", 6)]))
    until(service.lost)
    assert service.open(CREATE) == service.opened | {"partitions": 6}


def test_retention_that_overtakes_a_cursor_is_a_gap(instance, open_journal, admin):
    service = open_journal(instance)
    service.append(0, "record", 9)
    service.append(1, "record", 9)
    topic = f"{instance.name}.invalidations"
    done(admin.client.delete_records([TopicPartition(topic, 0, 5), TopicPartition(topic, 1, 10)]))
    assert service.open(CREATE) == service.opened
    assert [service.bounds(partition) for partition in ALL] == [[5, 10], [10, 10], [0, 1], [0, 1]]
    service.seek(0, 2)
    assert [service.next(), service.next()] == [[0, 5, None], [0, 5, "record"]]
    service.drop(0)
    service.seek(1, 2)
    assert service.next() == [1, 10, None]
    service.append(1, "later")
    assert service.next() == [1, 10, "later"]


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_processes_share_the_roles_and_take_over(instance, open_journal, ending):
    if ending == "close":  # a member that leaves is not waited for
        instance.configure(kafka=LONG_SESSIONS)
    first, second = open_journal(instance), open_journal(instance)
    first.claim(TAIL)
    first.claim(APPLY)
    second.claim(APPLY)
    until(lambda: len(first.held(APPLY)) == len(second.held(APPLY)) == 2)
    assert sorted(first.held(APPLY) + second.held(APPLY)) == ALL
    until(lambda: first.count_claims(TAIL) == 1 and first.held(TAIL))
    second.claim(TAIL)
    assert (first.held(TAIL), second.held(TAIL)) == ([0], [])

    getattr(first, ending)()
    until(lambda: second.held(TAIL) == [0] and second.held(APPLY) == ALL)


def test_everything_goes_on_after_the_broker_restarts(own, new_cachetail, open_journal):
    kafka = own(Kafka())
    service = open_journal(new_cachetail(kafka=kafka, **UNUSED_SERVERS))
    service.claim(TAIL)
    until(lambda: service.count_claims(TAIL))  # also while the new coordinator loads
    service.put(STATE, [("checkpoint", "here")])
    service.seek(0, service.append(0, "before") + 1)
    kafka.kill()
    with pytest.raises(JournalError, match="Connection refused"):
        service.append(0, "during")
    kafka.start()
    until(lambda: succeeds(service.append, 0, "after"))
    assert service.next()[2] == "after"
    assert service.get("checkpoint") == "here"
    until(lambda: service.held(TAIL))
    assert not service.lost()
    assert len(service.log.splitlines()) < 20, service.log


def test_tables_read_the_same_once_they_are_compacted(own, new_cachetail, open_journal):
    kafka = own(Kafka(properties={"log.cleaner.backoff.ms": 50}))
    instance = new_cachetail(kafka=kafka, **UNUSED_SERVERS)
    eager = {"segment_ms": 1, "min_cleanable_dirty_ratio": 0, "delete_retention_ms": 0}
    for suffix in "checkpoint", "dead-letters":
        Admin(kafka).create(f"{instance.name}.{suffix}", cleanup_policy="compact", **eager)
    service = open_journal(instance)
    for table in STATE, LETTERS:
        service.put(table, [("n/kept", "old"), ("n/gone", "old"), ("n/kept", "new")])
        service.put(table, [("n/gone", None)])

    def holds_old_values():
        for table in STATE, LETTERS:
            service.put(table, [("n/busy", "new")])
        with contextlib.suppress(FileNotFoundError):
            segments = kafka.brokers[0].data.glob(f"{instance.name}.*/*.log")
            return any(b"n/gone" in segment.read_bytes() for segment in segments)
        return True

    until(lambda: not holds_old_values())
    reader = open_journal(instance)
    for table in STATE, LETTERS:
        assert sorted(reader.each(table, "n/")) == [["n/busy", "new"], ["n/kept", "new"]]
    assert reader.opened == service.opened


def test_three_brokers_hold_three_copies_and_may_lose_one(own, new_cachetail, open_journal):
    kafka = own(Kafka(3))
    admin = Admin(kafka)
    until(lambda: len(admin.client.list_topics(timeout=30).brokers) == 3)
    instance = new_cachetail(kafka=kafka, **UNUSED_SERVERS)
    service = open_journal(instance)
    topic = f"{instance.name}.invalidations"
    [settings] = done(admin.client.describe_configs([ConfigResource("topic", topic)]))
    assert settings["min.insync.replicas"].value == "2"
    partition = admin.topics()[topic].partitions[0]
    assert len(partition.replicas) == 3
    assert "copies" not in instance.run("status", status=1).stdout

    early = new_cachetail(kafka=kafka, **UNUSED_SERVERS)
    admin.create(f"{early.name}.checkpoint", cleanup_policy="compact")
    shortage = f"could hold 3 copies of each topic, and {early.name}.checkpoint has 1;"
    assert shortage in early.run("check", status=1).stdout
    assert shortage in open_journal(early).log
    assert any(shortage in problem for problem in early.json("status", status=1)["problems"])

    service.seek(0, service.append(0, "before"))
    assert service.next()[2] == "before"
    kafka.brokers[partition.leader - 1].kill()
    until(lambda: succeeds(service.append, 0, "after"), 60)
    assert service.next()[2] == "after"
    until(lambda: succeeds(service.get, "checkpoint"), 60)
    assert not service.lost()


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("acks=1", 'remove "acks"'),
        ("topic.request.required.acks=0", "only one broker"),
        ("enable.ssl.certificate.verification=false", "always verifies"),
        ("ssl.endpoint.identification.algorithm=none", "always verifies"),
        ("group.id=hunter2", "own consumer groups"),
        ("sasl.pasword=hunter2", 'no property "sasl.pasword"'),
        ("security.protocol=hunter2", 'the value of "security.protocol"'),
        ("security.protocol=plaintext", "would turn off"),
    ],
)
def test_a_bad_property_is_refused_and_its_value_not_shown(
    instance, open_journal, setting, complaint
):
    instance.configure(kafka={"properties": [setting], "user": "u", "password": "hunter2"})
    process = open_journal(instance, None)
    with pytest.raises(ConfigError, match=complaint) as refusal:
        process.probe()
    assert "hunter2" not in str(refusal.value) + process.log


def test_tls_sasl_and_acls(own, new_cachetail, open_journal, tmp_path):
    authority = Authority(tmp_path)
    ours, misnamed = authority.issue(), authority.issue(alt_names="DNS:other.invalid")
    client = authority.issue("client")
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="hunter2";'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": ours.bundle_file,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.ca_file,
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": misnamed.bundle_file,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.login.plain.sasl.jaas.config": login,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
    }
    listeners = {"MUTUAL": "SSL", "MISNAMED": "SSL", "LOGIN": "SASL_SSL"}
    kafka = own(Kafka(properties=properties, listeners=listeners))
    trusting = {"ca_file": authority.ca_file}

    def connect(listener, **settings):
        group = kafka.settings(listener, **settings)
        return open_journal(new_cachetail(name="shop", kafka=group, **UNUSED_SERVERS))

    def refusal(listener, **settings):
        with pytest.raises(JournalError) as failure:
            connect(listener, **settings)
        return str(failure.value)

    assert "verify failed" in refusal("MISNAMED", tls=trusting)
    assert "verify failed" in refusal("LOGIN", tls={"ca_file": Authority(tmp_path).ca_file})
    assert "cannot reach" in refusal("MUTUAL", tls=trusting)
    assert "authentication" in refusal("LOGIN", tls=trusting, user="app", password="wrong")
    account = {"tls": trusting, "user": "app", "password": "hunter2"}
    assert "grant the ACLs" in refusal("LOGIN", **account)

    def grant(resource, *operations):
        prefixed, allow = ResourcePatternType.PREFIXED, AclPermissionType.ALLOW
        for name in operations:
            acl = AclBinding(
                resource, "shop.", prefixed, "User:app", "*", AclOperation[name], allow
            )
            done(admin.client.create_acls([acl]))

    # Just those that docs/journal.md lists.
    admin = Admin(kafka)
    grant(ResourceType.GROUP, "READ")
    grant(ResourceType.TOPIC, "CREATE", "DESCRIBE_CONFIGS", "WRITE", "READ")
    until(lambda: succeeds(connect, "LOGIN", **account))  # the broker learns of ACLs a little later
    first = connect("LOGIN", **account)
    keys = {"cert_file": client.cert_file, "key_file": client.key_file}
    second = connect("MUTUAL", tls=trusting | keys)
    first.seek(0, second.append(0, "record"))
    assert first.next()[2] == "record"
    second.claim(APPLY)
    first.claim(APPLY)
    until(lambda: len(first.held(APPLY)) == len(second.held(APPLY)) == 2)
    assert "hunter2" not in first.log


def test_a_cursor_does_not_wait_for_a_broker_that_hangs(own, new_cachetail, open_journal):
    kafka = own(Kafka())
    instance = new_cachetail(kafka=kafka, **UNUSED_SERVERS)
    reading, idle = open_journal(instance), open_journal(instance)
    for partition in ALL:
        last = reading.append(partition, "more than is read ahead", 8000) + 7999
        reading.seek(partition, 0)
    reading.next(100)

    kafka.pause()
    deadline = time.monotonic() + 30  # one wait for the broker in each round would take longer
    for _ in range(40):
        for process in reading, idle:
            for partition in ALL:
                process.seek(partition, last)  # the first also makes the idle one's cursor
            process.drop(0)
            assert process.poll() == 0
        assert time.monotonic() < deadline

    kafka.resume()
    for process in reading, idle:
        assert sorted(process.next()[:2] for _ in range(3)) == [[1, last], [2, last], [3, last]]
