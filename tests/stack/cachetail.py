"""The real binary, driven as an operator would drive it."""

import contextlib
import json
import os
import re
import secrets
import shlex
import socket
import sqlite3
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from . import libconfig
from .process import Process, until

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CACHETAIL_BIN") or ROOT / "build/sanitize/cachetail").resolve()
PLAIN_BINARY = ROOT / "build/cachetail"

# A critical message of GLib's marks a misuse of it, so it is as fatal as a sanitizer's report.
ENVIRONMENT = {
    "G_DEBUG": "fatal-criticals",
    "G_SLICE": "always-malloc",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|: runtime error: ")


def mapping(table: str, key: str, name: str | None = None, **more: object) -> dict[str, object]:
    """A mapping, by default in the database `app` and named after its table."""
    name = name or re.sub(r"[^A-Za-z0-9]+", "-", table).strip("-")
    return {"name": name, "table": table if "." in table else f"app.{table}", "key": key} | more


def assert_no_sanitizer_report(output: str) -> None:
    assert not SANITIZER_REPORT.search(output), f"a sanitizer found a fault:\n{output[-12000:]}"


class Service(Process):
    """A command that keeps running. It is ready once it has sent READY=1."""

    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        super().__init__("cachetail", command, environment)
        self.environment["NOTIFY_SOCKET"] = str(self.directory / "notify")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self.environment["NOTIFY_SOCKET"])
        self._notifications: list[str] = []
        self._expected_to_run = False
        self._reading = threading.Lock()
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._keep_reading, daemon=True)
        self._reader.start()

    def _keep_reading(self) -> None:
        """As systemd does: the socket holds few messages, and then blocks their sender."""
        while not self._closed.wait(0.2):
            _ = self.notifications

    @property
    def notifications(self) -> list[str]:
        """The lines sent to the service manager since the last start."""
        with self._reading, contextlib.suppress(BlockingIOError):
            while True:
                datagram = self._socket.recv(4096, socket.MSG_DONTWAIT)
                self._notifications += datagram.decode().splitlines()
        return self._notifications

    def ready(self) -> bool:
        return "READY=1" in self.notifications

    def launch(self) -> None:
        self.notifications.clear()
        super().launch()
        self._expected_to_run = True

    def await_exit(self, timeout: float = 60) -> int:
        status = super().await_exit(timeout)
        self._expected_to_run = False
        assert_no_sanitizer_report(self.log)
        return status

    def stop(self) -> None:
        """Sends SIGTERM and asserts a clean exit. Also fails if it had died unnoticed."""
        if self._expected_to_run:
            super().stop()
            status = self.await_exit()
            assert status == 0, f"cachetail exited with {status}:\n{self.latest_log[-8000:]}"

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._closed.set()
            self._reader.join()
            self._socket.close()


class Cachetail:
    """One named instance: its configuration file, its state folder and its processes.

    `settings` are those of the file. A server may stand for its group: `redis=cluster`.
    Leaving the context stops every process and asserts that each exits cleanly.
    """

    def __init__(self, *, binary: Path = BINARY, **settings: Any) -> None:
        self.binary = binary
        self.environment = dict(ENVIRONMENT)
        self.services: list[Service] = []
        self.has_run = False
        self._temporary = tempfile.TemporaryDirectory(prefix="stack-instance-")
        self.directory = Path(self._temporary.name)
        self.config_file = self.directory / "cachetail.conf"
        self.settings: dict[str, Any] = {
            "name": f"test-{secrets.token_hex(4)}",
            "state_dir": self.directory / "state",
            "settle": "50ms",
        }
        self.configure(**settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._temporary.cleanup)
            for service in self.services:
                cleanup.callback(service.close)
            if not failure:
                self.stop()

    @property
    def name(self) -> str:
        return str(self.settings["name"])

    @property
    def state_dir(self) -> Path:
        return Path(self.settings["state_dir"])

    def open_sqlite(self) -> contextlib.closing[sqlite3.Connection]:
        """Its SQLite journal, behind its back."""
        path = self.state_dir / "journal.db"
        return contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=30))

    @property
    def log(self) -> str:
        return "".join(service.log for service in self.services)

    def configure(self, *mappings: Mapping[str, object], **settings: Any) -> Self:
        """Rewrites the file. Mappings replace the old ones; a dict is merged into its group,
        while a server replaces it; None removes a setting."""
        if mappings:
            self.settings["mappings"] = list(mappings)
        for name, value in settings.items():
            if hasattr(value, "settings"):
                self.settings[name] = value.settings()
            elif isinstance(value, dict):
                self.settings[name] = (self.settings.get(name) or {}) | value
            else:
                self.settings[name] = value
        self.config_file.write_text(libconfig.dumps(self.settings))
        return self

    def _command(self, words: Sequence[str]) -> list[str | Path]:
        return [self.binary, words[0], "-c", self.config_file, *words[1:]]

    def spawn(self, *words: str) -> Service:
        """Starts any command in the background, without waiting for it to be ready."""
        service = Service(self._command(words), self.environment)
        self.services.append(service)
        service.launch()
        return service

    def start(
        self, *mappings: Mapping[str, object], role: str | None = None, **settings: Any
    ) -> Service:
        """Configures, if given anything to, then starts one more `run` and waits for READY=1."""
        if mappings or settings:
            self.configure(*mappings, **settings)
        service = self.spawn("run", *(["--role", role] if role else []))
        self.has_run = True
        service.await_ready()
        return service

    def run(
        self, *words: str, status: int | None = 0, timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and asserts its exit status unless `status` is None."""
        done = subprocess.run(
            self._command(words),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            env=os.environ | self.environment,
            timeout=timeout,
        )
        assert_no_sanitizer_report(done.stderr)
        assert status in (None, done.returncode), (
            f"`cachetail {shlex.join(words)}` exited with {done.returncode}, not {status}:\n"
            f"{done.stdout}{done.stderr}"
        )
        return done

    def json(self, *words: str, status: int | None = 0) -> Any:
        """The one value that a command prints with --json."""
        return json.loads(self.run(*words, "--json", status=status).stdout)

    def dead_letters(self, *options: str) -> list[dict[str, Any]]:
        done = self.run("dlq", "list", "--json", *options, status=None)
        assert done.returncode == 0 or done.stdout, f"`dlq list` failed:\n{done.stderr}"
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def wait(self, timeout: int = 30, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """Returns once everything committed so far has had both passes."""
        return self.run("wait", "--timeout", f"{timeout}s", status=status, timeout=timeout + 60)

    def await_log(self, text: str, timeout: float = 30) -> None:
        until(lambda: text in self.log, timeout, f"{text!r} in the log")

    def stop(self) -> None:
        for service in self.services:
            service.stop()

    def kill(self) -> None:
        for service in self.services:
            service.kill()
