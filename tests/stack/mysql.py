"""MySQL and MariaDB, on default settings plus a row binlog, sized for tests."""

import contextlib
import functools
import getpass
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pymysql

from . import downloads, newest
from .process import Server, until

if TYPE_CHECKING:
    Connection = pymysql.Connection[pymysql.cursors.Cursor]
else:
    Connection = pymysql.Connection

CONDA_PACKAGES = {
    "mysql-5.7": "mysql=5.7",
    "mysql-8.0": "mysql-server=8.0",
    "mysql-8.4": "mysql-server=8.4",
    "mysql-9.6": "mysql-server=9.6",
}
VERSIONS = (*CONDA_PACKAGES, "mariadb")

USER = "cachetail"
PASSWORD = "tail-secret"
GRANTS = "SELECT, PROCESS, REPLICATION SLAVE, REPLICATION CLIENT"
SYSTEM_DATABASES = {"information_schema", "mysql", "performance_schema", "sys"}

# Nothing is synced to the disk: the data survives `kill -9`, though it would not a power cut.
STORAGE_FLAGS = (
    "--innodb-buffer-pool-size=64M",
    "--innodb-flush-method=nosync",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--loose-innodb-log-file-size=24M",
    "--loose-innodb-redo-log-capacity=48M",
    "--sync-binlog=0",
)


@functools.cache
def find_server(version: str) -> Path:
    """The installed server if it is that version, else conda-forge's."""
    if version == "mariadb" and newest.is_wanted():
        return newest.mariadb_prefix() / "sbin/mariadbd"
    if version == "mariadb":
        return downloads.program("mariadbd")
    installed = downloads.find_program("mysqld")
    if installed and f" Ver {version.removeprefix('mysql-')}." in _describe(installed):
        return installed
    return downloads.conda(version, CONDA_PACKAGES[version]) / "bin/mysqld"


@functools.cache
def _describe(server: Path) -> str:
    return downloads.run(server, "--no-defaults", "--version")


def data_template(version: str, init_flags: Sequence[str] = ()) -> Path:
    """A freshly initialised data directory, to be copied."""
    server = find_server(version)
    flags = (*STORAGE_FLAGS, *init_flags)

    def initialise(data: Path) -> None:
        common = ("--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}", *flags)
        if version == "mariadb":
            accounts = ("--auth-root-authentication-method=normal", "--skip-test-db")
            prefix = server.parents[1]
            installer = prefix / "bin/mariadb-install-db"
            downloads.run(installer, *common, f"--basedir={prefix}", "--force", *accounts)
        else:
            downloads.run(server, *common, "--initialize-insecure")
            (data / "auto.cnf").unlink()  # so that each copy gets its own server_uuid

    name = f"data/{version}-{downloads.digest(_describe(server) + str(flags))}"
    return downloads.cached(name, initialise)


class MySQL(Server):
    """A server with an empty database `app`, `root` with no password, and cachetail's account.

    `flags` go to the server; `init_flags` also to its initialisation (lower_case_table_names).
    MariaDB always has GTIDs.
    """

    def __init__(
        self,
        version: str = "mysql-8.4",
        *,
        gtids: bool = False,
        flags: Sequence[str] = (),
        init_flags: Sequence[str] = (),
    ) -> None:
        template = data_template(version, init_flags)
        super().__init__(version)
        self.version = version
        self.is_mariadb = version == "mariadb"
        self.gtids = gtids or self.is_mariadb
        self.data = self.directory / "data"
        self.socket = self.directory / "socket"
        self._session: Connection | None = None
        self._has_accounts = False
        self._original_globals: dict[str, Any] = {}
        shutil.copytree(template, self.data)
        self.command = [
            find_server(version),
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={self.data}",
            f"--tmpdir={self.directory}",
            f"--socket={self.socket}",
            f"--secure-file-priv={self.data}",
            f"--bind-address={self.host}",
            f"--port={self.port}",
            f"--server-id={self.port}",
            "--loose-mysqlx=OFF",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--relay-log=relay",
            "--log-slave-updates",
            *STORAGE_FLAGS,
            *init_flags,
        ]
        if version == "mysql-5.7":  # conda-forge's build looks for its error messages elsewhere
            self.command.append(f"--lc-messages-dir={find_server(version).parents[1]}/share/mysql")
        if self.is_mariadb:
            self.command.append(f"--basedir={find_server(version).parents[1]}")
        if gtids and not self.is_mariadb:
            self.command += ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]
        self.command += flags

    def settings(self, **more: object) -> dict[str, object]:
        """The `mysql` group of a configuration."""
        return {"host": self.host, "port": self.port, "user": USER, "password": PASSWORD} | more

    def connect(self, database: str | None = "app", **options: Any) -> Connection:
        """A new utf8mb4 connection as root, with autocommit."""
        defaults: dict[str, Any] = {
            "unix_socket": str(self.socket),
            "user": "root",
            "charset": "utf8mb4",
            "autocommit": True,
            "max_allowed_packet": 1 << 30,
            "ssl_disabled": True,
        }
        connection: Connection = pymysql.connect(database=database, **defaults | options)
        return connection

    def sql(self, *statements: str, args: Any = None) -> list[tuple[Any, ...]]:
        """Runs statements in `app`, all calls in one session; returns the last one's rows."""
        if not (self._session and self._session.open):
            self._session = self.connect(None)
            with contextlib.suppress(pymysql.OperationalError):  # a test may have dropped it
                self._session.select_db("app")
        with self._session.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement, args)
            return list(cursor.fetchall())

    def value(self, query: str) -> Any:
        return self.sql(query)[0][0]

    def end_session(self) -> None:
        """Makes the next `sql` use a new connection."""
        if self._session and self._session.open:
            self._session.close()

    def set_globals(self, **values: object) -> None:
        """Sets global variables, for new sessions and until `reset`."""
        for name, value in values.items():
            self._original_globals.setdefault(name, self.value(f"SELECT @@GLOBAL.{name}"))
            self.sql(f"SET GLOBAL {name} = %s", args=[value])
        self.end_session()

    def ready(self) -> bool:
        try:
            self.connect(None).close()
        except pymysql.OperationalError:
            return False
        return True

    def start(self) -> Self:
        self.end_session()
        super().start()
        if not self._has_accounts:
            # Unlogged, so that any two servers can become source and replica.
            self.sql(
                "SET sql_log_bin = 0",
                f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'",
                f"GRANT {GRANTS} ON *.* TO {USER}",
                "CREATE DATABASE app CHARACTER SET utf8mb4",
            )
            self.end_session()
            self._has_accounts = True
        return self

    def close(self) -> None:
        self.end_session()
        super().close()

    def reset(self) -> None:
        """Undoes a test: ends its sessions, restores globals, and leaves only an empty `app`."""
        self.resume()
        if not self.running:
            self.start()
        self.end_session()
        sessions = (
            "SELECT id FROM information_schema.processlist"
            " WHERE id <> CONNECTION_ID() AND command <> 'Daemon'"
        )
        for (session,) in self.sql(sessions):
            with contextlib.suppress(pymysql.OperationalError):  # it has ended by itself
                self.sql(f"KILL {session}")
        self.set_globals(**dict(reversed(self._original_globals.items())))
        self._original_globals.clear()
        for format_id, length, _, xid in self.sql("XA RECOVER"):
            self.sql("XA ROLLBACK %s, %s, %s", args=[xid[:length], xid[length:], format_id])
        self.sql("SET foreign_key_checks = 0")
        for name in {name for (name,) in self.sql("SHOW DATABASES")} - SYSTEM_DATABASES:
            self.sql(f"DROP DATABASE `{name.replace('`', '``')}`")
        self.sql("CREATE DATABASE app CHARACTER SET utf8mb4")
        self.end_session()

    def replication_sql(self, statement: str) -> list[tuple[Any, ...]]:
        """Runs a statement that says SOURCE and REPLICA, in the words that this server knows."""
        if self.version in ("mysql-5.7", "mariadb"):
            statement = statement.replace("REPLICATION SOURCE", "SOURCE")
            statement = statement.replace("SOURCE", "MASTER").replace("REPLICA", "SLAVE")
        return self.sql(statement)

    def position(self) -> tuple[str, int]:
        """The binlog's last file and its size."""
        name, size, *_ = self.sql("SHOW BINARY LOGS")[-1]
        return name, size

    def follow(self, source: "MySQL", *, delay: int = 0, port: int | None = None) -> None:
        """Replicates `source`, `delay` seconds behind, perhaps through a proxy's `port`."""
        options = [
            f"SOURCE_HOST = '{source.host}', SOURCE_PORT = {port or source.port}",
            f"SOURCE_USER = 'root', SOURCE_CONNECT_RETRY = 1, SOURCE_DELAY = {delay}",
        ]
        self.replication_sql("STOP REPLICA")
        if self.is_mariadb:
            options.append("SOURCE_USE_GTID = current_pos")
        elif self.gtids:
            options.append("SOURCE_AUTO_POSITION = 1")
        self.replication_sql(f"CHANGE REPLICATION SOURCE TO {', '.join(options)}")
        self.replication_sql("START REPLICA")

    def replica(self, *, delay: int = 0, flags: Sequence[str] = ()) -> "MySQL":
        """A replica, not yet started, that will replay this server's whole binlog."""
        return _Replica(self, delay, flags)

    def catch_up(self, source: "MySQL") -> None:
        """Waits until this replica has applied all that `source` has logged."""
        name, size = source.position()
        query = f"SELECT MASTER_POS_WAIT('{name}', {size}, 1) >= 0"
        if self.version == "mysql-9.6":
            query = query.replace("MASTER", "SOURCE")
        until(lambda: self.value(query), 60, f"{self.address} to reach {name}:{size}")


class _Replica(MySQL):
    def __init__(self, source: MySQL, delay: int, flags: Sequence[str]) -> None:
        super().__init__(source.version, gtids=source.gtids, flags=flags)
        self._source = source
        self._delay = delay

    def start(self) -> Self:
        first = not self._has_accounts
        super().start()
        if first:
            self.follow(self._source, delay=self._delay)
        return self
