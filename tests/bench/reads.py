"""GETs through `cachetail serve`, beside the same from Redis itself."""

import csv
import subprocess
from dataclasses import dataclass
from statistics import median

from stack import Cachetail, Redis, Serve, mapping
from stack.cachetail import PLAIN_BINARY

from .contestants import cpu_seconds
from .report import spread, table
from .setting import Setting, Suite, progress

SMALLEST = 20_000
# redis-benchmark pads its numbers to twelve digits.
PLANT = """
for id = ARGV[1], ARGV[2] do
  redis.call('SET', string.format('read:%012d', id), string.rep('x', ARGV[3]), 'EX', 3600)
end
"""


@dataclass
class Case:
    title: str
    keys: int
    reads: int = 500_000
    clients: int = 50
    pipeline: int = 64
    value_bytes: int = 160
    has_tier: bool = True
    other_mappings: int = 0


CASES = [
    Case("Hot keys", 1000, reads=2_000_000),
    Case("Keys only in Redis", 100_000, has_tier=False),
    Case("Keys only in Redis", 1_000_000, has_tier=False),
    Case("The same, among 1,000 mappings", 100_000, has_tier=False, other_mappings=999),
    Case("Values of 64 kB", 2000, reads=10_000, pipeline=4, value_bytes=64_000),
    Case("Hot keys, no pipeline", 1000, reads=50_000, pipeline=1),
    Case("Only in Redis, no pipeline", 100_000, reads=50_000, pipeline=1, has_tier=False),
    Case("The same, one client", 100_000, reads=10_000, clients=1, pipeline=1, has_tier=False),
]


def rate(server: Redis | Serve, case: Case, keys: int, reads: int) -> float:
    command = ["redis-benchmark", "--csv", "-p", server.port, "-c", case.clients]
    command += ["-a", server.password] if server.password else []
    command += ["-P", case.pipeline, "-n", reads, "-r", keys, "GET", "read:__rand_int__"]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    return float(next(csv.DictReader(done.stdout.splitlines()))["rps"])


def measure_case(setting: Setting, instance: Cachetail, case: Case) -> list[str]:
    redis = setting.redis
    keys, reads = (setting.size(full, min(full, SMALLEST)) for full in (case.keys, case.reads))
    progress(f"serve: {case.title}")
    # Each has a name of its own, and would sweep if it found another's marks.
    redis.client.flushall()
    redis.client.script_flush()
    names = [*(f"other-{number}" for number in range(case.other_mappings)), "read"]
    instance.start(
        *(mapping("reads", name + ":{id}", name, fields=["body"], format="text") for name in names)
    )
    instance.wait()
    for first in range(0, keys, 100_000):
        redis.client.eval(PLANT, 0, first, min(first + 100_000, keys) - 1, case.value_bytes)
    with Serve(instance, local_megabytes=None if case.has_tier else 0) as serve:
        idle = cpu_seconds(serve.process)
        pairs = [
            [rate(each, case, keys, reads) for each in (redis, serve)] for _ in setting.turns()
        ]
        cpu = (cpu_seconds(serve.process) - idle) / (reads * len(pairs))
        counts, memory = serve.counts("read"), serve.process.peak_memory()
    serve.process.stop()
    redis.client.flushall()
    if counts["hits"] < 0.99 * reads * len(pairs) or counts["misses"]:
        raise RuntimeError(f"not every read was a hit: {counts}")
    bare, served = zip(*pairs[setting.warm_ups :], strict=True)
    return [
        case.title,
        f"{keys:,}",
        f"{case.clients} x {case.pipeline}",
        spread(served, 1000, ",.0f"),
        spread(bare, 1000, ",.0f"),
        f"{median(served) / median(bare):.0%}",
        f"{cpu * 1e6:.2f}",
        f"{memory / 1e6:.1f}",
    ]


def measure(setting: Setting) -> str:
    mysql, redis = setting.mysql, setting.redis
    mysql.sql("CREATE TABLE `reads` (id BIGINT(12) ZEROFILL PRIMARY KEY, body TEXT)")
    rows = [["", "Keys", "Clients x depth", "1,000 GETs/s", "Redis", "Of it", "CPU, µs", "Peak MB"]]
    for case in CASES:
        with Cachetail(binary=PLAIN_BINARY, mysql=mysql, redis=redis) as instance:
            instance.environment.clear()
            rows.append(measure_case(setting, instance, case))
    mysql.sql("DROP TABLE `reads`")
    return table("Hits through serve, of 160 bytes unless it says otherwise", rows)


SUITES: dict[str, Suite] = {"serve": measure}
