"""The queries in printed/, as real frameworks sent them. Which values a key would show is
model-labelled."""

import re
import tomllib
from pathlib import Path

import pytest

PRINTED = Path(__file__).parent / "printed"


def with_parts(query):
    """Its SQL with a placeholder for each value that the key shows."""
    sql, names = query["sql"], iter(query.get("parameters", []))
    for name, text in query.get("literals", {}).items():
        sql, count = re.subn(rf"(?<!\w){re.escape(text)}(?!\w)", f"{{{name}}}", sql)
        assert count > 0, query

    def mark(found):
        name = next(names)
        return f"{{{name}}}" if name else found[0]

    if "parameters" in query:
        sql = re.sub(r"%s|\?", mark, sql)
        assert next(names, None) is None, query
    return sql


def find_parts(sql):
    return list(dict.fromkeys(re.findall(r"\{\w+\}", sql)))


@pytest.mark.parametrize(
    ("framework", "with_a_part", "exact"),
    [("django", 47, 44), ("hibernate", 44, 40), ("wordpress", 56, 45)],
)
def test_each_compiles_and_most_are_exact(mysql, cachetail, framework, with_a_part, exact):
    tables = re.findall(r"^CREATE .*?;$", (PRINTED / f"{framework}.sql").read_text(), re.M | re.S)
    mysql.sql("SET foreign_key_checks = 0, sql_mode = ''", *tables)
    printed = tomllib.loads((PRINTED / f"{framework}.toml").read_text())["queries"]
    queries = {f"q{number}": with_parts(query) for number, query in enumerate(printed)}
    cachetail.configure(
        *(
            {
                "name": name,
                "key": ":".join([name, *find_parts(sql), "result"]),
                "database": "app",
                "query": sql,
            }
            for name, sql in queries.items()
        )
    )

    findings = cachetail.json("check")["findings"]

    def having(code):
        return {f["subject"].split('"')[-2] for f in findings if f["code"] == code}

    assert having("followed") == queries.keys()
    keyed = {name for name, sql in queries.items() if find_parts(sql)}
    assert (len(keyed), len(keyed - having("unknown-part"))) == (with_a_part, exact)
