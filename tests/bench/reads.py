"""Pipelined GETs through `cachetail serve`, beside the same from Redis itself."""

import contextlib
import csv
import subprocess
from statistics import median

from stack import Cachetail, Redis, Serve, mapping
from stack.cachetail import PLAIN_BINARY

from .report import spread, table
from .setting import Setting, Suite

READS = 3_000_000
HOT_KEYS = 1000
KEYS = 1_000_000
CLIENTS, PIPELINE = 50, 64
# redis-benchmark pads its numbers to twelve digits.
PLANT = """
for id = ARGV[1], ARGV[2] do
  redis.call('SET', string.format('read:%012d', id), string.rep('x', 160), 'EX', 3600)
end
"""


def rate(server: Redis | Serve, keys: int, reads: int) -> float:
    command = ["redis-benchmark", "--csv", "-p", server.port, "-c", CLIENTS, "-P", PIPELINE]
    command += ["-a", server.password] if server.password else []
    command += ["-n", reads, "-r", keys, "GET", "read:__rand_int__"]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    return float(next(csv.DictReader(done.stdout.splitlines()))["rps"])


def measure(setting: Setting) -> str:
    mysql, redis, warm_ups = setting.mysql, setting.redis, setting.warm_ups
    keys, reads = (setting.size(full, 20 * HOT_KEYS) for full in (KEYS, READS))
    mysql.sql("CREATE TABLE `reads` (id BIGINT(12) ZEROFILL PRIMARY KEY, body TEXT)")
    redis.client.flushall()
    for first in range(0, keys, 100_000):
        redis.client.eval(PLANT, 0, first, min(first + 100_000, keys) - 1)
    rows = [["", "Redis, 1,000 GETs/s", "serve, 1,000 GETs/s", "Of Redis", "Peak MB"]]
    with contextlib.ExitStack() as cleanup:
        instance = cleanup.enter_context(Cachetail(binary=PLAIN_BINARY, mysql=mysql, redis=redis))
        instance.configure(mapping("reads", "read:{id}", fields=["body"], format="text"))
        for title, count, tier in ("Hot keys", HOT_KEYS, None), ("Keys only in Redis", keys, 0):
            serve = cleanup.enter_context(Serve(instance, local_megabytes=tier))
            pairs = [
                (rate(redis, count, reads), rate(serve, count, reads)) for _ in setting.turns()
            ]
            counts = serve.counts("reads")
            assert counts["hits"] >= 0.99 * reads * len(pairs) and not counts["misses"], counts
            bare, served = zip(*pairs[warm_ups:], strict=True)
            rates = [spread(bare, 1000, ",.0f"), spread(served, 1000, ",.0f")]
            share, memory = median(served) / median(bare), serve.process.peak_memory() / 1e6
            rows.append([title, *rates, f"{share:.0%}", f"{memory:.1f}"])
    return table(f"{reads:,} GETs of 160 bytes, {CLIENTS} clients, {PIPELINE} at a time", rows)


SUITES: dict[str, Suite] = {"serve": measure}
