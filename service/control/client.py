"""Talks to a running daemon."""

import json
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from tapewise.service.control.tokens import VARIABLE, NotListening, advertised, stated_token
from tapewise.venue.errors import InputError, RunError

MAX_BUNDLE_BYTES = 64 << 20
_PATIENCE_S = 120.0


class Unreachable(NotListening, RunError):
    pass


class Daemon:
    def __init__(self, state: Path | None, url: str | None, port: int | None) -> None:
        own_token, self.url = None, url or f"http://127.0.0.1:{port}"
        if url is None and port is None:
            if state is None:
                raise InputError("name the daemon: pass --state DIR, --port P or --url URL")
            self.url, own_token = advertised(state.expanduser())
        self._token = own_token or stated_token()
        try:
            self._address = urlsplit(self.url if "://" in self.url else f"http://{self.url}")
            is_valid = self._address.hostname and self._address.port != 0 and not self._address.username
        except ValueError:
            is_valid = False
        if not is_valid or self._address.scheme not in ("http", "https"):
            raise InputError("the daemon's address must look like http://127.0.0.1:9100")

    def status(self) -> dict[str, Any]:
        return self._ask("GET", "/status", None, {})

    def control(self, action: str, body: bytes = b"", **terms: str | int | None) -> dict[str, Any]:
        """Return the status after it."""
        if not self._token:
            raise InputError(f"a change needs the daemon's token: set {VARIABLE}, or pass its --state folder")
        if terms.get("name") == "":  # a script's empty variable must not come to mean all of them
            raise InputError("the name is empty")
        query = urlencode({key: "true" if value is True else value for key, value in terms.items() if value})
        return self._ask(
            "POST", f"/control/{action}?{query}", body, {"Authorization": f"Bearer {self._token}"}
        )

    def _ask(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> dict[str, Any]:
        # Unlike urllib, it uses no proxy and follows no redirect.
        kind = HTTPSConnection if self._address.scheme == "https" else HTTPConnection
        connection = kind(self._address.netloc, timeout=_PATIENCE_S)
        try:
            connection.request(method, self._address.path.rstrip("/") + path, body, headers)
            response = connection.getresponse()
            answer: dict[str, Any] = json.load(response)
            if response.status == HTTPStatus.OK and answer["state"]:
                return answer
            refusal = answer["error"]
        except OSError as error:
            raise Unreachable(f"cannot reach a daemon at {self.url}: {error.strerror or error}") from None
        except (HTTPException, ValueError, LookupError, TypeError):
            raise RunError(f"what answers at {self.url} is no tapewise daemon") from None
        finally:
            connection.close()
        if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
            raise Unreachable(refusal)
        raise (InputError if response.status < HTTPStatus.INTERNAL_SERVER_ERROR else RunError)(refusal)
