"""The configurations of docs/recipes.md and docs/tags.md, taken from the pages themselves."""

import re

from stack.cachetail import ROOT

RECIPES = dict(
    re.findall(
        r"^##+ ([^\n]+)\n(?:(?!^#).)*?^```libconfig\n(.*?)^```",
        "".join((ROOT / "docs" / page).read_text() for page in ("recipes.md", "tags.md")),
        re.MULTILINE | re.DOTALL,
    )
)


def add_recipe(cachetail, heading):
    """Appends the first block under a heading to the file. A later `configure` drops it."""
    with cachetail.config_file.open("a") as file:
        file.write(RECIPES[heading])
    return cachetail
