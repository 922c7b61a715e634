"""A certificate authority for tests of TLS."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from .downloads import run
from .ports import HOST

LOOPBACK_NAMES = f"DNS:localhost,IP:{HOST}"


@dataclass(frozen=True)
class Certificate:
    cert_file: Path
    key_file: Path
    bundle_file: Path  # the key, then the certificate: a PEM key store for Kafka


class Authority:
    """Keeps its files in `directory`. Peers trust `ca_file`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._root = self._create(f"authority-{secrets.token_hex(4)}")
        self.ca_file = self._root.cert_file

    def issue(self, name: str = "server", alt_names: str = LOOPBACK_NAMES) -> Certificate:
        """A certificate that serves for a server and for a client."""
        return self._create(
            name,
            *("-CA", self._root.cert_file, "-CAkey", self._root.key_file),
            *("-addext", f"subjectAltName={alt_names}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
        )

    def _create(self, name: str, *options: str | Path) -> Certificate:
        stem = self._directory / f"{name}-{secrets.token_hex(4)}"
        cert, key, bundle = (Path(f"{stem}.{suffix}") for suffix in ("crt", "key", "pem"))
        request = ("req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "2")
        run("openssl", *request, "-subj", f"/CN={name}", "-keyout", key, "-out", cert, *options)
        bundle.write_text(key.read_text() + cert.read_text())
        return Certificate(cert, key, bundle)
