"""Making a ccxt.pro client, pointing it at another address, and looking its markets up."""

import base64
import difflib
import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import ccxt.pro
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tapewise.service.adapters.base.rest import BLOCKED_WORDS
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.instruments import Instrument

Client: TypeAlias = Any  # a ccxt.pro exchange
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
) -> Client:
    """`config` is ccxt's own. `url` replaces the exchange's hosts, with that of `tapewise serve`, say."""
    if exchange not in ccxt.pro.exchanges:
        near = difflib.get_close_matches(exchange.lower(), ccxt.pro.exchanges, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "use a ccxt.pro id, such as binanceusdm or bybit"
        raise InputError(f"unknown exchange {exchange!r}: {hint}")
    client = getattr(ccxt.pro, exchange)(_DEFAULTS | dict(config or {}))
    if hostname:
        if "{hostname}" not in str(client.urls["api"]):
            raise InputError(f"ccxt knows no regional sites of {exchange}: leave exchange.hostname unset")
        client.hostname = hostname
    if demo:
        if not client.urls.keys() & {"demo", "demotrading"}:
            raise InputError(f"ccxt knows no demo-trading host of {exchange}")
        client.enable_demo_trading(True)
    return client if url is None else point_at(client, url)


def point_at(client: Client, url: str) -> Client:
    """Send its REST and websocket traffic to `url`, under the same paths. Any other address is refused."""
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


def keep_private_key(client: Client) -> None:
    """ccxt loads and checks an RSA key for each signature, which blocks the event loop for 60 to 400 ms."""
    if "PRIVATE KEY" not in (client.secret or ""):
        return
    try:
        key = serialization.load_pem_private_key(client.secret.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(
            "the API secret is a private key that cannot be read: give it in PEM form, with its line breaks "
            "and no passphrase"
        ) from None
    if isinstance(key, rsa.RSAPrivateKey):

        def sign(text: str, secret: str, digest: str) -> str:
            """Binance and Bybit both ask for SHA-256."""
            return base64.b64encode(key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256())).decode()

        client.rsa = sign


async def load_market(client: Client, name: str) -> dict[str, Any]:
    """By ccxt's symbol or the exchange's own, which means the linear market if a spot one shares it."""
    try:
        markets = await client.load_markets()
    except (ccxt.BaseError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, ccxt.NetworkError) and BLOCKED_WORDS.search(str(error)):
            raise InputError(
                f"{client.id} does not serve the country of this machine's address. Run from a country that "
                "it serves, or set exchange.hostname to a regional site"
            ) from None
        cause = f"{type(error).__name__}: {error}"[:200].partition("?")[0]
        raise RunError(f"cannot load the markets of {client.id}: {cause}") from None
    if not markets:  # ccxt reads an empty body so
        raise RunError(f"cannot load the markets of {client.id}: the list came back empty")
    namesakes = [
        market for market in markets.values() if name.upper() in (market["id"].upper(), market["symbol"])
    ]
    market: dict[str, Any] | None = markets.get(name) or max(
        namesakes, key=lambda market: bool(market["linear"]), default=None
    )
    if market is None:
        near = difflib.get_close_matches(name.upper(), markets, n=3, cutoff=0.4) or list(markets)[:3]
        raise InputError(f"{client.id} lists no {name!r}; it lists, for example, {', '.join(near)}")
    if market["inverse"] or market["option"]:
        raise InputError(
            f"{market['symbol']} is an inverse contract or an option, which tapewise does not handle"
        )
    return market


def instrument_of(client: Client, symbol_id: int, market: Mapping[str, Any]) -> Instrument:
    """Sizes are in the base asset, not in contracts."""
    has_steps = client.precisionMode == ccxt.TICK_SIZE
    tick, lot = (market["precision"].get(name) if has_steps else None for name in ("price", "amount"))
    lot = lot and round(lot * (market.get("contractSize") or 1), 12)
    tick, lot = (max(step, 1e-8) if step else None for step in (tick, lot))
    return Instrument(symbol_id, tick, lot, market["limits"]["cost"]["min"], market["symbol"], client.id)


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
