"""The promises of tests/stack that other scenarios lean on without checking."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stack import Proxy, until
from stack.cachetail import ROOT


def test_a_server_dies_with_the_process_that_started_it(tmp_path):
    script = "import os, stack; r = stack.Redis().start(); print(r.pid); os.kill(os.getpid(), 9)"
    owner = subprocess.run(
        ["env", f"TMPDIR={tmp_path}", sys.executable, "-uc", script],
        cwd=ROOT / "tests",
        stdout=subprocess.PIPE,
    )

    assert owner.returncode == -signal.SIGKILL
    # A zombie, which a container's first process may never reap, has no executable either.
    until(lambda: not Path(f"/proc/{int(owner.stdout)}/exe").exists())


def test_a_proxy_holds_back_and_cuts_a_link(redis, own):
    proxy = own(Proxy(redis.port))
    with socket.create_connection((proxy.host, proxy.port), timeout=0.2) as link:
        proxy.black_hole()
        link.sendall(b"PING\r\n")
        with pytest.raises(TimeoutError):
            link.recv(100)

        link.settimeout(30)
        proxy.heal()
        assert link.recv(100) == b"+PONG\r\n"

        proxy.cut()
        assert link.recv(100) == b""
