"""Where a process may listen or connect: anywhere with TLS and a token, or else only on this machine."""

import ipaddress
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from hedgerow.errors import HedgerowError

_TOKEN = re.compile(r"[!-~]{16,512}")


@lru_cache(maxsize=64)  # asked for every request
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 0
    """0 takes any free port."""
    certificate: Path | None = None
    key: Path | None = None
    token: str | None = field(default=None, repr=False)
    """What callers must send, unless the server has tokens of its own."""

    def check(self, has_own_tokens: bool = False) -> None:
        has_token = has_own_tokens or self.token is not None
        if self.key and not self.certificate:
            raise HedgerowError("--tls-key needs its certificate. Pass --tls-cert too.")
        if not is_loopback(self.host) and not (self.certificate and has_token):
            needs = ["--tls-cert and --tls-key"] * (not self.certificate) + ["--token-file"] * (not has_token)
            raise HedgerowError(
                f"Other machines could reach {self.host!r}, so TLS and a token are required. "
                f"Pass {', and '.join(needs)}."
            )


def checked_url(url: str) -> str:
    """The address of a cloud, to which a token may be sent."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.strip().isprintable():
        raise HedgerowError(f"{url!r} is not the address of a cloud. Write it as https://HOST:PORT.")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise HedgerowError(f"{url} is on another machine, so TLS is required. Use https://.")
    return url.strip().rstrip("/")


def read_token(path: Path) -> str:
    token = path.read_text("utf-8-sig", "replace").strip()
    if not _TOKEN.fullmatch(token):
        raise HedgerowError(
            f"{path} must hold a token of 16 to 512 ASCII characters without spaces. "
            "`openssl rand -hex 32` makes one."
        )
    return token
