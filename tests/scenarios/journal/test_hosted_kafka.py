"""What hosted Kafka services ask for: limits on topics, SCRAM and OAUTHBEARER."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    ConfigResource,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from stack import Kafka, downloads, mapping, until
from stack.newest import library_prefix
from stack.ports import HOST
from support.journal import CREATE, UNUSED_SERVERS, Admin, JournalError, done

pytestmark = pytest.mark.matrix
SECURITY = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    classes, jars = tmp_path_factory.mktemp("policy"), downloads.kafka_jars() / "*"
    policy = Path(__file__).with_name("HostedPolicy.java")
    downloads.run(downloads.program("javac"), "-cp", jars, "-d", classes, policy)
    scram = f"{SECURITY}.scram.ScramLoginModule required;"
    oauth = (
        f'{SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="k";'
    )
    properties = {
        "create.topic.policy.class.name": "HostedPolicy",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.login.oauthbearer.sasl.jaas.config": oauth,
    }
    kafka = Kafka(properties=properties, listeners={"LOGIN": "SASL_PLAINTEXT"})
    command = kafka.brokers[0].command
    command[command.index(jars)] = f"{jars}:{classes}"
    with kafka:
        method = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin, account = Admin(kafka), UserScramCredentialUpsertion("app", method, b"hunter2")
        done(admin.client.alter_user_scram_credentials([account]))
        yield kafka


def test_topics_are_created_within_the_limits(hosted, new_cachetail, open_journal):
    admin = Admin(hosted)

    def create(name):
        process = open_journal(new_cachetail(name=name, kafka=hosted, **UNUSED_SERVERS), None)
        process.probe()
        assert f"{name}.checkpoint" not in admin.topics()
        process.open(CREATE)
        topic = ConfigResource("topic", f"{name}.checkpoint")
        [settings] = done(admin.client.describe_configs([topic]))
        return {name: entry.value for name, entry in settings.items() if not entry.is_default}

    settings = create("shop")
    assert (settings["segment.bytes"], settings["segment.ms"]) == ("52428800", "14400000")
    assert settings["delete.retention.ms"] == "3600000"
    assert "min.cleanable.dirty.ratio" not in settings
    assert create("strict")["cleanup.policy"] == "compact"
    with pytest.raises(JournalError, match=r"cannot create forbidden.*create the topic as"):
        create("forbidden")


@pytest.fixture
def tokens():
    """The properties that get a token from an identity provider, which knows one client."""

    def encode(part):
        return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            known = (
                self.headers["Authorization"]
                == f"Basic {base64.b64encode(b'app:hunter2').decode()}"
            )
            claims = {"sub": "app", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
            token = {"access_token": f"{encode({'alg': 'none'})}.{encode(claims)}."}
            self.send_response(200 if known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(token if known else {"error": "invalid_client"}).encode())

    with ThreadingHTTPServer((HOST, 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield [
            "security.protocol=sasl_plaintext",
            "sasl.mechanism=OAUTHBEARER",
            "sasl.oauthbearer.method=oidc",
            f"sasl.oauthbearer.token.endpoint.url=http://{HOST}:{server.server_port}/token",
            "sasl.oauthbearer.client.id=app",
        ]
        server.shutdown()


@pytest.mark.parametrize("library", ["installed", "newest"])
@pytest.mark.parametrize("mechanism", ["SCRAM", "OAUTHBEARER"])
def test_a_login(hosted, mysql, redis, cachetail, tokens, library, mechanism):
    def log_in(secret):
        account = {
            "user": "app",
            "password": secret,
            "properties": ["sasl.mechanism=SCRAM-SHA-512"],
        }
        if mechanism == "OAUTHBEARER":
            account = {"properties": [*tokens, f"sasl.oauthbearer.client.secret={secret}"]}
        cachetail.configure(
            mapping("users", "user:{id}"), kafka=hosted.settings("LOGIN", **account)
        )

    if library == "newest":
        cachetail.environment["LD_LIBRARY_PATH"] = str(library_prefix("librdkafka") / "lib")
    mysql.sql("CREATE TABLE users (id INT PRIMARY KEY)")
    loaded = downloads.run(
        "env", *map("=".join, cachetail.environment.items()), "ldd", cachetail.binary
    )
    path = re.search(r"librdkafka\S* => (\S+)", loaded)[1]
    version = f"import ctypes; print(ctypes.CDLL('{path}').rd_kafka_version())"
    too_old = mechanism == "SCRAM" and int(downloads.run("python3", "-c", version)) < 0x02060100

    log_in("mistaken")
    if mechanism == "OAUTHBEARER" and "libcurl" not in downloads.run("ldd", path):
        assert library == "installed"
        assert "built without OIDC" in cachetail.run("check", status=2).stdout
        return
    refusal = cachetail.run("check", status=1).stdout
    assert ("needs librdkafka 2.6.1" in refusal) == too_old, refusal
    assert re.search("authentication|token", refusal, re.I), refusal
    assert "mistaken" not in refusal

    log_in("hunter2")
    if too_old:
        assert "needs librdkafka 2.6.1" in cachetail.run("check", status=1).stdout
        return
    cachetail.start()
    redis.plant("user:1", "user:2")
    mysql.sql("INSERT INTO users VALUES (1)")
    cachetail.wait()
    assert redis.keys() == {"user:2"}
    until(lambda: cachetail.json("status", status=None)["processes"] == {"tail": 1, "apply": 1})
    assert "hunter2" not in cachetail.log
