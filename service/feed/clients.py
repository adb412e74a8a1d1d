"""Making a ccxt.pro client, and pointing one at another address than its exchange's."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import ccxt.pro

from tapewise.venue.errors import InputError

Client: TypeAlias = Any  # a ccxt.pro exchange
_ORIGIN = re.compile(r"^(http|ws)s?://[^/]*")


def new_client(exchange: str, *, url: str | None = None, config: Mapping[str, Any] | None = None) -> Client:
    """`config` is ccxt's own. `url` replaces the exchange's hosts, with that of `tapewise serve`, say."""
    if exchange not in ccxt.pro.exchanges:
        near = difflib.get_close_matches(exchange.lower(), ccxt.pro.exchanges, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "use a ccxt.pro id, such as binanceusdm or bybit"
        raise InputError(f"unknown exchange {exchange!r}: {hint}")
    client = getattr(ccxt.pro, exchange)(dict(config or {}))
    return client if url is None else point_at(client, url)


def point_at(client: Client, url: str) -> Client:
    """Send all its REST and websocket traffic to `url`, under the same paths. Any other address is refused."""
    rest = _checked(url)
    bases = {"http": rest, "ws": "ws" + rest.removeprefix("http")}

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: moved(each) for name, each in value.items()}
        if isinstance(value, list):
            return [moved(each) for each in value]
        return _ORIGIN.sub(lambda found: bases[found[1]], value) if isinstance(value, str) else value

    def guarded(method: Any) -> Any:
        def call(address: str, *args: Any, **options: Any) -> Any:
            # ccxt also keeps locks under names that are no address.
            if "://" in address and not address.startswith((bases["http"] + "/", bases["ws"] + "/")):
                raise ccxt.NotSupported(f"{client.id} is pointed at {rest}, so it does not dial elsewhere")
            return method(address, *args, **options)

        return call

    client.urls = moved(client.urls)
    client.fetch, client.client = guarded(client.fetch), guarded(client.client)
    if hasattr(client, "get_exceptions_by_url"):  # ccxt chooses Binance's error classes by host name
        client.get_exceptions_by_url = lambda address, table: client.exceptions["linear"].get(table, {})
    return client


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        is_valid &= not (parts.query or parts.fragment or "@" in parts.netloc)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            "the exchange's URL must look like http://127.0.0.1:8700, with no user name or query"
        )
    return parts.geturl().rstrip("/")
