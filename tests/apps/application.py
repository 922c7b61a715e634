"""An application behind cachetail, and the comparison that says whether its cache is true."""

import difflib
import http.client
import socket

from stack import Server


class Application(Server):
    """A program that serves HTTP on `port`. A subclass sets `command` and `pages`."""

    pages = ()
    redis_db = 0
    timeout = 120

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def get(self, path, headers=None):
        """The status, and the body after any address that it redirects to."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=self.timeout)
        connection.request("GET", path, headers=headers or {})
        with connection.getresponse() as response:
            return response.status, response.getheader("Location", "") + response.read().decode()

    def show(self):
        """All that the application shows, as a text for each page."""
        return {page: "{}\n{}".format(*self.get(page)) for page in self.pages}


def differences(shown, truth):
    lines = []
    for page in truth:
        texts = (pages[page].splitlines() for pages in (shown, truth))
        difference = difflib.unified_diff(*texts, f"{page} cached", "true", n=1, lineterm="")
        lines += [line[:300] for line in difference][:14]
    return "\n".join(lines)


class Trial:
    """Changes an application's data behind its back. It starts by filling the cache."""

    def __init__(self, application, mysql, redis, cachetail):
        self.application, self.mysql, self.cachetail = application, mysql, cachetail
        self.cache = redis.connect(db=application.redis_db, decode_responses=False)
        cachetail.wait()
        self.truth = self._show_from({})
        errors = {page: text[:2000] for page, text in self.truth.items() if text.startswith("5")}
        assert not errors
        wrong = differences(application.show(), self.truth)
        assert not wrong, f"the pages differ though nothing has changed:\n{wrong}"

    def _keys(self):
        return [key for key in self.cache.keys() if not key.startswith(b"cachetail")]  # noqa: SIM118

    def _dump(self):
        keys, pipeline = self._keys(), self.cache.pipeline()
        for key in keys:
            pipeline.dump(key)
        return {key: value for key, value in zip(keys, pipeline.execute(), strict=True) if value}

    def _show_from(self, dump):
        """Not by FLUSHDB: cachetail would notice that and sweep, which could hide a stale key."""
        pipeline = self.cache.pipeline()
        for key in self._keys():
            pipeline.delete(key)
        for key, value in dump.items():
            pipeline.restore(key, 0, value)
        pipeline.execute()
        return self.application.show()

    def change(self, *statements, must_matter=True):
        """Asserts that the pages are true after the statements and, if they `must_matter`, that
        without cachetail they would not be. Returns the keys that cachetail removed."""
        before = self._dump()
        self.mysql.sql(*statements)
        self.cachetail.wait()
        removed = before.keys() - self._keys()
        shown = self.application.show()
        unaided = self._show_from(before) if must_matter else None
        self.truth = self._show_from({})
        wrong = differences(shown, self.truth)
        assert not wrong, f"stale after {statements}:\n{wrong}"
        assert unaided != self.truth, f"no cached page depends on {statements}"
        return {key.decode(errors="surrogateescape") for key in removed}
