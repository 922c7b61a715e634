"""tests/drivers/journal.c as a Python object, and a Kafka administrator."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic

from stack import mapping, until
from stack.cachetail import ENVIRONMENT, assert_no_sanitizer_report

READ, WRITE, CREATE = range(3)
STATE, LETTERS = range(2)
TAIL, APPLY = range(2)
KEY, RANGE, MALFORMED = range(3)

# A valid configuration for tests that touch nothing but the journal.
UNUSED_SERVERS = {
    "mysql": {"host": "/nonexistent/mysql.sock", "user": "nobody"},
    "redis": {"host": "/nonexistent/redis.sock"},
    "mappings": [mapping("users", "user:{id}")],
}

# A group then waits for a dead member for longer than any test waits for anything.
LONG_SESSIONS = {"properties": ["session.timeout.ms=600000", "max.poll.interval.ms=600000"]}


class JournalError(Exception):
    """May pass later."""


class ConfigError(Exception):
    """Retrying is pointless."""


class TooLargeError(Exception):
    """This one value is past a limit."""


ERRORS = [JournalError, ConfigError, TooLargeError]  # by ErrorCode


class Driver:
    """One process. Each of its requests is a method: `driver.append(0, "record")`."""

    def __init__(self, program, instance):
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", program, instance.config_file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=os.environ | ENVIRONMENT,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        assert_no_sanitizer_report(self.log)
        assert self.process.returncode in (0, -9), self.log

    @property
    def log(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __getattr__(self, name):
        def request(*arguments):
            print(json.dumps([name, *arguments]), file=self.process.stdin, flush=True)
            line = self.process.stdout.readline()
            assert line, f"the driver died:\n{self.log}"
            answer = json.loads(line)
            if "error" in answer:
                raise ERRORS[answer["code"]](answer["error"])
            return answer["result"]

        return request


def succeeds(request, *arguments, **settings):
    with contextlib.suppress(JournalError):
        request(*arguments, **settings)
        return True
    return False


class Admin:
    def __init__(self, kafka):
        self.client = AdminClient({"bootstrap.servers": kafka.bootstrap(), "log_level": 0})

    def topics(self):
        return self.client.list_topics(timeout=30).topics

    def create(self, topic, partitions=1, **settings):
        config = {name.replace("_", "."): value for name, value in settings.items()}
        done(self.client.create_topics([NewTopic(topic, partitions, 1, config=config)]))
        until(lambda: topic in self.topics())

    def delete(self, topic):
        done(self.client.delete_topics([topic]))
        until(lambda: topic not in self.topics())


def done(futures):
    return [future.result(30) for future in futures.values()]


def size_of(folder: Path):
    return sum(file.stat().st_size for file in folder.iterdir())
