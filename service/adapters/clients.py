"""Makes a venue's ccxt client and its gateway."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import ccxt.async_support
import ccxt.pro

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.gateway import Gateway
from tapewise.service.adapters.base.limiter import RateLimiter, limiter_for
from tapewise.service.adapters.registry import adapter_for, means_spot, tested_venues
from tapewise.venue.errors import InputError

# ccxt's usual limiter makes each call wait out the cost of the one before, however long ago that was.
_DEFAULTS: dict[str, Any] = {"rateLimiterAlgorithm": "rollingWindow"}
_ORIGIN = re.compile(r"^(http|ws)s?://[^/]*")


def new_client(
    exchange: str,
    *,
    url: str | None = None,
    demo: bool = False,
    hostname: str | None = None,
    config: Mapping[str, Any] | None = None,
    is_spot: bool | None = None,
) -> Client:
    """`config` is ccxt's own. `url` replaces the exchange's hosts, with that of `tapewise serve`, say.

    Without `is_spot`, its markets are of the kind that the exchange's adapter is for.
    """
    if exchange not in ccxt.pro.exchanges:
        near = difflib.get_close_matches(exchange.lower(), ccxt.pro.exchanges, n=1)
        examples = " or ".join(tested_venues()[:2])
        hint = f"did you mean {near[0]!r}?" if near else f"use a ccxt.pro id, such as {examples}"
        raise InputError(f"unknown exchange {exchange!r}: {hint}")
    client = _subclass(getattr(ccxt.pro, exchange), exchange)(_DEFAULTS | dict(config or {}))
    if client.has.get("spot") and adapter_for(exchange, is_spot).capabilities.is_spot:
        client.choose_spot()
    if hostname:
        if "{hostname}" not in str(client.urls["api"]):
            raise InputError(f"ccxt knows no regional sites of {exchange}: leave exchange.hostname unset")
        client.hostname = hostname
    if demo:
        client.use_demo()
    return client if url is None else point_at(client, url)


def adopt(client: Any) -> Client:
    """A caller's own object becomes one of our subclass of its class, and keeps its settings and sockets."""
    if not isinstance(client, Client):
        own: type = type(client)
        client.__class__ = _subclass(own, client.id)
    adopted: Client = client
    return adopted


def point_at(client: Any, url: str) -> Any:
    """Send its REST and websocket traffic to `url`, under the same paths. Any other address is refused."""
    rest = _checked(url)
    origins = {"http": rest, "ws": "ws" + rest.removeprefix("http")}

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: moved(each) for name, each in value.items()}
        if isinstance(value, list):
            return [moved(each) for each in value]
        return _ORIGIN.sub(lambda found: origins[found[1]], value) if isinstance(value, str) else value

    client = adopt(client)
    client.urls, client.origins = moved(client.urls), tuple(origins.values())
    return client


def with_markets_of(exchange: Any, symbols: Iterable[str | None]) -> Any:
    """A caller's own object, told whether these names are of spot markets."""
    is_client = isinstance(exchange, ccxt.async_support.Exchange)
    if is_client and exchange.has.get("spot") and means_spot(exchange.id, symbols):
        adopt(exchange).choose_spot()
    return exchange


def gateway_for(exchange: Any, allow_untested: bool, limiter: RateLimiter | None = None) -> Gateway:
    gateway = keyless_gateway_for(exchange, allow_untested, limiter)
    if not exchange.check_required_credentials(False):
        raise InputError(f"the {exchange.id} object lacks its API key, secret or password")
    return gateway


def keyless_gateway_for(exchange: Any, allow_untested: bool, limiter: RateLimiter | None = None) -> Gateway:
    """Its public calls work whether or not the object has keys."""
    if not isinstance(exchange, ccxt.async_support.Exchange):
        example = f"ccxt.pro.{tested_venues()[0]}({{...}})"
        raise InputError(f"the exchange must be an object of ccxt.pro, such as {example}")
    client = adopt(exchange)
    adapter = adapter_for(client.id, client.is_spot)
    if not (adapter.capabilities.is_tested or allow_untested):
        kind = "spot " if client.is_spot else "perpetuals " * (client.id in tested_venues())
        raise InputError(
            f"trading {kind}on {client.id} is untested; perpetuals, named as BTC/USDT:USDT, are tested on "
            f"{', '.join(tested_venues(False))}, and spot, named as BTC/USDT, on "
            f"{', '.join(tested_venues(True))}. To trade there all the same, set allow_untested"
        )
    return adapter.gateway(client, adapter.capabilities, limiter or new_limiter(client))


def new_limiter(client: Client) -> RateLimiter:
    return limiter_for(adapter_for(client.id, client.is_spot).capabilities, client.rateLimit)


@cache
def _subclass(ccxt_class: type, exchange: str) -> type[Client]:
    return type(ccxt_class.__name__, (adapter_for(exchange).client, ccxt_class), {})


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
