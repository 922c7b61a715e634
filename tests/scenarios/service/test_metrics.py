"""The metrics, their listener, and the alert rules, dashboard and manual that rest on them."""

import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest

from stack import HOST, Proxy, Server, mapping, until
from stack.cachetail import ROOT
from support.monitoring import USERS, Metrics, status_line
from support.target import allow

USER = mapping("users", "user:{id}", "user")
MANUAL = ROOT / "docs/monitoring.md"
ALERTS = ROOT / "docs/monitoring/alerts.yml"


@pytest.fixture
def metrics(own, mysql, cachetail):
    mysql.sql(*USERS)
    client = own(Metrics())
    cachetail.configure(USER, metrics=client.address)
    return client


def test_keys_and_their_latency_are_counted(mysql, cachetail, metrics):
    cachetail.start(settle="300ms")
    mysql.sql("UPDATE users SET team = 1")
    cachetail.wait()

    samples = metrics.samples()
    assert samples['keys_total{mapping="user"}'] == 3
    assert samples['commit_to_delete_seconds_count{pass="first"}'] == 3
    assert samples['commit_to_delete_seconds_bucket{pass="settle",le="0.25"}'] == 0
    assert samples['commit_to_delete_seconds_bucket{pass="settle",le="60"}'] == 3
    until(lambda: {metrics.lag(stage) for stage in ("tail", "publish", "first", "settle")} == {0})
    assert metrics.request("/health") == (200, "ok\n")


def test_sweeps_are_counted_by_a_few_reasons(mysql, redis, cachetail, metrics):
    mysql.sql(
        "CREATE TABLE posts (id INT, user INT,"
        " FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE)"
    )
    post, pages = mapping("posts", "post:{id}", "post"), mapping("users", "page:{*}", "pages")
    service = cachetail.start(USER, post, pages, mapping("missing", "gone:{id}"))
    redis.plant("post:1", "post:2")
    service.pause()  # so that no snapshot lies between these two
    mysql.sql("ALTER TABLE posts ADD n INT", "DELETE FROM users WHERE id = 1")
    service.resume()
    cachetail.wait()
    for statements in [
        ["TRUNCATE posts"],
        ["ALTER TABLE posts MODIFY id CHAR(9)"],
        ["SET binlog_format = STATEMENT", "DELETE FROM users", "SET binlog_format = ROW"],
    ]:
        mysql.sql(*statements)
        cachetail.wait()
    cachetail.run("sweep", "start", "user")
    cachetail.wait()

    samples = metrics.samples()
    counted = {
        found.groups()
        for name, value in samples.items()
        if value and (found := re.fullmatch(r'sweeps_total{mapping="(.*)",reason="(.*)"}', name))
    }
    assert counted == {
        ("post", "cascade"),
        ("post", "truncate"),
        ("post", "schema_change"),
        ("user", "requested"),
        *((name, "statement") for name in ("user", "post", "pages")),
    }
    assert all(f"| `{reason}` |" in MANUAL.read_text() for _, reason in counted)
    assert samples['swept_keys_total{mapping="post"}'] == 2
    assert samples['mapping_broken{mapping="missing"}'] == 1
    assert samples['mapping_broken{mapping="user"}'] == 0


def test_lag_rises_at_the_stage_that_is_held_up(mysql, redis, cachetail, metrics, own):
    link = own(Proxy(mysql.port))
    service = cachetail.start(mysql={"port": link.port})
    link.cut()
    until(lambda: metrics.lag("tail") > 1 and metrics['retries_total{server="mysql"}'] > 0)
    until(lambda: re.match(r"STATUS=lag: tail [1-9].*first pass 0.0s", status_line(service)))

    redis.kill()
    mysql.sql("DELETE FROM users WHERE id = 1")
    link.heal()
    until(lambda: metrics.lag("first") > 1 and metrics.lag("settle") > 1)
    until(lambda: metrics.lag("tail") == 0 and metrics["redis_nodes_down"] == 1)
    assert metrics['retries_total{server="redis"}'] > 0
    assert metrics.request("/health")[0] == 200

    redis.start()
    cachetail.wait()
    calm = "STATUS=lag: tail 0.0s, first pass 0.0s, settle pass 0.0s"
    until(lambda: status_line(service) == calm)


def test_a_refused_key_is_a_dead_letter_and_no_delete(mysql, redis, cachetail, metrics):
    service = cachetail.start(redis=allow(redis, "~cachetail*", "~user:1"))
    mysql.sql("DELETE FROM users")
    until(lambda: metrics["dead_letters"] == 2)
    assert metrics['commit_to_delete_seconds_count{pass="settle"}'] == 1
    until(lambda: status_line(service).endswith("; dead letters: 2"))

    allow(redis, "~*")
    cachetail.run("dlq", "replay")
    until(lambda: metrics["dead_letters"] == 0)


def test_it_is_not_healthy_before_it_has_a_position(mysql, cachetail, metrics, own):
    link = own(Proxy(mysql.port))
    link.cut()
    service = cachetail.configure(mysql={"port": link.port}).spawn("run")
    until(lambda: metrics.request("/health")[0] == 503)
    link.heal()
    service.await_ready()
    assert metrics.request("/health")[0] == 200


def test_a_port_that_is_taken_does_not_stop_invalidation(mysql, redis, cachetail, metrics):
    with socket.create_server((HOST, metrics.port)):
        cachetail.start()
        cachetail.await_log(f"cannot serve metrics on {metrics.address}: Address already in use")
        redis.plant("user:1")
        mysql.sql("DELETE FROM users")
        cachetail.wait()
        assert not redis.keys()
    assert metrics["healthy"] == 1


def test_requests_and_connections_are_capped(cachetail, metrics):
    cachetail.start()
    metrics.page()
    assert metrics.request("/")[0] == 404
    assert metrics.request("/metrics", "HEAD") == (200, "")
    assert metrics.request("/metrics", "POST")[0] in (405, 501)
    assert metrics.request("/metrics", body="x")[0] == 413
    assert metrics.request("/metrics", headers={"X": "x" * 20000})[0] in (400, 413)

    with contextlib.ExitStack() as stack:
        address = (HOST, metrics.port)
        idle = [stack.enter_context(socket.create_connection(address, 5)) for _ in range(40)]
        assert metrics["healthy"] == 1
        assert [connection.recv(1) for connection in idle[:8]] == [b""] * 8


@pytest.mark.parametrize("address", ["9791", ":9791", 9791, "/run/metrics", ["a:1", "b:1"]])
def test_an_address_needs_a_host(cachetail, address):
    cachetail.configure(USER, metrics=address)
    assert "it takes one host and port" in cachetail.run("check", "--offline", status=2).stderr


def promtool(*words, **more):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, check=False, **more)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manual_lists_every_metric_as_it_is_declared(cachetail, metrics):
    cachetail.start()
    page = metrics.page()
    promtool("check", "metrics", input=page)

    declared = re.findall(r"# HELP (\S+) (.*)\n# TYPE \S+ (.*)", page)
    rows = re.findall(
        r"^\| `(cachetail_\w+)` \| (\w+) \| (.*) \| (.*) \|$", MANUAL.read_text(), re.M
    )
    assert [(name, meaning, kind) for name, kind, _, meaning in rows] == declared
    for name, _, labels, _ in rows:
        if sample := re.search(rf"^{name}(?:_sum)?(\{{.*\}})? ", page, re.M):
            assert re.findall(r'(\w+)="', sample[1] or "") == re.findall(r"`(\w+)`", labels), name


def test_each_alert_has_a_test_and_a_runbook():
    tests = ALERTS.with_name("alerts_test.yml")
    promtool("test", "rules", tests)
    alerts = re.findall(r"alert: (\w+)", ALERTS.read_text())
    assert alerts == re.findall(r"- alertname: (\w+)\n", tests.read_text())
    assert alerts == re.findall(r"^### (Cachetail\w+)$", MANUAL.read_text(), re.M)


class Prometheus(Server):
    def __init__(self, target):
        super().__init__("prometheus")
        job = {"job_name": "cachetail", "static_configs": [{"targets": [target]}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (self.directory / "prometheus.yml").write_text(json.dumps(config))
        self.command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        ]

    def ready(self):
        return "Server is ready" in self.log

    def query(self, expression):
        url = f"http://{self.address}/api/v1/query?query={urllib.parse.quote(expression)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]["result"]


def test_the_dashboard_and_the_alerts_find_data_in_a_live_scrape(cachetail, metrics, own):
    cachetail.start(coverage_every="1s")
    prometheus = own(Prometheus(metrics.address))
    dashboard = json.loads(ALERTS.with_name("dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f'{series} and on ({label}) {{__name__="cachetail_build_info",{label}!=""}}')
    queries += re.findall(r"cachetail_\w+(?:\{.*?\})?", ALERTS.read_text())
    values = {"$instance": metrics.address, "$name": cachetail.name, "$__rate_interval": "1m"}

    assert len(queries) > 20
    for query in queries:
        filled = re.sub(r"\$\w+", lambda variable: values[variable[0]], query)
        until(lambda filled=filled: prometheus.query(filled), 60, filled)


def test_a_new_type_in_keys_from_is_counted_as_a_schema_change(mysql, cachetail, metrics):
    mysql.sql("CREATE TABLE members (team INT, member INT)")
    members = "SELECT member FROM members WHERE team = {team}"
    cachetail.start(mapping("users", "member:{member}", "member", keys_from=members))
    mysql.sql("ALTER TABLE members MODIFY member CHAR(9)")
    cachetail.wait()

    counted = {name for name, value in metrics.samples().items() if value}
    assert {name for name in counted if name.startswith("sweeps_total")} == {
        'sweeps_total{mapping="member",reason="schema_change"}'
    }
