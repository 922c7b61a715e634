"""A copy of a journal's Kafka topics, which can be put back in their place."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from stack import Kafka, until

from .world import PATIENCE, REGION

# The state is copied first, so that it points to no record that the copy lacks.
TABLES = (f"progress.{REGION}", f"dead-letters.{REGION}", "checkpoint", "dead-letters")
POLICIES = dict.fromkeys(TABLES, "compact") | {"invalidations": "delete"}


def succeeded(requests: Mapping[str, Future[None]], harmless: int) -> bool:
    try:
        for request in requests.values():
            request.result(PATIENCE)
    except KafkaException as error:
        return bool(error.args[0].code() == harmless)
    return True


def delete_topic(admin: AdminClient, topic: str) -> None:
    gone = KafkaError.UNKNOWN_TOPIC_OR_PART
    until(lambda: succeeded(admin.delete_topics([topic]), gone), PATIENCE)


def remove_region(kafka: Kafka, name: str) -> None:
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap(), "log_level": 0})
    for table in TABLES[:2]:
        delete_topic(admin, f"{name}.{table}")


class Backup:
    def __init__(self, kafka: Kafka, name: str) -> None:
        self._settings: dict[str, Any] = {"bootstrap.servers": kafka.bootstrap(), "log_level": 0}
        self._admin = AdminClient(self._settings)
        self._policies = {f"{name}.{suffix}": policy for suffix, policy in POLICIES.items()}
        self._topics = {topic: self._read(topic) for topic in self._policies}

    def _read(self, topic: str) -> list[list[Message]]:
        count = len(self._admin.list_topics(timeout=PATIENCE).topics[topic].partitions)
        consumer = Consumer(self._settings | {"group.id": "backup"})
        starts = [TopicPartition(topic, number, 0) for number in range(count)]
        ends = [consumer.get_watermark_offsets(start, PATIENCE)[1] for start in starts]
        consumer.assign(starts)
        partitions: list[list[Message]] = [[] for _ in range(count)]
        unread = {number for number, end in enumerate(ends) if end > 0}
        while unread:
            message = consumer.poll(PATIENCE)
            assert message is not None, f"{topic} cannot be read"
            if message.error() is None and (number := message.partition() or 0) in unread:
                partitions[number].append(message)
                if (message.offset() or 0) + 1 >= ends[number]:
                    unread.remove(number)
        consumer.close()
        return partitions

    def _renew(self, topic: str) -> None:
        config = {"cleanup.policy": self._policies[topic], "min.insync.replicas": "2"}
        design = NewTopic(topic, len(self._topics[topic]), 3, config=config)
        there = KafkaError.TOPIC_ALREADY_EXISTS
        delete_topic(self._admin, topic)
        until(lambda: succeeded(self._admin.create_topics([design]), there), PATIENCE)

    def _write(self) -> bool:
        for topic in self._topics:
            self._renew(topic)
        producer = Producer(self._settings | {"enable.idempotence": True, "max.in.flight": 1})
        failures: list[object] = []
        for topic, partitions in self._topics.items():
            for number, messages in enumerate(partitions):
                for message in messages:
                    producer.produce(
                        topic,
                        message.value(),
                        message.key(),
                        number,
                        on_delivery=lambda error, _: failures.extend(filter(None, [error])),
                    )
        is_written = producer.flush(PATIENCE / 6) == 0 and not failures
        producer.purge()
        return is_written

    def restore(self) -> None:
        """Nothing may be using the journal.

        Brokers hear of a new topic one by one, and a producer that starts meanwhile may never get
        through. So each try has new topics and a new producer.
        """
        until(self._write, PATIENCE, "the backup to be written")
