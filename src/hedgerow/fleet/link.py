"""Calling the cloud, as an admin or as a site."""

import hashlib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from hedgerow.errors import HedgerowError
from hedgerow.fleet.addresses import checked_url, is_loopback
from hedgerow.store.atomic import replacing

_TIMEOUT = httpx.Timeout(90, connect=10)


class Unreachable(HedgerowError):
    """The same call may succeed later."""


def read_authority(path: Path | None) -> str | None:
    """Bundles have comments in any script, and OpenSSL takes only ASCII."""
    return path.read_text("ascii", "ignore") if path else None


class Link:
    def __init__(self, url: str, token: str, authority: str | None = None) -> None:
        """`authority` is the PEM text of the certificates to trust, in place of the system's."""
        self.url = checked_url(url)
        try:
            is_tls = httpx.URL(self.url).scheme == "https"
            trusted = is_tls and ssl.create_default_context(cadata=authority)
        except ssl.SSLError, TypeError, ValueError:
            raise HedgerowError("--ca must name a file of PEM certificates.") from None
        self._client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            verify=trusted,
            timeout=_TIMEOUT,
            trust_env=not is_loopback(httpx.URL(self.url).host),  # a proxy would see a token sent without TLS
        )

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._response(method, path, **options) as response:
            response.read()
            return response

    def json(self, method: str, path: str, **options: Any) -> Any:
        try:
            return self.call(method, path, **options).json()
        except ValueError as error:
            if isinstance(error, HedgerowError):
                raise
            raise Unreachable(f"{self.url} does not answer as a Hedgerow cloud.") from None

    def download(self, path: str, sha256: str, destination: Path) -> None:
        """`destination` is written only if what arrives has this digest."""
        digest = hashlib.sha256()
        with replacing(destination) as draft, draft.open("wb") as file:
            with self._response("GET", path) as response:
                for block in response.iter_bytes():
                    digest.update(block)
                    file.write(block)
            if digest.hexdigest() != sha256:
                raise HedgerowError("The download is damaged: its SHA-256 is not the version's.")

    @contextmanager
    def _response(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._failure(response)
                yield response
        except httpx.RequestError as error:
            reason = str(error).rstrip(".") or "no answer in time"
            advice = "Name its certificate with --ca." if "CERTIFICATE" in reason else "Check that it runs."
            raise Unreachable(f"Cannot reach the cloud at {self.url}: {reason}. {advice}") from None

    def _failure(self, response: httpx.Response) -> HedgerowError:
        try:
            return HedgerowError(response.json()["error"])
        except ValueError, LookupError, TypeError:  # a proxy's page, or a fault
            return Unreachable(f"The cloud at {self.url} answered with status {response.status_code}.")
