"""Reading what the service shows of itself."""

import http.client
import re
import signal

from stack import HOST, Port, until

USERS = (
    "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(80), team INT)",
    "INSERT INTO users VALUES (1, 'Ann@x.org', 7), (2, 'Bo@x.org', 7), (3, NULL, 8)",
)
SAMPLE = re.compile(r"cachetail_(\S+) (\S+)")


class Metrics:
    """An address for the setting `metrics`, and a client of it."""

    def __init__(self):
        self._port = Port()
        self.port = self._port.number
        self.address = f"{HOST}:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._port.release()

    def request(self, path, method="GET", **more):
        """The status and the body; 0 while nothing listens."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=30)
        try:
            connection.request(method, path, **more)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionRefusedError:
            return 0, ""
        finally:
            connection.close()

    def page(self):
        return until(lambda: self.request("/metrics")[1], what="the listener")

    def samples(self):
        """By their names without "cachetail_", labels included."""
        matches = map(SAMPLE.fullmatch, self.page().splitlines())
        return {match[1]: float(match[2]) for match in matches if match}

    def __getitem__(self, name):
        return self.samples()[name]

    def lag(self, stage):
        return self[f'lag_seconds{{stage="{stage}"}}']


def status(cachetail):
    """With a time-out that a loaded machine can meet."""
    return cachetail.json("status", "--timeout", "30s", status=None)


def status_when(cachetail, condition):
    return until(lambda: condition(found := status(cachetail)) and found, 60, "the status")


def status_line(service):
    """The latest that systemd was told."""
    return [line for line in service.notifications if line.startswith("STATUS=")][-1]


def reload(service):
    """Sends SIGHUP, and waits as systemd would. Returns what was logged meanwhile."""
    told, logged = len(service.notifications), len(service.log)
    service.signal(signal.SIGHUP)
    until(lambda: "READY=1" in service.notifications[told:], 60, "the reload")
    news = service.notifications[told:]
    assert news.index("RELOADING=1") < news.index("READY=1")
    assert any(line.startswith("MONOTONIC_USEC=") for line in news)
    assert "STOPPING=1" not in news
    return service.log[logged:]
