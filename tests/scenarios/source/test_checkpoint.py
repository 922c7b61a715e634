"""Storing the checkpoint, beside the appends."""

from confluent_kafka.admin import NewTopic

from stack import Kafka, mapping, until
from support.journal import Admin, done


def test_a_checkpoint_that_hangs_holds_up_no_key(mysql, redis, own, new_cachetail):
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY, n INT)", "INSERT INTO users VALUES (1, 0)")
    kafka = own(Kafka(2))
    admin = Admin(kafka)
    until(lambda: len(admin.client.list_topics(timeout=30).brokers) == 2)
    cachetail = new_cachetail(mysql=mysql, redis=redis, kafka=kafka)
    # The second broker has only the checkpoint.
    for topic, broker, policy in (
        ("__consumer_offsets", 1, "compact"),
        (f"{cachetail.name}.invalidations", 1, "delete"),
        (f"{cachetail.name}.dead-letters", 1, "compact"),
        (f"{cachetail.name}.checkpoint", 2, "compact"),
    ):
        new = NewTopic(topic, 1, replica_assignment=[[broker]], config={"cleanup.policy": policy})
        done(admin.client.create_topics([new]))
    # With the roles apart, every key goes through the journal.
    tail = cachetail.start(mapping("users", "user:{id}"), role="tail")
    cachetail.start(role="apply")
    cachetail.wait()

    def change_a_row():
        redis.plant("user:1")
        mysql.sql("UPDATE users SET n = n + 1")
        until(lambda: not redis.keys(), 4, "the key to go")
        return "cannot store the checkpoint" in tail.log

    kafka.brokers[1].pause()
    until(change_a_row, 30)
    kafka.brokers[1].resume()
    cachetail.wait(60)
