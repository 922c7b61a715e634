"""A Debian of our own: a debootstrap root to enter, or to boot under qemu."""

import base64
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from stack import Process, until
from stack.downloads import cached, program, run

CLEAN = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive"]

# Runs each line that arrives on the second serial port, and answers with a line. Both are base64.
AGENT = """#!/bin/sh
modprobe virtio_pci; modprobe virtio_net
ip link set eth0 up && ip address add 10.0.2.15/24 dev eth0
exec 3<>/dev/ttyS1
stty raw -echo <&3
echo ready >&3
while read -r line <&3; do
    sh -ec "$(echo "$line" | base64 -d)" </dev/null >/run/answer 2>&1
    echo "$? $(base64 -w0 /run/answer)" >&3
done
"""
AGENT_UNIT = "[Unit]\nAfter=dbus.service\n[Service]\nExecStart=/agent\n"


def suite() -> str:
    """This machine's release, which the package is built for."""
    return run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").strip()


def bootstrap(folder: Path) -> None:
    print(f"Downloading Debian and its kernel into {folder}", file=sys.stderr)
    root = folder / "root"
    run(program("debootstrap"), "--variant=minbase", "--include=systemd,dbus", suite(), root)
    Root(root).run("""
        apt-get update -qq
        apt-get install -qq --no-install-recommends kmod iproute2
        cd /tmp
        apt-get download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')
        dpkg-deb -x linux-image-*.deb kernel
        mv kernel/boot/vmlinuz-* /vmlinuz
        mv $(find kernel -type d -path '*lib/modules') /usr/lib
        depmod $(ls /usr/lib/modules)
        rm -r kernel linux-image-*.deb
    """)


def bootstrap_bare(release: str, folder: Path) -> None:
    print(f"Downloading Debian {release} into {folder}", file=sys.stderr)
    run(program("debootstrap"), "--variant=minbase", release, folder / "root")


def check(script: str, status: int | None, found: int, output: str) -> str:
    assert status in (None, found), f"exited with {found}, not {status}:\n{script}\n{output}"
    return output.strip()


class Root:
    """It shares this machine's loopback, and none of its files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def fresh(cls, path: Path, bare: str | None = None) -> "Root":
        """This machine's release with systemd and a kernel, or just the base of release `bare`."""
        assert os.geteuid() == 0, "debootstrap needs root: run `sudo make test-package`"
        if bare:
            folder = cached(f"debian-{bare}-bare", lambda folder: bootstrap_bare(bare, folder))
        else:
            folder = cached(f"debian-{suite()}", bootstrap)
        run("cp", "-a", folder / "root", path)
        return cls(path)

    def command(self, *words: str) -> list[str | Path]:
        """In namespaces of its own, so that nothing stays mounted or running."""
        unshare = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        return [*unshare, f"--root={self.path}", *CLEAN, *words]

    def run(self, script: str, status: int | None = 0) -> str:
        command = self.command("sh", "-ec", script)
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return check(script, status, done.returncode, done.stdout)

    def install(self, package: Path) -> None:
        shutil.copy(package, self.path / "srv/cachetail.deb")
        self.run("apt-get install -qq --no-install-recommends /srv/cachetail.deb")


class Guest(Process):
    """A root that has booted systemd. Under a kernel of its own it needs no cgroups of ours."""

    HOST = "10.0.2.2"  # qemu's name for this machine's loopback

    def __init__(self, root: Root) -> None:
        super().__init__("qemu")
        (root.path / "agent").write_text(AGENT)
        (root.path / "agent").chmod(0o755)
        (root.path / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
        disk = self.directory / "disk"
        run(program("mke2fs"), "-q", "-t", "ext4", "-d", root.path, disk, "2G")
        self._socket = socket.socket(socket.AF_UNIX)
        self._port = self.directory / "port"
        kernel = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 no_timer_check"
        init = "init=/lib/systemd/systemd systemd.wants=agent.service systemd.mask=getty.target"
        self.command = [
            program("qemu-system-x86_64"),
            *("-accel", "tcg", "-m", "768", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-kernel", root.path / "vmlinuz", "-append", f"{kernel} {init} mitigations=off"),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=root"),
            *("-nic", "user,model=virtio-net-pci,ipv6=off"),
            *("-serial", "stdio", "-serial", f"unix:{self._port},server=on,wait=on"),
        ]

    def await_ready(self) -> None:
        until(lambda: self._socket.connect_ex(str(self._port)) == 0, 60, "qemu's serial port")
        self._socket.settimeout(600)
        self._lines = self._socket.makefile("rb")
        assert self._lines.readline().endswith(b"ready\n"), f"no boot:\n{self.log}"

    def run(self, script: str, status: int | None = 0) -> str:
        self._socket.sendall(base64.b64encode(script.encode()) + b"\n")
        found, _, output = self._lines.readline().partition(b" ")
        return check(script, status, int(found), base64.b64decode(output).decode())

    def write(self, path: str, text: str) -> None:
        self.run(f"mkdir -p {os.path.dirname(path)}; cat >{path} <<'END'\n{text}\nEND")

    def show(self, unit: str, name: str) -> str:
        return self.run(f"systemctl show --value --property {name} {unit}")

    def close(self) -> None:
        self._socket.close()
        super().close()
