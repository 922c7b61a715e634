"""Running on the file that `init` prints."""

import re


def adopt(cachetail, *words):
    """Runs `init`, and gives the instance the mappings and `unmapped` as they were printed."""
    text = cachetail.run("init", *words).stdout
    cachetail.configure(mappings=None)
    with cachetail.config_file.open("a") as file:
        file.write(text[text.index("\nmappings = (") :])
    return text


def entries(text):
    """The lines of `mappings` that are not comments."""
    return re.findall(r"^  (\{ .* \}),$", text, re.M)


def doubts(text):
    return re.findall(r"^  # (\{ .* \}),$", text, re.M)
