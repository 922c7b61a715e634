import sys
from pathlib import Path

from application import Application


class DjangoSite(Application):
    """A module of django_sites. Its tables are in a new database `shop`, which `mysql` uses."""

    def __init__(self, module, mysql, redis, pages):
        super().__init__("django")
        mysql.sql("CREATE DATABASE shop", "USE shop")
        self.pages = pages
        self.environment["PYTHONPATH"] = str(Path(__file__).parent)
        arguments = [str(self.port), mysql.socket, f"redis://{redis.address}"]
        self.command = [sys.executable, "-m", f"django_sites.{module}", *arguments]
