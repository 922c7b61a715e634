"""Each rule of tests/lint, on a small tree that breaks it."""

import os
import subprocess
import sys

import pytest

from stack.cachetail import ROOT


@pytest.fixture
def lint(tmp_path):
    """lint({path: text}) compiles a tree as `make lint-structure` does, and returns its faults."""

    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for source in tmp_path.glob("src/**/*.c"):
            flags = ["-O0", "-ffunction-sections", "-fdata-sections", f"-I{tmp_path}/include"]
            subprocess.run(["cc", *flags, "-c", source], cwd=source.parent, check=True)
        done = subprocess.run(
            [sys.executable, "-m", "lint", "."],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr and done.returncode == bool(done.stderr), done.stderr
        return " ".join(done.stderr.split())

    return run


def test_a_tree_that_keeps_the_rules_passes(lint):
    assert not lint(
        {
            "include/cachetail/base/time.h": "typedef struct Timer Timer; long twice(long);",
            "src/base/time.c": """
                #include "cachetail/base/time.h"
                #include <time.h>
                struct Timer { long at; }; /* typedef int Timer; */
                long twice(long duration) { return 2 * duration; }
                long now(void) { return time(0); }""",
            "src/target/common.h": "typedef struct Timer Timer;",
            "src/target/core/a.c": """
                #include "../common.h"
                #include "cachetail/base/time.h"
                #include <string.h>
                long a(const char *text) { return twice(strlen(text)); }""",
            "src/target/core/b.c": 'long a(const char *); long b(void) { return a("b"); }',
        }
    )


@pytest.mark.parametrize(
    ("path", "header", "fault"),
    [
        ("src/base/a.c", "cachetail/ops/public.h", "base includes ops"),
        ("src/journal/kafka/a.c", "cachetail/ops/public.h", "journal includes ops"),
        ("include/cachetail/base/a.h", "../ops/public.h", "base includes ops"),
        ("src/serve/deep/a.c", "../../ops/check/private.h", "a private header of ops"),
        ("include/cachetail/ops/a.h", "../../../src/ops/check/private.h", "a private header"),
        ("src/novel/a.c", "cachetail/ops/public.h", "novel is not a layer"),
    ],
)
def test_an_include_must_follow_the_layers(lint, path, header, fault):
    headers = {"include/cachetail/ops/public.h": "", "src/ops/check/private.h": ""}
    assert fault in lint(headers | {path: f'#include "{header}"'})


@pytest.mark.parametrize(
    "header", ["base/log.h", "base/mailbox.h", "journal/journal.h", "redis/connection.h"]
)
def test_a_core_includes_no_header_of_io_even_through_another(lint, header):
    faults = lint(
        {
            f"include/cachetail/{header}": "",
            "include/cachetail/value/between.h": f'#include "cachetail/{header}"',
            "src/source/core/a.c": '#include "cachetail/value/between.h"',
        }
    )
    assert f"core/a.c -> include/cachetail/value/between.h -> include/cachetail/{header}" in faults


@pytest.mark.parametrize(
    "function",
    ["g_get_monotonic_time", "g_usleep", "g_mutex_lock", "g_thread_new", "write", "g_rand_new"],
)
def test_a_core_reaches_no_impure_function(lint, function):
    faults = lint(
        {
            "src/base/a.c": f"""
                void {function}(void);
                static void inner(void) {{ {function}(); }}
                void outer(void) {{ inner(); }}""",
            "src/target/core/b.c": "void outer(void); void step(void) { outer(); }",
        }
    )
    assert faults.endswith(
        f"step (src/target/core/b.c) -> outer (src/base/a.c) -> inner (src/base/a.c) -> {function}"
    )


@pytest.mark.parametrize(
    "use",
    [
        "void *step(void) { return g_random_int; }",
        "static int (*table[])(void) = {g_random_int}; int step(int i) { return table[i](); }",
    ],
)
def test_a_function_whose_address_is_taken_counts_as_called(lint, use):
    assert "reaches g_random_int" in lint({"src/target/core/a.c": f"int g_random_int(void); {use}"})


def test_files_of_a_core_do_not_call_each_other_in_a_circle(lint):
    """No function is recursive here: only the files form a circle."""
    faults = lint(
        {
            "src/target/core/a.c": "void b(void); void a(void) { b(); } void leaf(void) {}",
            "src/target/core/b.c": "void c(void); void b(void) { c(); }",
            "src/target/core/c.c": "void leaf(void); void c(void) { leaf(); }",
        }
    )
    assert "in a circle" in faults
    assert "c (src/target/core/c.c) -> leaf (src/target/core/a.c)" in faults


@pytest.mark.parametrize(
    "other",
    [
        "typedef struct { struct { int a; } b[2]; } Job;",
        "typedef enum { ONE } Job;",
        "struct Job { int a; };",
        "union Job { int a; };",
        "typedef struct Job Job;",
        "typedef void (*Job)(int a, int b);",
        "typedef char *Job(void (*a)(int));",
        "void f(void) { typedef int Job[2]; }",
    ],
)
def test_no_type_name_is_defined_twice(lint, other):
    faults = lint({"cmd/a.c": "\ntypedef int Job;", "tests/sim/b.c": other})
    assert faults == "the type name Job is defined more than once: cmd/a.c:2, tests/sim/b.c:1"
