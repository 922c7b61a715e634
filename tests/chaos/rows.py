"""The data: numbered rows, each with one key. A few keys are known only to a sweep."""

from stack import MySQL, mapping

COUNT = 12_000
ABSENT = "no such row"
MAPPINGS = (mapping("items", "item:{id}"), mapping("lists", "list:{id}:page:{*}"))
TABLES = ("items", "lists")
BYSTANDERS = {f"item:{number}:session" for number in range(100)}


def table(row: int) -> str:
    return "lists" if row % 51 == 0 else "items"


def key(row: int) -> str:
    return f"list:{row}:page:1" if table(row) == "lists" else f"item:{row}"


def create(mysql: MySQL) -> None:
    for name in TABLES:
        present = (row for row in range(COUNT) if table(row) == name and row % 7)
        mysql.sql(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, value VARCHAR(40) DEFAULT 'first')",
            f"INSERT INTO {name} (id) VALUES {', '.join(f'({row})' for row in present)}",
        )


def truth(mysql: MySQL) -> dict[str, str]:
    """What each key would hold if it were loaded now."""
    mysql.end_session()  # it may have been restarted
    values = dict(mysql.sql(" UNION ALL ".join(f"SELECT id, value FROM {t}" for t in TABLES)))
    return {key(row): values.get(row, ABSENT) for row in range(COUNT)}
