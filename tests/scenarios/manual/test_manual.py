"""The README and docs/: their configuration examples load, and their links lead somewhere."""

import os
import re
import subprocess

import pytest

from stack.cachetail import BINARY, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, text in enumerate(re.findall(r"```libconfig\n(.*?)```", page.read_text(), re.S))
]
REQUIRED = {
    "mysql": 'mysql = { host = "db"; };',
    "redis": 'redis = { host = "cache"; };',
    "mappings": 'mappings = ({ name = "user"; table = "shop.users"; key = "user:{id}"; });',
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_loads(example, tmp_path):
    (tmp_path / "secret").write_text("secret\n")
    text = re.sub(r'(_file = )"[^"]*"', r'\1"secret"', example)
    text += "\n".join(line for name, line in REQUIRED.items() if f"{name} =" not in text)
    (tmp_path / "example.conf").write_text(text)
    command = [BINARY, "check", "--offline", "-c", tmp_path / "example.conf"]
    variables = dict.fromkeys(re.findall(r'env = "(\w+)"', text), "value")
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    assert page.stem == "README" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_internals_name_files_that_exist():
    text = "".join(page.read_text() for page in ROOT.glob("docs/internals/*.md"))
    names = set(re.findall(r"`([\w/]+\.[ch])`", text))
    assert "probes.c" in names
    files = [str(path) for folder in ("src", "include") for path in (ROOT / folder).rglob("*")]
    assert [name for name in names if not any(file.endswith(f"/{name}") for file in files)] == []
