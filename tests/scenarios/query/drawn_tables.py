"""Random tables, and random transactions on them."""

from dataclasses import dataclass, field

CASELESS = [
    "VARCHAR(8)",
    "VARCHAR(8) COLLATE utf8mb4_general_ci",
    "VARCHAR(8) COLLATE utf8mb4_unicode_ci",
    "VARCHAR(8) CHARACTER SET latin1",
]
BINARY = ["VARCHAR(8) COLLATE utf8mb4_bin", "VARBINARY(8)"]
ACTIONS = ["CASCADE", "CASCADE", "SET NULL", "RESTRICT"]


def literal(value):
    return "NULL" if value is None else repr(value)


@dataclass(eq=False)
class Domain:
    """A type and its values. Columns of one domain are those that make sense to join."""

    type: str
    values: list
    # Other spellings of some values, which the collation may take for equal.
    spellings: dict = field(default_factory=dict)
    is_key: bool = False

    @property
    def is_text(self):
        return "(" in self.type

    @property
    def parameters(self):
        return self.values + list(self.spellings.values())

    def spell(self, rng, value):
        return self.spellings.get(value, value) if rng.random() < 0.4 else value

    def draw(self, rng):
        return self.spell(rng, rng.choice(self.values))


GRADE = Domain("TINYINT", [1, 2, 3])
NUMBER = Domain("INT", list(range(8)))
WORD = Domain(CASELESS[1], ["red", "green", "blue"], {"red": "RÉD"})
# Texts that equal a number, and are not spelled as it is.
DIGITS = Domain(CASELESS[1], ["1", "01", "2", "2.0", "3", " 3", "4", "5"])


def draw_key_domain(rng, size):
    kind = rng.choice(["integer", "integer", "caseless", "binary"])
    if kind == "integer":
        return Domain(rng.choice(["INT", "BIGINT UNSIGNED"]), list(range(size)), is_key=True)
    values = [f"e{number}" for number in range(size)]
    if kind == "binary":
        values[-3:] = ["E0", "E1", "é2"]
        return Domain(rng.choice(BINARY), values, {"e3": "e3 "}, is_key=True)
    spellings = {"e0": "E0", "e1": "E1", "e2": "é2", "e3": "e3 "}
    return Domain(rng.choice(CASELESS), values, spellings, is_key=True)


@dataclass(eq=False)
class Link:
    columns: list
    parent: "Table"
    actions: str | None  # of its foreign key, if it has one


@dataclass(eq=False)
class Table:
    name: str
    columns: dict  # each name's domain
    key: list
    is_unique: bool
    links: list = field(default_factory=list)

    def named(self, domain):
        return [name for name, own in self.columns.items() if own is domain]

    def definition(self):
        lines = [f"{name} {domain.type}" for name, domain in self.columns.items()]
        if self.is_unique:
            lines.append(f"PRIMARY KEY ({', '.join(self.key)})")
        for link in self.links:
            if link.actions:
                lines.append(
                    f"FOREIGN KEY ({', '.join(link.columns)}) REFERENCES {link.parent.name}"
                    f" ({', '.join(link.parent.key)}) {link.actions}"
                )
        return f"CREATE TABLE {self.name} ({', '.join(lines)})"


class Schema:
    """A link has the name of the key that it leads to, for USING and NATURAL; a second link to
    the same table, or one to its own, has another."""

    def __init__(self, rng, size):
        self.rng, self.size = rng, size
        self.tables = []
        shapes = ["composite", "none", *["single"] * rng.randint(2, 3)]
        rng.shuffle(shapes)
        for number, shape in enumerate(["single", *shapes]):
            self.tables.append(self.draw_table(number, shape))

    def draw_table(self, number, shape):
        rng = self.rng
        columns = {f"k{number}": draw_key_domain(rng, self.size)}
        if shape == "composite":
            columns[f"part{number}"] = GRADE
        table = Table(f"t{number}", columns, list(columns), shape != "none")
        if number > 0:
            self.link(table, rng.choice(self.tables), "")
            self.link(table, rng.choice(self.tables), rng.choice(["", "other_"]))
        if number == 0 or rng.random() < 0.2:
            self.link(table, table, "up_")
        columns |= {f"n{number}": NUMBER, f"word{number}": WORD}
        columns[rng.choice(["grade", f"grade{number}"])] = GRADE
        if rng.random() < 0.4:
            columns[f"digits{number}"] = DIGITS
        return table

    def link(self, table, parent, prefix):
        if prefix + parent.key[0] in table.columns:
            prefix = "other_"
        table.columns |= {prefix + name: parent.columns[name] for name in parent.key}
        actions = None
        if parent.is_unique and self.rng.random() < 0.5:
            actions = "ON DELETE {} ON UPDATE {}".format(*self.rng.choices(ACTIONS, k=2))
        table.links.append(Link([prefix + name for name in parent.key], parent, actions))

    def having(self, domain):
        return [table for table in self.tables if table.named(domain)]

    def links_to(self, parent):
        return [(t, link) for t in self.tables for link in t.links if link.parent is parent]


def listed(row, separator):
    return separator.join(f"{name} = {literal(value)}" for name, value in row.items())


def matching(row):
    return listed(row, " AND ").replace(" = NULL", " IS NULL")


class Writer:
    """Draws statements for the rows in `rows`, a list of dicts for each table. The server may
    refuse one, for a duplicate or a foreign key."""

    def __init__(self, rng, schema):
        self.rng, self.schema = rng, schema
        self.rows = {table: [] for table in schema.tables}

    def value(self, table, name):
        may_be_null = name not in table.key or not table.is_unique
        is_null = may_be_null and self.rng.random() < 0.12
        return None if is_null else table.columns[name].draw(self.rng)

    def key_of_some_row(self, table):
        row = self.rng.choice(self.rows[table]) if self.rows[table] else self.new_key(table)
        return {name: row[name] for name in table.key}

    def new_key(self, table):
        taken = [{name: row[name] for name in table.key} for row in self.rows[table]]
        keys = [{name: self.value(table, name) for name in table.key} for _ in range(20)]
        return next((key for key in keys if key not in taken or not table.is_unique), keys[0])

    def pointing(self, link, key):
        domains = (link.parent.columns[name] for name in key)
        values = (d.spell(self.rng, v) for d, v in zip(domains, key.values(), strict=True))
        return dict(zip(link.columns, values, strict=True))

    def new_link(self, table, link):
        if self.rng.random() < (0.5 if link.parent is table else 0.1):
            return dict.fromkeys(link.columns)
        is_orphan = not link.actions and self.rng.random() < 0.15
        return self.pointing(
            link, (self.new_key if is_orphan else self.key_of_some_row)(link.parent)
        )

    def insert(self, table, given=None, verb="INSERT"):
        row = {name: self.value(table, name) for name in table.columns} | self.new_key(table)
        for link in table.links:
            row |= self.new_link(table, link)
        return [f"{verb} INTO {table.name} SET {listed(row | (given or {}), ', ')}"]

    def replace(self, table):
        return self.insert(table, self.key_of_some_row(table), "REPLACE")

    def some_rows(self, table):
        count = self.rng.choice([1, 1, 1, 2, 3])
        return " OR ".join(matching(self.key_of_some_row(table)) for _ in range(count))

    def delete(self, table):
        return [f"DELETE FROM {table.name} WHERE {self.some_rows(table)}"]

    def update(self, table):
        linked = [name for link in table.links for name in link.columns]
        name = self.rng.choice([n for n in table.columns if n not in table.key + linked])
        value = literal(self.value(table, name))
        return [f"UPDATE {table.name} SET {name} = {value} WHERE {self.some_rows(table)}"]

    def relink(self, table):
        link = listed(self.new_link(table, self.rng.choice(table.links)), ", ")
        return [f"UPDATE {table.name} SET {link} WHERE {self.some_rows(table)}"]

    def rekey(self, table, old=None, new=None):
        old, new = old or self.key_of_some_row(table), new or self.new_key(table)
        return [f"UPDATE {table.name} SET {listed(new, ', ')} WHERE {matching(old)}"]

    def rekey_family(self, table):
        old, new = self.key_of_some_row(table), self.new_key(table)
        statements = self.rekey(table, old, new)
        for child, link in self.schema.links_to(table):
            statements += self.rekey(child, self.pointing(link, old), self.pointing(link, new))
        return statements

    def insert_family(self, table):
        key = self.new_key(table)
        statements = self.insert(table, key)
        for child, link in self.schema.links_to(table):
            statements += self.insert(child, self.pointing(link, key))
        return statements

    def delete_family(self, table):
        key = self.key_of_some_row(table)
        statements = [f"DELETE FROM {table.name} WHERE {matching(key)}"]
        for child, link in self.schema.links_to(table):
            statements.append(
                f"DELETE FROM {child.name} WHERE {matching(self.pointing(link, key))}"
            )
        self.rng.shuffle(statements)
        return statements

    def change_path(self, table):
        """Changes a row, its parent and that one's parent, which together carry a join."""
        statements, rows = [], self.rows[table]
        while rows and len(statements) < 3:
            row, link = self.rng.choice(rows), self.rng.choice(table.links)
            key = {name: row[name] for name in table.key}
            statements += self.rng.choice(
                [
                    [f"DELETE FROM {table.name} WHERE {matching(key)}"],
                    self.rekey(table, key, self.new_link(table, self.rng.choice(table.links))),
                    self.rekey(table, key),
                ]
            )
            table, wanted = link.parent, [row[name] for name in link.columns]
            rows = [r for r in self.rows[table] if [r[name] for name in table.key] == wanted]
        return statements

    def transaction(self):
        """Most are small, since one change may evict the key that another has missed."""
        kinds = [self.insert] * 3 + [self.update] * 5 + [self.relink] * 3
        kinds += [self.delete, self.replace, self.rekey, self.change_path, self.change_path]
        kinds += [self.insert_family, self.delete_family, self.rekey_family]
        steps = self.rng.choices(kinds, k=self.rng.choice([1, 1, 2, 4]))
        return [line for step in steps for line in step(self.rng.choice(self.schema.tables))]
