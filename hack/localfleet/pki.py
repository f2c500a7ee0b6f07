"""Throwaway certificates, made with the openssl program."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional


@dataclass(frozen=True)
class KeyPair:
    """The files STEM.crt and STEM.key."""

    stem: Path

    @property
    def cert(self) -> Path:
        return self.stem.with_suffix(".crt")

    @property
    def key(self) -> Path:
        return self.stem.with_suffix(".key")

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context


def issue(stem: Path, subject: str, issuer: Optional[KeyPair] = None, names: str = "IP:127.0.0.1") -> KeyPair:
    """A certificate for `subject`, such as /O=group/CN=user. Without an issuer it is a CA."""
    pair = KeyPair(stem)
    leaf = ["-CA", str(issuer.cert), "-CAkey", str(issuer.key), "-addext", "basicConstraints=CA:FALSE",
            "-addext", f"subjectAltName={names}"] if issuer else []
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-days", "365", "-subj", subject, "-keyout", pair.key, "-out", pair.cert, *leaf],
                   check=True, capture_output=True)
    return pair
