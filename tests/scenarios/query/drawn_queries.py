"""Random SELECTs on drawn tables. Each has one right result, whatever the server's plan."""

import itertools
from dataclasses import dataclass, field, replace

from drawn_tables import DIGITS, GRADE, NUMBER, Domain, literal

FORMS = {
    *("JOIN", "LEFT JOIN", "RIGHT JOIN", "comma", "USING", "NATURAL", "nested join", "self-join"),
    *("cycle", "mixed types", "OR", "IN", "NOT IN", "EXISTS", "NOT EXISTS", "ANY or ALL", "scalar"),
    *("derived", "CTE", "recursive", "view", "UNION", "DISTINCT", "GROUP BY", "HAVING", "ROLLUP"),
    *("window", "inner LIMIT", "outer LIMIT", "star", "range", "hidden parameter"),
    *("0 parameters", "1 parameters", "2 parameters"),
}
MOST_KEYS = 100


@dataclass(frozen=True)
class Column:
    table: str
    name: str
    domain: Domain
    is_computed: bool = False
    # Which of several equal spellings it has is up to the server, as after GROUP BY.
    is_loose: bool = False

    def __str__(self):
        return f"{self.table}.{self.name}" if self.table else self.name


@dataclass
class Relation:
    """Something to read rows from. An equality with its first column restricts all its tables."""

    sql: str
    columns: list


@dataclass
class Query:
    """`is_joined` says that equalities join each of its tables to a parameter."""

    name: str
    is_joined: bool
    sql: str = ""
    views: list = field(default_factory=list)
    tables: set = field(default_factory=set)
    forms: set = field(default_factory=set)
    parameters: dict = field(default_factory=dict)  # the domains of those that the key shows
    hidden: str | None = None  # how the other parameter is written
    is_ordered: bool = False
    is_loose: bool = False

    @property
    def key(self):
        parts = [f"{{{name}}}" for name in self.parameters] + ["{*}"] * bool(self.hidden)
        return ":".join([self.name, "result", *parts])

    def instances(self):
        """Each key, with the statement whose result it holds."""
        marks = {f"{{{name}}}": domain.parameters for name, domain in self.parameters.items()}
        if self.hidden:
            marks[self.hidden] = [1, 3]
        for values in itertools.product(*marks.values()):
            sql = self.sql
            for mark, value in zip(marks, values, strict=True):
                sql = sql.replace(mark, literal(value))
            yield ":".join([self.name, "result", *map(str, values)]), sql


def commas(items):
    return ", ".join(map(str, items))


class Author:
    """Writes one query. The server may refuse it, as for an ambiguous name."""

    def __init__(self, rng, schema, name, is_joined):
        self.rng, self.schema = rng, schema
        self.query = Query(name, is_joined)
        self.is_free = not is_joined
        self.numbers = itertools.count()
        self.unaliased = set()
        self.compared = {}
        self.ctes = []
        self.in_view = False
        self.budget = rng.choice([0, 1, 1, 2, 2, 3])  # of subqueries

    def write(self):
        query, tie = self.query, None
        domain = self.key_domain()
        if query.is_joined or self.chance(0.75):
            tie = self.parameter(domain)
        query.sql = self.with_ctes(self.select([domain], tie=tie, is_top=True).sql)
        # A form may leave out a value that was drawn for it.
        query.parameters = {n: d for n, d in query.parameters.items() if f"{{{n}}}" in query.sql}
        query.forms.add(f"{len(query.parameters)} parameters")
        return query

    def chance(self, share):
        return self.rng.random() < share

    def note(self, form):
        self.query.forms.add(form)
        return form

    def may_nest(self, share):
        if self.budget == 0 or not self.chance(share):
            return False
        self.budget -= 1
        return True

    def key_domain(self):
        table = self.rng.choice(self.schema.tables)
        return table.columns[table.key[0]]

    def loosen(self, columns):
        self.query.is_loose |= any(column.domain.is_text for column in columns)
        return [replace(column, is_loose=column.domain.is_text) for column in columns]

    # Values

    def constant(self, domain):
        return literal(domain.draw(self.rng))

    def parameter(self, domain):
        """One of that domain, or a constant where there can be none."""
        known = self.query.parameters
        keys = len(domain.parameters)
        for name, own in known.items():
            keys *= len(own.parameters)
            if own is domain and not self.in_view:
                return f"{{{name}}}"
        if self.in_view or len(known) == 2 or (known and keys > MOST_KEYS):
            return self.constant(domain)
        name = "pq"[len(known)]
        known[name] = domain
        return f"{{{name}}}"

    def hidden_number(self):
        if self.in_view or self.query.hidden:
            return "2"
        self.note("hidden parameter")
        self.query.hidden = self.rng.choice(["?", "%s", "%d", ":most"])
        return self.query.hidden

    def joinable(self, columns):
        if self.is_free and self.chance(0.15):
            return self.rng.choice(columns)
        keys = [c for c in columns if c.domain.is_key and (self.is_free or not c.is_computed)]
        return self.rng.choice(keys or columns)

    def partner(self, column):
        """The domain of a column to compare it with."""
        if self.is_free and not column.is_loose and self.chance(0.12):
            other = self.rng.choice([self.key_domain(), DIGITS])
            if other is not column.domain and self.schema.having(other):
                self.note("mixed types")
                return other
        return column.domain

    # Conditions

    def equality(self, left, right):
        forms = ["{0} = {1}"] * 6 + ["{1} = {0}"] * 3 + ["({0} = {1})", "{0} IN ({1})"]
        if self.is_free and self.chance(0.25):
            forms = [
                "{0} <=> {1}",
                "{0} <=> {1}",
                "({0} = {1} OR {0} IS NULL)",
                "({0} = {1}) IS NOT FALSE",
                "({0} = {1}) IS TRUE",
                "NOT {0} <> {1}",
                "NOT {0} = {1}",
                "({0}, 1) = ({1}, 1)",
                "COALESCE({0}, {1}) = {1}",
                "{0} = {1} = 0",
                "{0} < {1}",
                "{1} < {0}",
                "{0} BETWEEN {1} AND {1}",
            ]
        # MySQL 8.4 may find NULLs for `a = b AND a <=> b`, so a pair is compared in one way.
        pair = frozenset(str(side).rpartition(".")[2] for side in (left, right))
        form = self.rng.choice(forms)
        first = self.compared.setdefault(pair, form)
        form = first if "<=>" in first + form else form
        if " < " in form:
            self.note("range")
        return form.format(left, right)

    def test(self, column):
        domain = column.domain
        one, two = self.constant(domain), self.constant(domain)
        if domain in (GRADE, NUMBER) and self.chance(0.15):
            return f"{column} {self.rng.choice(['=', '>=', '<>'])} {self.hidden_number()}"
        if self.chance(0.3 if self.is_free else 0.15 * (domain is GRADE)):
            one = self.parameter(domain)
            if self.chance(0.7):
                return self.equality(column, one)
        forms = ["{0} IS NOT NULL", "{0} <> {1}", "{0} >= {1}", "{0} NOT IN ({1}, {2})"]
        if not domain.is_key:
            forms += ["{0} = {1}", "{0} IN ({1}, {2})"] * 2
        if self.is_free:
            forms += ["{0} IS NULL", "{0} IS NULL", "{0} BETWEEN {1} AND {2}", "{0} IN ({1}, {2})"]
        return self.rng.choice(forms).format(column, one, two)

    def condition(self, columns, outer=()):
        if self.may_nest(0.55):
            return self.subquery_condition(columns, outer)
        if self.chance(0.2):
            forms = ["({} OR {})"] * 3 + ["NOT ({} AND {})", "NOT ({} OR {})", "({} XOR {})"]
            form = self.rng.choice(forms if self.is_free else forms[:1])
            self.note("OR")
            return form.format(self.condition(columns, outer), self.condition(columns, outer))
        column = self.rng.choice(columns)
        others = [
            other
            for other in [*columns, *outer]
            if other.domain is column.domain and other.table != column.table
        ]
        if others and self.chance(0.5 if column.domain is GRADE or self.is_free else 0):
            self.note("cycle")
            return self.equality(column, self.rng.choice(others))
        return self.test(self.bare(column, columns))

    def bare(self, column, columns):
        """Perhaps without its table's name."""
        is_unique = [other.name for other in columns].count(column.name) == 1
        return replace(column, table="") if is_unique and self.chance(0.2) else column

    def subquery_condition(self, columns, outer):
        forms = ["IN", "EXISTS", "NOT EXISTS", "scalar"] + [
            "NOT IN",
            "ANY or ALL",
        ] * 2 * self.is_free
        form = self.note(self.rng.choice(forms))
        scope = [*columns, *outer]
        column = self.joinable(scope if self.is_free else columns)
        if form == "scalar":
            return (
                f"{self.scalar(scope)} {self.rng.choice(['>=', '<>', '<'])} {self.constant(GRADE)}"
            )
        if "EXISTS" in form:
            return f"{form} ({self.select([self.partner(column)], column, scope).sql})"
        if form == "ANY or ALL":
            form = self.rng.choice(["= ANY", "<> ALL", "> ALL", "< SOME", "= ALL", "<> ANY"])
        inner = self.select([self.partner(column)], outer=scope, width=1, may_limit=False)
        suffix = " IS NULL" if self.is_free and self.chance(0.1) else ""
        return f"({column} {form} ({inner.sql})){suffix}"

    def scalar(self, columns):
        self.note("scalar")
        column = self.joinable(columns)
        tie = None if self.is_free and self.chance(0.2) else column
        rows = self.rows(self.partner(column), tie, columns)
        numbers = [c for c in rows.columns if c.domain in (NUMBER, GRADE)]
        if numbers and self.chance(0.3):
            wanted = self.rng.choice(numbers)
            order = self.order([wanted], rows.columns)
            return f"(SELECT {wanted} {rows.sql} {order} LIMIT 1)"
        return f"(SELECT {self.aggregate(rows.columns)} {rows.sql})"

    # FROM and WHERE

    def table(self, domain, table=None):
        table = table or self.rng.choice(self.schema.having(domain))
        if table in self.query.tables:
            self.note("self-join")
        self.query.tables.add(table)
        sql = self.rng.choice(["{}", "{}", "app.{}", "`app`.`{}`"]).format(table.name)
        if table not in self.unaliased and self.chance(0.25):
            self.unaliased.add(table)
            alias = table.name
        else:
            alias = f"a{next(self.numbers)}"
            sql += self.rng.choice([" ", " AS "]) + alias
        first = self.rng.choice(table.named(domain))
        names = sorted(table.columns, key=lambda name: name != first)
        return Relation(sql, [Column(alias, name, table.columns[name]) for name in names])

    def source(self, domain, tie=None):
        """A table or a subquery; and `tie`, unless the subquery has taken it."""
        alias = f"a{next(self.numbers)}"
        again = [cte for cte in self.ctes if cte.columns[0].domain is domain]
        if self.is_free and again and self.chance(0.4):
            cte = self.rng.choice(again)
            sql, columns = cte.columns[0].table, cte.columns
        elif self.may_nest(0.3):
            forms = ["derived", "derived", "CTE", "view"] + ["recursive"] * self.is_free
            form = self.note(self.rng.choice(forms))
            inner = None
            if form != "view" and isinstance(tie, str) and self.chance(0.5):
                inner, tie = tie, None
            sql, columns = self.subquery(form, domain, inner)
        else:
            return self.table(domain), tie
        return Relation(f"{sql} {alias}", [replace(c, table=alias) for c in columns]), tie

    def subquery(self, form, domain, tie):
        name = f"{self.query.name}_{next(self.numbers)}"
        if form == "view":
            outside, self.ctes, self.in_view = (self.ctes, self.in_view), [], True
            inner = self.select([domain])
            self.query.views.append(f"CREATE OR REPLACE VIEW {name} AS {self.with_ctes(inner.sql)}")
            self.ctes, self.in_view = outside
            return name, inner.columns
        inner = (
            self.recursion(name, domain, tie) if form == "recursive" else self.select([domain], tie)
        )
        if form == "derived":
            return f"({inner.sql})", inner.columns
        columns = [replace(column, table=name) for column in inner.columns]
        if self.chance(0.3):
            columns = [replace(column, name=f"r{n}") for n, column in enumerate(columns)]
        listed = f" ({commas(c.name for c in columns)})" if columns[0].name == "r0" else ""
        if form == "recursive" and listed:
            inner.sql = inner.sql.replace(f"{name}.c", f"{name}.r")
        self.ctes.append(Relation(f"{name}{listed} AS ({inner.sql})", columns))
        return name, columns

    def recursion(self, name, domain, tie):
        start, step = self.table(domain), self.table(domain)
        where = f" WHERE {self.equality(start.columns[0], tie)}" if tie else ""
        first, onward = (
            self.rng.choice([c for c in relation.columns if c.domain is domain])
            for relation in (start, step)
        )
        root = self.rng.choice([f"{name}.c0", onward])
        sql = (
            f"SELECT {start.columns[0]} AS c0, {first} AS c1, 1 AS c2 FROM {start.sql}{where}"
            f" UNION ALL SELECT {root}, {onward}, {name}.c2 + 1 FROM {name} JOIN {step.sql}"
            f" ON {step.columns[0]} = {name}.c1 WHERE {name}.c2 < 3"
        )
        return Relation(
            sql, [Column("", f"c{n}", d) for n, d in enumerate([domain, domain, GRADE])]
        )

    def with_ctes(self, sql):
        keyword = "WITH RECURSIVE" if "recursive" in self.query.forms else "WITH"
        return f"{keyword} {commas(cte.sql for cte in self.ctes)} {sql}" if self.ctes else sql

    def join(self, left, outer):
        column = self.joinable(left.columns)
        right, _ = self.source(self.partner(column))
        if self.chance(0.08):
            self.note("nested join")
            right = self.join(right, outer)
            right.sql = f"({right.sql})"
        columns = left.columns + right.columns
        kind = self.note(self.rng.choice(["JOIN"] * 4 + ["LEFT JOIN"] * 4 + ["RIGHT JOIN"]))
        names = [other.name for other in left.columns]
        shared = [other.name for other in right.columns if other.name in names]
        if right.columns[0].name == column.name and all(names.count(n) == 1 for n in shared):
            # Subqueries' columns of one name may be of any two domains.
            is_plain = all(name[0] not in "cr" for name in shared)
            if is_plain and self.chance(0.25):
                return Relation(f"{left.sql} {self.note('NATURAL')} {kind} {right.sql}", columns)
            if self.chance(0.5):
                using = f"{self.note('USING')} ({column.name})"
                return Relation(f"{left.sql} {kind} {right.sql} {using}", columns)
        on = [self.equality(right.columns[0], column)]
        if self.chance(0.4 if self.is_free else 0.15):
            on.append(self.condition(columns if self.is_free else right.columns, outer))
        return Relation(f"{left.sql} {kind} {right.sql} ON {' AND '.join(on)}", columns)

    def rows(self, domain, tie, outer):
        """FROM and WHERE. `tie` is a parameter or an outer column, for a column to equal."""
        rows, tie = self.source(domain, tie)
        where = []
        for _ in range(self.rng.choice([0, 0, 0, 1] if outer else [0, 1, 1, 2])):
            rows = self.join(rows, outer)
        if self.chance(0.12):
            self.note("comma")
            column = self.joinable(rows.columns)
            right, _ = self.source(self.partner(column))
            where.append(self.equality(column, right.columns[0]))
            rows = Relation(f"{rows.sql}, {right.sql}", rows.columns + right.columns)
        if tie:
            where.append(self.tied(rows.columns, tie))
        for _ in range(self.rng.choice([0, 0, 1] if outer else [0, 1, 1, 1 + self.is_free])):
            where.append(self.condition(rows.columns, outer))
        self.rng.shuffle(where)
        sql = f"FROM {rows.sql}" + (f" WHERE {' AND '.join(where)}" if where else "")
        return Relation(sql, rows.columns)

    def tied(self, columns, tie):
        first = columns[0]
        alike = [column for column in columns if column.domain is first.domain]
        twins = [
            c for c in alike[1:] if self.is_free or (c.table == first.table and c.name[0] in "kou")
        ]
        if twins and self.chance(0.25):
            self.note("OR")
            return f"({self.equality(first, tie)} OR {self.equality(self.rng.choice(twins), tie)})"
        column = self.rng.choice(alike) if self.is_free else first
        return self.equality(self.bare(column, columns), tie)

    # SELECT

    def aggregate(self, columns):
        column = self.rng.choice(columns)
        forms = ["COUNT(*)", "COUNT({})", "COUNT(DISTINCT {})"]
        if not column.domain.is_text:
            forms += ["SUM({})", "MAX({})", "MIN({})"]
        return self.rng.choice(forms).format(column)

    def order(self, shown, columns=()):
        """Rows that it leaves tied look the same."""
        terms = [self.rng.choice(columns)] if columns else []
        terms += self.rng.sample(shown, len(shown))
        return "ORDER BY " + commas(f"{term}{self.rng.choice(['', ' DESC'])}" for term in terms)

    def window(self, shown, columns, is_tied):
        self.note("window")
        partition = shown[:1]
        if self.chance(0.5 if self.is_free or is_tied else 0):
            partition = self.rng.sample(columns, self.rng.randint(0, 1))
        over = f"PARTITION BY {commas(partition)} " if partition else ""
        function = self.rng.choice(["ROW_NUMBER()", "RANK()", "COUNT(*)"])
        if function != "COUNT(*)":
            over += self.order(shown, columns)
        return f"{function} OVER ({over})"

    def pick(self, columns, domain):
        found = [column for column in columns if column.domain is domain]
        return self.rng.choice(found) if found else Column("", "NULL", domain, is_computed=True)

    def block(self, domains, tie, outer, width, may_limit, is_top):
        """One SELECT, whose columns begin with `domains`."""
        rows = self.rows(domains[0], tie, outer)
        shown = [rows.columns[0], *(self.pick(rows.columns, domain) for domain in domains[1:])]
        more = self.rng.randint(1, 3) if width is None else 0
        shown += self.rng.choices(rows.columns, k=more)
        if self.is_free and self.chance(0.3):
            shown[0] = self.pick(rows.columns, domains[0])
        read = [column for column in dict.fromkeys(shown) if column.table]
        forms = ["plain"] * 5 + ["DISTINCT", "GROUP BY", "GROUP BY"] + ["window"] * 2 * bool(more)
        form = self.rng.choice(forms)
        computed, tail, is_rollup = [], "", False
        if form == "GROUP BY":
            if more:
                shown = read = read[: self.rng.randint(1, 2)]
                computed.append(self.aggregate(rows.columns))
            tail = f" {self.note(form)} {commas(read)}"
            # MariaDB 10.11 crashes on some ROLLUPs inside IN.
            if is_rollup := not outer and self.chance(0.3 if self.is_free or tie else 0):
                tail += f" WITH {self.note('ROLLUP')}"
            if self.chance(0.3):
                having = f"{self.aggregate(rows.columns)} {self.rng.choice(['>=', '<='])} 1"
                if self.is_free and self.chance(0.5):
                    having = self.test(replace(shown[0], table="", name="c0"))
                tail += f" {self.note('HAVING')} {having}"
        elif form == "window":
            computed.append(self.window(read, rows.columns, tie is not None))
        elif more and self.may_nest(0.35):
            computed.append(self.scalar(rows.columns))
        elif more and self.chance(0.15):
            computed.append(f"CASE WHEN {self.condition(rows.columns, outer)} THEN 1 ELSE 2 END")
        is_limited = may_limit and not is_rollup and self.chance(0.25 if self.is_free or tie else 0)
        if form != "plain" or is_limited:
            shown = self.loosen(shown)
        shown += [Column("", sql, NUMBER, is_computed=True) for sql in computed]
        names = [f"c{number}" for number in range(len(shown))]
        items = commas(f"{column} AS {name}" for column, name in zip(shown, names, strict=True))
        if is_limited:
            tail += " " + self.limit(names, rows.columns if form == "plain" else (), is_top)
        elif is_top and form == "plain" and self.chance(0.2):
            self.note("star")
            items = self.rng.choice(["*", f"{self.rng.choice(rows.columns).table}.*"])
        distinct = f"{self.note(form)} " if form == "DISTINCT" else ""
        columns = [replace(c, table="", name=name) for c, name in zip(shown, names, strict=True)]
        return Relation(f"SELECT {distinct}{items} {rows.sql}{tail}", columns)

    def limit(self, names, columns, is_top):
        self.note("outer LIMIT" if is_top else "inner LIMIT")
        self.query.is_ordered |= is_top
        count = self.hidden_number() if self.chance(0.3) else self.rng.randint(2, 6)
        offset = " OFFSET 1" if self.is_free and self.chance(0.2) else ""
        return f"{self.order(names, columns)} LIMIT {count}{offset}"

    def select(self, domains, tie=None, outer=(), width=None, may_limit=True, is_top=False):
        if not self.may_nest(0.12):
            return self.block(domains, tie, outer, width, may_limit, is_top)
        first = self.block(domains, tie, outer, width, False, False)
        if self.is_free and self.chance(0.2):
            tie = None
        domains = [column.domain for column in first.columns]
        second = self.block(domains, tie, outer, len(domains), False, False)
        operators = ["UNION", "UNION ALL"] * 2
        if self.is_free and not outer:  # MySQL 8.4 gets a correlated EXCEPT wrong.
            operators += ["EXCEPT", "INTERSECT"]
        self.note("UNION")
        sql = f"{first.sql} {self.rng.choice(operators)} {second.sql}"
        if may_limit and self.chance(0.25 if self.is_free or tie else 0):
            sql += " " + self.limit([column.name for column in first.columns], (), is_top)
        columns = [
            replace(one, is_computed=one.is_computed or other.is_computed)
            for one, other in zip(first.columns, second.columns, strict=True)
        ]
        return Relation(sql, self.loosen(columns))
