"""Both ways to install, each run away from the checkout by a user with no privileges."""

import os
import shutil
import tempfile
from pathlib import Path

from stack import Process, libconfig, mapping, until
from stack.cachetail import ROOT
from stack.downloads import run


def as_user(user, group):
    """A change of user clears the signal that ends a child with us, so it is set again."""
    return ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--pdeathsig=KILL"]


def configuration(mysql, redis, **more):
    settings = {"mysql": mysql.settings(), "redis": redis.settings(), "settle": "50ms"}
    return libconfig.dumps(settings | {"mappings": [mapping("users", "user:{id}")]} | more)


def see_it_invalidate(cachetail, mysql, redis):
    with Process("cachetail", [*cachetail, "run"]) as service:
        until(lambda: "ready" in service.log or not service.running, 120)
        assert service.running, service.log
        redis.plant("user:1", "user:2")
        mysql.sql("UPDATE users SET visits = visits + 1 WHERE id = 1")
        run(*cachetail, "wait", "--timeout", "2m")
        assert redis.keys() == {"user:2"}


def test_the_package_runs_in_a_fresh_root_and_is_purged(root, mysql, redis):
    assert root.run("find /etc/systemd -name 'cachetail*'") == ""
    assert "mapping" in root.run("cachetail run", status=2)
    root.run("runuser -u nobody cat /etc/cachetail/cachetail.conf", status=1)

    (root.path / "etc/cachetail/cachetail.conf").write_text(configuration(mysql, redis))
    user = as_user("cachetail", "cachetail")
    see_it_invalidate(root.command(*user, "cachetail"), mysql, redis)

    root.run("systemctl enable cachetail cachetail@one cachetail-serve@one; dpkg --purge cachetail")
    assert root.run("find / -xdev -name '*cachetail*'") == "/srv/cachetail.deb"


def test_make_install_from_a_clone_runs_without_the_clone(mysql, redis):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        folder.chmod(0o755)
        clone, prefix, home = folder / "clone", folder / "prefix", folder / "home"
        run("git", "clone", "--quiet", ROOT.as_uri(), clone)
        run("make", "-C", clone, f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}")
        shutil.rmtree(clone)
        assert {path.stem for path in prefix.glob("share/cachetail/*.lua")} == {"lease", "fill"}

        home.mkdir()
        shutil.chown(home, "nobody")
        (home / "shop.conf").write_text(configuration(mysql, redis, state_dir="state"))
        user = as_user("nobody", "nogroup")
        command = [*user, "env", f"CACHETAIL_CONFIG={home}/shop.conf", prefix / "bin/cachetail"]
        see_it_invalidate(command, mysql, redis)
