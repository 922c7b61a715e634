"""The configurations of docs/recipes.md, taken from the page itself."""

import re

from stack.cachetail import ROOT

RECIPES = dict(
    re.findall(
        r"^##+ ([^\n]+)\n(?:(?!^#).)*?^```libconfig\n(.*?)^```",
        (ROOT / "docs/recipes.md").read_text(),
        re.MULTILINE | re.DOTALL,
    )
)


def add_recipe(cachetail, heading):
    """Appends the first block under a heading to the file. A later `configure` drops it."""
    with cachetail.config_file.open("a") as file:
        file.write(RECIPES[heading])
    return cachetail
