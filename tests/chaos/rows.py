"""The data: numbered rows, each with one key.

Only the index knows the keys of lists, and those of logins, which readers spell in capitals. Those
of profiles are named for an owner, whom cachetail has to look up.
"""

from stack import MySQL, mapping

COUNT = 12_000
ABSENT = "no such row"
MAPPINGS = (
    mapping("items", "item:{id}"),
    mapping("lists", "list:{id}:page:{*}"),
    mapping("logins", "login:{name}"),
    mapping(
        "profiles", "profile:{owner}", keys_from="SELECT owner FROM app.owners WHERE profile = {id}"
    ),
)
TABLES = ("items", "lists", "logins", "profiles")
BYSTANDERS = {f"item:{number}:session" for number in range(100)}
# A profile that the application neither reads nor writes.
SPARE_PROFILE = 5 * COUNT


def table(row: int) -> str:
    if row % 11 < 3:
        return "lists" if row % 11 else "logins"
    return "profiles" if row % 5 == 0 else "items"


def is_read_slowly(row: int) -> bool:
    return row % 8 == 3


def owner(profile: int) -> int:
    return 1_000_000 + profile


def key(row: int) -> str:
    keys = {
        "items": f"item:{row}",
        "lists": f"list:{row}:page:1",
        "logins": f"login:BOB{row}",
        "profiles": f"profile:{owner(row)}",
    }
    return keys[table(row)]


def create(mysql: MySQL) -> None:
    for name in TABLES:
        present = (row for row in range(COUNT) if table(row) == name and row % 7)
        mysql.sql(
            f"CREATE TABLE {name} (id INT PRIMARY KEY, value VARCHAR(40) DEFAULT 'first')",
            f"INSERT INTO {name} (id) VALUES {', '.join(f'({row})' for row in present)}",
        )
    mysql.sql("ALTER TABLE logins ADD name VARCHAR(20) AS (CONCAT('Bob', id)) STORED")
    profiles = [row for row in (*range(COUNT), SPARE_PROFILE) if table(row) == "profiles"]
    mysql.sql(
        "CREATE TABLE owners (profile INT PRIMARY KEY, owner INT NOT NULL)",
        f"INSERT INTO owners VALUES {', '.join(f'({row}, {owner(row)})' for row in profiles)}",
    )


def truth(mysql: MySQL) -> dict[str, str]:
    """What each key would hold if it were loaded now."""
    mysql.end_session()  # it may have been restarted
    values = dict(mysql.sql(" UNION ALL ".join(f"SELECT id, value FROM {t}" for t in TABLES)))
    return {key(row): values.get(row, ABSENT) for row in range(COUNT)}
