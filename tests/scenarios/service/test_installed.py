"""What `make install` puts beside the binary. tests/package runs the installed product."""

import re
import shutil
import subprocess

import pytest

from stack.cachetail import BINARY, ROOT
from stack.downloads import run

UNITS = ["cachetail", "cachetail@one", "cachetail-serve", "cachetail-serve@one"]


def make(build, *words):
    """With the binary under test, which is not built again."""
    clean = ["env", "-u", "MAKEFLAGS", "-u", "SANITIZE"]
    return run(*clean, "make", "-C", ROOT, f"BUILD={build}", "-o", build / "cachetail", *words)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    shutil.copy(BINARY, folder / "cachetail")
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("prefix")
    make(build, "install", f"PREFIX={folder}")
    return folder


@pytest.fixture(scope="module")
def helps():
    names = re.findall(r"^  ([a-z]+)  ", run(BINARY, "--help").split("Commands:")[1], re.M)
    assert {"run", "dlq"} < set(names)
    return {name: run(BINARY, name, "--help") for name in names}


def manual(prefix, page):
    done = subprocess.run(
        ["man", "--warnings", "--no-hyphenation", "-l", prefix / "share/man" / page],
        env={"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "MANWIDTH": "100"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def squeezed(text):
    return "".join(text.split())


def test_install_stays_under_destdir_and_prefix_and_uninstall_undoes_it(build, tmp_path):
    stage = tmp_path / "a stage"
    place = [f"DESTDIR={stage}", "PREFIX=/opt/ct"]
    make(build, "install", *place)
    assert all(path.is_relative_to(stage / "opt/ct") for path in stage.rglob("*.*"))
    unit = (stage / "opt/ct/lib/systemd/system/cachetail-serve@.service").read_text()
    assert "\nExecStart=/opt/ct/bin/cachetail serve -c /etc/cachetail/%i.conf\n" in unit

    make(build, "uninstall", *place)
    assert [path for path in stage.rglob("*") if path.is_file()] == []


def test_every_page_of_the_manual_is_installed(prefix):
    def pages(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.md")}

    assert pages(prefix / "share/doc/cachetail") == pages(ROOT / "docs") != set()


@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_is_valid_and_exposed_at_most_1_5(prefix, unit):
    path = prefix / f"lib/systemd/system/{unit}.service"
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", path) == ""
    report = run("systemd-analyze", "security", "--offline=true", path)
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", report)[1]) <= 1.5


def test_the_command_page_has_every_line_of_every_help(prefix, helps):
    page = squeezed(manual(prefix, "man1/cachetail.1"))
    for text in helps.values():
        for line in text.replace("…", "...").splitlines():
            if not re.search(r"^Usage:|Options:$|--help  |--config=", line):
                assert squeezed(line) in page


def test_the_settings_page_has_every_setting_and_example(prefix):
    page = manual(prefix, "man5/cachetail.conf.5")
    tables = "".join(path.read_text() for path in ROOT.glob("src/config/*.c"))
    settings = re.findall(r'\{"([a-z_]+)", (?:read_|\.description)', tables)
    assert "give_up_after" in settings
    assert "keys_from" in settings
    assert [name for name in settings if not re.search(rf"^ +{name}( \(|$)", page, re.M)] == []
    source = (ROOT / "docs/configuration.md").read_text()
    for example in re.findall(r"```libconfig\n(.*?)```", source, re.S):
        assert squeezed(example) in squeezed(page)


def test_the_example_lacks_only_a_mapping(prefix, tmp_path):
    example = (prefix / "share/cachetail/cachetail.conf").read_text()
    file = tmp_path / "cachetail.conf"
    file.write_text(example)
    check = [BINARY, "check", "--offline", "-c", file]
    assert subprocess.run(check, capture_output=True).returncode == 2

    for name in re.findall(r'password_file = "(.*)"', example):
        (tmp_path / name).write_text("secret\n")
    file.write_text(re.sub(r"# (?=\w+ = |\{ name)", "", example))
    run(*check)


def test_the_package_has_the_version_of_the_binary():
    changelog = (ROOT / "debian/changelog").read_text()
    assert changelog.startswith(f"cachetail ({run(BINARY, '--version').split()[1]})")


BASH = """
source "$1/share/bash-completion/completions/cachetail"
COMP_WORDS=("$1/bin/cachetail" "${@:2}") COMP_CWORD=$(($# - 1))
_cachetail "$COMP_WORDS" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"""
# A real line editor, which prints the matches when Tab is typed.
ZSH = r"""
zmodload zsh/zpty
zpty shell env TERM=dumb zsh -f -i
zpty -w shell "fpath=($1/share/zsh/site-functions \$fpath); path=($1/bin \$path)"
zpty -w shell 'autoload compinit; compinit -u -D; finish() { print "\n<"end">" }'
zpty -w shell 'compadd() { local -a m; [[ $* == *-[OAD]\ * ]] || builtin compadd -O m "$@"
    print -rl -- "" "<"match">"$^m; builtin compadd "$@" }; comppostfuncs=(finish)'
zpty -wn shell "cachetail ${*:2}"$'\t'
zpty -r shell output '*<end>*'
print -r -- $output | tr -d '\r' | sed -n 's/^<match>//p'
"""


@pytest.mark.parametrize(("shell", "script"), [("bash", BASH), ("zsh", ZSH)], ids=["bash", "zsh"])
def test_completion_offers_commands_actions_and_options(prefix, helps, shell, script):
    def offered(*words):
        return set(run("timeout", "120", shell, "-c", script, shell, prefix, *words).split())

    assert offered("") >= set(helps)
    assert offered("dlq", "") == {"list", "replay", "drop"}
    assert offered("sweep", "p") == {"pause"}
    assert offered("dlq", "list", "--ma") == {"--mapping"}
    assert offered("run", "--role", "") == {"tail", "apply"}
