"""Random schemas, queries and transactions. `make test-queries` runs many seeds."""

import os
from collections import Counter

import pytest
from drawn_queries import FORMS
from query_trial import Trial

from stack import mapping
from support import on_servers

FIRST_SEED = int(os.environ.get("QUERY_SEED", "1"))
SEEDS = int(os.environ.get("QUERY_SEEDS", "1"))
ROUNDS = int(os.environ.get("QUERY_ROUNDS", "16"))
QUERIES = 100


@on_servers("mysql-8.4", "mariadb")
@pytest.mark.timeout(300 * SEEDS)
def test_a_changed_result_loses_its_key_and_few_others_do(mysql, redis, new_cachetail, grant_views):
    grant_views()
    tally, forms, stale = Counter(), set(), []
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        mysql.reset()
        redis.client.flushall()
        mysql.set_globals(binlog_row_image="MINIMAL" if seed % 4 == 0 else "FULL")
        cachetail = new_cachetail(mysql=mysql, redis=redis)
        trial = Trial(mysql, redis, cachetail, seed, QUERIES)
        trial.start()
        for state in ["running"] * ROUNDS + ["paused", "stopped"] * (1 + ROUNDS // 10):
            trial.round(state)
        cachetail.stop()
        print(f"seed {seed}: {len(trial.stale)} stale, {dict(trial.tally)}")
        tally += trial.tally
        forms.update(*(query.forms for query in trial.queries))
        stale += trial.stale.values()

    needless, by_table = (tally[name] / tally["changed"] for name in ("gone", "by_table"))
    print(
        f"{mysql.version}: {tally['changed']} results changed. {needless:.2f} times as many keys"
        f" went; evicting by table would take {by_table:.1f} times."
    )
    if stale:
        pytest.fail("\n\n".join(sorted(stale, key=len)[:10]), pytrace=False)
    assert needless < 3
    assert forms == FORMS


def test_the_trial_finds_a_table_that_is_not_followed(mysql, redis, cachetail):
    def by_table_without_t0(query):
        key = f"{query.name}:result" + ":{*}" * (":{" in query.key)
        names = {table.name for table in query.tables} - {"t0"}
        return [mapping(name, key, f"{query.name}-{name}") for name in names]

    trial = Trial(mysql, redis, cachetail, 1, 60)
    trial.start(by_table_without_t0)
    for _ in range(30):
        trial.round()
        if trial.stale:
            break

    readers = {query.name for query in trial.queries if trial.schema.tables[0] in query.tables}
    assert trial.stale
    assert trial.stale.keys() <= readers
