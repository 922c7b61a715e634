"""Dead letters in bulk: an ACL refuses every key of one UPDATE, until they are replayed."""

import contextlib
import re
import time
from collections import defaultdict
from statistics import median

from stack import Cachetail, Redis

from .contestants import TIMEOUT, Sample, Stage, cpu_seconds, start_once
from .fills import time_command
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import BulkUpdate

# Past so many letters for single keys, ranges take over.
CAP = 10_000


class Refused(BulkUpdate):
    name = "letters"
    full_size = 1_000_000


def allow(redis: Redis, keys: str) -> None:
    redis.client.execute_command("ACL", "SETUSER", "tail", "reset", "on", ">pw", "+@all", keys)


def await_letters(instance: Cachetail, keys: int) -> None:
    """`wait` gives up once all is settled, since nothing will replay them."""
    pending = instance.wait(TIMEOUT, status=1).stderr
    found = re.search(r"(\d+) dead letters", pending)
    if not found or int(found[1]) < min(keys, CAP):
        raise RuntimeError(f"expected dead letters for {keys} keys: {pending}")


def run_round(stage: Stage, instance: Cachetail) -> dict[str, Sample]:
    redis, workload = stage.redis, stage.workload
    workload.plant(redis)
    allow(redis, "~cachetail*")
    samples = {}
    for step in "The service makes them", "The service starts with them":
        began = time.monotonic()
        service = instance.start()
        await_letters(instance, workload.rows)
        seconds = time.monotonic() - began
        samples[step] = Sample(seconds, cpu=cpu_seconds(service), memory=service.peak_memory())
        service.stop()

    samples["`dlq list --json`"] = time_command(instance, "dlq", "list", "--json")
    if instance.services[-1].log.count('"kind": "key"') != min(workload.rows, CAP):
        raise RuntimeError("`dlq list` did not list each letter once")
    instance.services.pop().close()

    allow(redis, "~*")
    service = instance.start()
    await_letters(instance, workload.rows)
    cpu = cpu_seconds(service)
    replay = samples["`dlq replay`"] = time_command(instance, "dlq", "replay", "--timeout", "10m")
    instance.wait(TIMEOUT)
    samples["The service meanwhile"] = Sample(
        replay.drain, cpu=cpu_seconds(service) - cpu, memory=service.peak_memory()
    )
    service.stop()
    workload.verify(redis)
    return samples


def measure_size(setting: Setting, rows: int, long: bool) -> dict[str, list[Sample]]:
    with contextlib.ExitStack() as cleanup:
        workload = Refused(rows)
        stage = Stage(
            setting.mysql, cleanup.enter_context(Redis()), setting.kafka, workload, cleanup
        )
        workload.create(setting.mysql)
        allow(stage.redis, "~*")
        settings = {"redis": {"user": "tail", "password": "pw"}, "retry": {"auto_replay": "never"}}
        field = [
            (counts, journal, stage.instance(kafka=kafka, **settings))
            for counts in setting.turns(long)
            for journal, kafka in (("SQLite", None), ("Kafka", setting.kafka))
        ]
        for _, _, instance in field:
            start_once(instance)
        workload.write(setting.mysql)
        samples = defaultdict(list)
        for counts, journal, instance in field:
            for step, sample in run_round(stage, instance).items():
                progress(f"{rows:,} keys, {journal}: {step} {sample.drain:.3f} s")
                if counts:
                    samples[f"{journal}: {step}"].append(sample)
        setting.mysql.sql(f"DROP TABLE {workload.name}")
        return samples


def measure(setting: Setting) -> str:
    largest = setting.size(Refused.full_size, smallest=10_000)
    sizes = (largest // 10, largest)
    few, many = (measure_size(setting, size, long=size == largest) for size in sizes)
    units = ("seconds", "CPU seconds", "peak MB")
    rows = [["", *(f"{size:,}: {unit}" for size in sizes for unit in units), "Times as long"]]
    for step in few:
        rows.append([step])
        for taken in few[step], many[step]:
            rows[-1] += [
                spread([sample.drain for sample in taken], 1, ".2f"),
                spread([sample.cpu for sample in taken], 1, ".2f"),
                spread([sample.memory for sample in taken], 1e6, ".1f"),
            ]
        small, large = (median(s.drain for s in taken) for taken in (few[step], many[step]))
        rows[-1].append(f"{large / small:.1f}")
    return table("Dead letters, from one UPDATE whose keys the ACL refuses", rows)


SUITES: dict[str, Suite] = {Refused.name: measure}
