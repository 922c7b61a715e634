"""Child processes that can be stopped, killed, paused and restarted, and never outlive us."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from .ports import HOST, Port

T = TypeVar("T")

START_TIMEOUT = 120
STOP_TIMEOUT = 60

# The kernel sends the parent-death signal when the *thread* that forked ends, so every child is
# forked by this one, which lasts as long as the process.
_forker = ThreadPoolExecutor(1)


def until(condition: Callable[[], T | None], timeout: float = 30, what: str = "") -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result


class Process:
    """A program with a temporary directory and a log. Subclasses say when it is ready."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.environment = dict(environment or {})
        self._temporary = tempfile.TemporaryDirectory(prefix=f"stack-{name}-")
        self.directory = Path(self._temporary.name)
        self._log_path = self.directory / "output.log"
        self._log_path.touch()
        self._log_start = 0
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def log(self) -> str:
        """Standard output and error, of every run."""
        return self._log_path.read_text(errors="replace")

    @property
    def latest_log(self) -> str:
        """The log since the last start."""
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def _status_bytes(self, name: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{name}:")[1].split()[0]) * 1024

    def peak_memory(self) -> int:
        """The most bytes that were ever resident."""
        return self._status_bytes("VmHWM")

    def resident_memory(self) -> int:
        return self._status_bytes("VmRSS")

    def ready(self) -> bool:
        return True

    def launch(self) -> None:
        """Starts the program, without waiting for it."""
        assert not self.running, f"{self.name} is already running"
        with self._log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = _forker.submit(
                lambda: subprocess.Popen(
                    ["setpriv", "--pdeathsig", "KILL", *self.command],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.directory,
                    env=os.environ | self.environment,
                    start_new_session=True,
                )
            ).result()

    def await_ready(self) -> None:
        def ready_or_dead() -> bool:
            alive = self.running
            if self.ready():
                return True
            if not alive:
                status = self.await_exit()
                raise RuntimeError(f"{self.name} exited with {status}:\n{self.latest_log[-8000:]}")
            return False

        until(ready_or_dead, START_TIMEOUT, f"{self.name} to start")

    def await_exit(self, timeout: float = STOP_TIMEOUT) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.wait(timeout)

    def start(self) -> Self:
        self.launch()
        self.await_ready()
        return self

    def signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def stop(self) -> None:
        # In this order: LeakSanitizer stops a process's threads as it exits, and waits for ever
        # if a SIGCONT cancels that.
        self.resume()
        self.signal(signal.SIGTERM)
        self.await_exit()

    def kill(self) -> None:
        if self.running:
            self.signal(signal.SIGKILL)
            self.await_exit()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self.kill()
        self._temporary.cleanup()


class Server(Process):
    """A process that keeps its port across restarts."""

    host = HOST

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._ports: list[Port] = []
        self.port = self.claim_port()
        self.address = f"{HOST}:{self.port}"

    def claim_port(self) -> int:
        self._ports.append(Port())
        return self._ports[-1].number

    def close(self) -> None:
        super().close()
        for port in self._ports:
            port.release()


class Group:
    """Servers that start and end together."""

    members: Sequence[Server]

    def __enter__(self) -> Self:
        try:
            self.start()
            self.connect_members()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        return "\n".join(f"{member.address}:\n{member.log[-4000:]}" for member in self.members)

    def connect_members(self) -> None:
        """Runs once, after the first start."""

    def start(self) -> Self:
        """Starts the members that are down, all at once: each may need the others to get ready."""
        down = [member for member in self.members if not member.running]
        for member in down:
            member.launch()
        for member in down:
            member.await_ready()
        return self

    def pause(self) -> None:
        for member in self.members:
            member.pause()

    def resume(self) -> None:
        for member in self.members:
            member.resume()

    def stop(self) -> None:
        for member in self.members:
            member.stop()

    def kill(self) -> None:
        for member in self.members:
            member.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        for member in self.members:
            member.close()
