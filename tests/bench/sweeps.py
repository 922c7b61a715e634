"""A sweep with no limit on its rate, beside a bare client that scans and unlinks."""

import contextlib
import time
from statistics import median

from stack import Cachetail, Redis
from stack.downloads import run

from .contestants import PROGRAMS, TIMEOUT, Sample, Stage, cpu_seconds
from .report import spread, table
from .setting import Setting, Suite, progress
from .workloads import Workload

NO_LIMIT = 1_000_000_000
# Asking more often would take Redis's time from the sweep.
POLL = 0.01


class Swept(Workload):
    name = "sweep"
    full_size = 10_000_000


def time_bare(stage: Stage) -> Sample:
    redis = stage.redis
    return Sample(float(run(PROGRAMS / "scan", redis.host, str(redis.port), stage.workload.prefix)))


def time_ours(stage: Stage, instance: Cachetail, keys: int) -> Sample:
    """From the command until the last key is gone."""
    service = instance.start()
    instance.wait()
    keys_to_stay = stage.count_keys() - keys
    began = time.monotonic()
    instance.run("sweep", "start", stage.workload.name)
    while stage.count_keys() > keys_to_stay:
        if not service.running or time.monotonic() > began + TIMEOUT:
            raise RuntimeError(f"the sweep did not end:\n{service.log}")
        time.sleep(POLL)
    seconds = time.monotonic() - began
    instance.wait(TIMEOUT)
    sample = Sample(seconds, cpu=cpu_seconds(service), memory=service.peak_memory())
    service.stop()
    return sample


def sweep(stage: Stage, instance: Cachetail, keys: int, bare: bool) -> Sample:
    redis, workload = stage.redis, stage.workload
    redis.client.execute_command("DEBUG", "POPULATE", keys, workload.name)
    redis.plant(*workload.bystanders())
    sample = time_bare(stage) if bare else time_ours(stage, instance, keys)
    workload.check(redis.keys(), workload.bystanders())
    progress(f"sweep of {keys:,}: {'bare' if bare else 'cachetail'} {sample.drain:.3f} s")
    return sample


def describe(keys: int, bare: list[Sample], ours: list[Sample]) -> list[str]:
    limits, rates = ([keys / sample.drain for sample in taken] for taken in (bare, ours))
    return [
        f"{keys:,} keys",
        spread(rates, 1000, ",.0f"),
        spread(limits, 1000, ",.0f"),
        f"{median(rates) / median(limits):.0%}",
        spread([sample.cpu for sample in ours], keys / 1e6, ".2f"),
        spread([sample.memory for sample in ours], 1e6, ".1f"),
    ]


def measure(setting: Setting) -> str:
    with contextlib.ExitStack() as cleanup:
        redis = cleanup.enter_context(Redis(options=["enable-debug-command local"]))
        stage = Stage(setting.mysql, redis, setting.kafka, Swept(0), cleanup)
        stage.workload.create(setting.mysql)
        instance = stage.instance(sweep_rate=NO_LIMIT)
        largest = setting.size(Swept.full_size)
        rows = [["", "1,000 keys/s", "A bare client", "Of that", "CPU, µs a key", "Peak MB"]]
        for keys in largest // 10, largest:
            bare, ours = [], []
            for counts in setting.turns(long=keys == largest):
                # At the largest size, once is all that there is time for.
                if keys < largest or not bare:
                    limit = sweep(stage, instance, keys, bare=True)
                    bare += [limit] if counts else []
                sample = sweep(stage, instance, keys, bare=False)
                ours += [sample] if counts else []
            rows.append(describe(keys, bare, ours))
        return table("A sweep of all the keys of one node, with `sweep_rate` lifted", rows)


SUITES: dict[str, Suite] = {Swept.name: measure}
