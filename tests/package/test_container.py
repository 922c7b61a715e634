"""The Containerfile's steps, each stage in a debootstrap root. No container engine takes part."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from machine import Root

from stack import Authority, MySQL, until
from stack.cachetail import ROOT
from stack.downloads import run
from stack.mysql import PASSWORD

SETTINGS = {"WORKDIR", "USER", "VOLUME", "STOPSIGNAL", "ENTRYPOINT", "CMD"}


class Image:
    """What the last stage leaves. It knows only the instructions that the file has."""

    def __init__(self, folder):
        self.stages, self.settings = {}, {}
        text = (ROOT / "debian/Containerfile").read_text().replace("\\\n", "")
        for instruction, rest in re.findall(r"^(\w+) (.*)", text, re.M):
            if instruction == "FROM":
                release, name = re.fullmatch(r"debian:(\w+)-slim(?: AS (\w+))?", rest).groups()
                self.root = self.stages[name] = Root.fresh(folder / (name or "image"), release)
                self.settings = {"WORKDIR": "/"}
            elif instruction == "RUN":
                self.root.run(f"cd {self.settings['WORKDIR']}; {rest}")
            elif instruction == "COPY":
                self.copy(*rest.split())
            else:
                assert instruction in SETTINGS
                self.settings[instruction] = rest

    def copy(self, *words):
        target = self.root.path / Path(self.settings["WORKDIR"], words[-1]).relative_to("/")
        if words[0].startswith("--from="):
            stage = self.stages[words[0].removeprefix("--from=")]
            shutil.copy(stage.path / words[1].lstrip("/"), target)
        else:
            ignored = (ROOT / "debian/Containerfile.dockerignore").read_text().split()
            shutil.copytree(ROOT / words[0], target, ignore=shutil.ignore_patterns(*ignored))

    def command(self, environment, *arguments):
        """It runs as process 1."""
        user, group = self.settings["USER"].split(":")
        return self.root.command(
            *(f"{name}={value}" for name, value in environment.items()),
            *("setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"),
            *("--no-new-privs", "--pdeathsig=KILL"),
            *json.loads(self.settings["ENTRYPOINT"]),
            *(arguments or json.loads(self.settings["CMD"])),
        )

    def write(self, name, text):
        (self.root.path / "etc/cachetail").mkdir(exist_ok=True)
        (self.root.path / "etc/cachetail" / name).write_text(text)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("container")
    yield Image(folder)
    shutil.rmtree(folder)


def manuals_file(redis):
    """The one in the ConfigMap, for the test's table, and with no port that may be taken."""
    text = re.search(
        r"cachetail.conf: \|\n(.*?)---", (ROOT / "docs/containers.md").read_text(), re.S
    )
    return (
        text[1].replace("shop.", "app.").replace("0.0.0.0:9791", f"127.0.0.1:{redis.claim_port()}")
    )


def test_it_runs_without_root_logs_to_standard_error_and_stops(image, mysql, redis, tmp_path):
    image.write("cachetail.conf", manuals_file(redis))
    environment = {"DB_HOST": mysql.address, "DB_PASSWORD": PASSWORD, "CACHE_HOST": redis.address}
    output, log = tmp_path / "stdout", tmp_path / "stderr"
    with output.open("w") as stdout, log.open("w") as stderr:
        engine = subprocess.Popen(image.command(environment), stdout=stdout, stderr=stderr)
    try:
        until(lambda: "ready" in log.read_text() or engine.poll() is not None, 120)
        assert engine.poll() is None, log.read_text()
        redis.plant("user:1", "user:2")
        mysql.sql("UPDATE users SET visits = visits + 1 WHERE id = 1")
        run(*image.command(environment, "wait", "--timeout", "2m"))
        assert redis.keys() == {"user:2"}

        pid = int(Path(f"/proc/{engine.pid}/task/{engine.pid}/children").read_text())
        status = Path(f"/proc/{pid}/status").read_text()
        assert re.search(r"Uid:(\t10001){4}\n", status)
        assert re.search(r"NSpid:.*\t1\n", status)
        os.kill(pid, signal.Signals[image.settings["STOPSIGNAL"]])
        assert engine.wait(30) == 0, log.read_text()
    finally:
        engine.kill()
        engine.wait()
    assert not output.read_text()
    assert PASSWORD not in log.read_text()
    assert (image.root.path / image.settings["VOLUME"].lstrip("/") / "shop/journal.db").exists()


def test_its_newer_client_library_verifies_the_authority(image, redis, tmp_path):
    with MySQL("mysql-8.4", flags=["--require-secure-transport"]) as mysql:
        mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")
        tls = 'mysql = { tls = { ca_file = "ca.pem"; verify_name = false; };'
        image.write("cachetail.conf", manuals_file(redis).replace("mysql = {", tls))
        environment = {"DB_HOST": mysql.address, "DB_PASSWORD": PASSWORD}
        check = image.command(environment | {"CACHE_HOST": redis.address}, "check")

        image.write("ca.pem", (mysql.data / "ca.pem").read_text())
        run(*check)
        image.write("ca.pem", Authority(tmp_path).ca_file.read_text())
        with pytest.raises(RuntimeError, match="must hold the authority"):
            run(*check)
