"""What scenarios share. Here are the marks that choose what a scenario runs on."""

import pytest

from stack import VERSIONS


def on_servers(*versions):
    """Runs a test with `mysql` as each of these: "mysql-8.0", "mysql-8.4+gtids", "mariadb"."""
    return pytest.mark.parametrize("mysql", versions, indirect=True)


on_every_server = on_servers(*VERSIONS)
on_kafka = pytest.mark.parametrize("journal", ["kafka"])
