"""The cores, src/*/core, only decide: they have no clock, thread, socket, lock or log."""

import graphlib
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from .references import Symbol
from .sources import c_files, includes

T = TypeVar("T", bound=Hashable)

FORBIDDEN_HEADER = re.compile(
    r"""
      (.*/)?(\w*connections?|socket|tls|worker|pool|mailbox|waker|log|metrics)\.h
    | .*/(journal/journal|mysql/(sql|server|dump|poller|snapshot|view)|redis/router)\.h
    | (pthread|threads|poll|netdb|sqlite3|(mysql/)?mysql)\.h
    | (hiredis|librdkafka|event2|systemd)/.*
    """,
    re.VERBOSE,
)

# All that a core may reach outside our own code. A function belongs here if it cannot wait, and if
# nothing but its arguments decides its result. Interned strings and reference counts pass for
# that. So do iconv's tables and values that are computed once, which are constants but for when
# they are loaded, and a thread's own scratch buffers.
PURE = re.compile(
    r"""
      mem(chr|rchr|cmp|cpy|pcpy|mem|move|set)
    | str(n?(case)?cmp|n?len|r?chr|chrnul|c?spn|pbrk|(case)?str|n?cpy|to(u?ll?|d|f))
    | v?snprintf | (__isoc\d+_)?(sscanf|strtou?ll?) | qsort(_r)? | bsearch | l*abs | free
    | (ceil|floor|l*round|trunc|fabs|pow|exp2?|log(2|10)?|sqrt|ldexp|fmod|fmin|fmax)f?
    | __errno_location | __stack_chk_(fail|guard) | __tls_get_addr | _GLOBAL_OFFSET_TABLE_
    | __(popcount|clz|ctz|u?div|u?mod)[dt]i[23] | __aarch64_(ldadd|cas|swp)\w+

    | g_(try_)?(malloc0?|realloc)(_n)? | g_free | g_memdup2 | g_slice_(alloc0?|free1|copy)
    | g_(array|ptr_array|byte_array|bytes|hash_table|queue|s?list|tree|sequence|string)_\w+
    | g_(ascii|utf8|unichar|checksum|base64|str|direct|int|int64|pattern|regex|match_info)_\w+
    | g_str(n?dup(v|_v?printf)?|nfill|concat|joinv?|split(_set)?|freev|v_\w+|cmp0|lcpy|r?str(_len)?)
    | g_str(chug|chomp|delimit|canon|reverse|escape|compress) | g_v?snprintf | g_qsort_with_data
    | g_compute_checksum_for_\w+ | g_private_[gs]et
    | g_(error_\w+|set_error(_literal)?|(clear|prefix|propagate(_prefixed)?)_error)
    | g_clear_(pointer|s?list) | g_assertion_message\w* | g_quark_\w+ | g_intern_\w+
    | g_(atomic_)?(rc_box|ref_count)_\w+ | g_ref_string_\w+ | g_once_\w+
    | g_rand_(new_with_seed(_array)?|set_seed|copy|free|int(_range)?|double(_range)?)

    | g?_?iconv(_open|_close)? | gmtime_r | protobuf_c_\w+ | pb__\w+
    | ZSTD_\w+ | libdeflate_\w+ | crc32(_z)? | inflate\w* | uncompress2?
    """,
    re.VERBOSE,
)

# Columns are interned and counted. As with g_intern_string(), the table's lock cannot be observed.
INTERNING = {
    Symbol(Path("src/binlog/column.c"), f".text.column_{verb}") for verb in ("copy", "free")
}
INTERNING_LOCK = re.compile(r"\.text\.(g_mutex_locker_new|glib_autoptr_cleanup_GMutexLocker)")


def is_core(path: Path | None) -> bool:
    return path is not None and path.parts[0] == "src" and path.parts[2:3] == ("core",)


def shortest_chains(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> dict[T, list[T]]:
    """For all that can be reached, a shortest way there from one of `starts`."""
    chains = {start: [start] for start in starts}
    pending = deque(chains)
    while pending:
        here = pending.popleft()
        for there in sorted(step(here), key=str):
            if there not in chains:
                chains[there] = [*chains[here], there]
                pending.append(there)
    return chains


def check_core_includes(root: Path) -> Iterator[str]:
    def included(header: Path | str) -> list[Path | str]:
        if isinstance(header, str) or FORBIDDEN_HEADER.fullmatch(str(header)):
            return []
        return [include.path or include.spelling for include in includes(root, header)]

    cores: list[Path | str] = [path for path in c_files(root, "src") if is_core(path)]
    for header, chain in shortest_chains(cores, included).items():
        if FORBIDDEN_HEADER.fullmatch(str(header)):
            yield f"a core must not include {header}: {' -> '.join(map(str, chain))}"


def check_core_calls(uses: dict[Symbol, set[Symbol]]) -> Iterator[str]:
    """A function that is handed to a core from outside is not seen."""

    def used_by(user: Symbol) -> Iterator[Symbol]:
        for used in uses.get(user, ()):
            if not (user in INTERNING and INTERNING_LOCK.fullmatch(used.section)):
                yield used

    cores = sorted(symbol for symbol in uses if is_core(symbol.source))
    for symbol, chain in shortest_chains(cores, used_by).items():
        if symbol.source is None and not PURE.fullmatch(symbol.section):
            yield (
                f"a core reaches {symbol}, which is not in PURE in tests/lint/cores.py:\n    "
                + "\n    -> ".join(map(str, chain))
            )


def check_core_circles(uses: dict[Symbol, set[Symbol]]) -> Iterator[str]:
    """Shows one circle at a time."""
    calls: dict[Path | None, dict[Path | None, str]] = defaultdict(dict)
    for user in sorted(symbol for symbol in uses if is_core(symbol.source)):
        for used in sorted(uses[user], key=str):
            if is_core(used.source) and used.source != user.source:
                calls[user.source].setdefault(used.source, f"{user} -> {used}")
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as circle:
        files = circle.args[1][::-1]
        steps = (calls[user][used] for user, used in itertools.pairwise(files))
        yield "files of a core call each other in a circle:\n    " + "\n    ".join(steps)
