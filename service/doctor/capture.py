"""`--capture`: the venue's replies, fit to attach to a bug report."""

import json
import re
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tapewise.service.adapters.base.rest import RestClient
from tapewise.venue.files import write_whole

_REMOVED = "<removed>"
# Fields that name a key, an account, its owner or its addresses.
_PERSONAL = re.compile(
    r"key$|secret|passphrase|token|alias|email|^ips?$|^note$|^label$|uid$|(user|member|inviter|affiliate|account)_?id",
    re.IGNORECASE,
)
_IP_ADDRESS = re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b|\b[\da-f]{1,4}(:[\da-f]{0,4}){3,7}\b", re.IGNORECASE)
_LONG_LIST = 20


class Capture:
    def __init__(self, rest: RestClient) -> None:
        self._rest = rest
        self._replies: list[tuple[str, int, Any]] = []
        rest.on_reply = lambda request, status, body: self._replies.append(
            (request, status, json.dumps(body))
        )

    def save(self, path: Path, markets: Collection[str], checks: list[dict[str, str]]) -> None:
        """Of the venue's long lists by symbol, only the first rows of `markets` stay."""
        replies = [
            {"request": _without_query(request), "status": status, "body": json.loads(body)}
            for request, status, body in self._replies
        ]
        versions = {name: metadata.version(name) for name in ("tapewise", "ccxt")}
        report = versions | {"exchange": self._rest.exchange.id, "checks": checks, "replies": replies}
        write_whole(path, json.dumps(self._cleaned(report, markets), indent=1).encode())

    def _cleaned(self, value: Any, markets: Collection[str]) -> Any:
        if isinstance(value, dict):
            is_of_key = "apiKey" in value  # its plain `id` is the key's
            return {
                name: _REMOVED
                if _PERSONAL.search(name) or (is_of_key and name == "id")
                else self._cleaned(each, markets)
                for name, each in value.items()
            }
        if isinstance(value, list):
            if len(value) > _LONG_LIST and all(isinstance(row, dict) and "symbol" in row for row in value):
                value = [row for row in value if row["symbol"] in markets] or value[:1]
                value = value[: max(_LONG_LIST, len(markets))]
            return [self._cleaned(each, markets) for each in value]
        if isinstance(value, str):
            return _IP_ADDRESS.sub(_REMOVED, self._rest.without_secrets(value))
        return value


def _without_query(request: str) -> str:
    """A query holds a signature."""
    method, _, url = request.partition(" ")
    return f"{method} {urlsplit(url).path}" if "://" in url else request
