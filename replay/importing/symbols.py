"""Symbols: their names in files and file names, and what their sizes count."""

import re
from typing import NamedTuple

_QUOTES = "USDT|USDC|BUSD|FDUSD|TUSD|USD|EUR|GBP|JPY|TRY|BRL|AUD|CAD|CHF|KRW|DAI|BTC|XBT|ETH|BNB"
_SUFFIX = r"[-_](?:PERP|SWAP|\d{6}(?!\d))|[FGHJKMNQUVXZ]\d\d(?=\d{4}-|\W)"
_EDGE = r"(?<![A-Za-z0-9])"
_IN_FILE_NAME = [
    re.compile(
        r"^[A-Z0-9_]+(?=-(?:trades|aggTrades|bookTicker|fundingRate|\d+[smhdw])-\d{4}-)"
    ),  # Binance's archive
    re.compile(rf"{_EDGE}[A-Z]+-PERPETUAL"),
    re.compile(rf"{_EDGE}(?!\d+[-_])[A-Z0-9]{{1,15}}[-_]?(?:{_QUOTES})(?:{_SUFFIX})?(?![A-Za-z])"),
    re.compile(rf"{_EDGE}\d*[a-z]{{2,10}}[-_]?(?:usd[tc]|(?<![-_])(?:usd|btc))(?![a-z])", re.IGNORECASE),
]
_TICKER = re.compile(rf"{_EDGE}[A-Z]{{1,5}}(?![A-Za-z0-9])")
_DATE = re.compile(r"[-_ ]+(19|20)\d\d([-_]?\d\d){0,2}(?!\d)")


class Contract(NamedTuple):
    """What one unit of a file's size is."""

    quote_value: float | None = None  # inverse: worth this much of the quote currency
    base_size: float | None = 1.0  # linear: this much of the base coin. None if the venue must be asked


def name_in_file_name(file_name: str) -> str | None:
    matches = (pattern.search(file_name) for pattern in _IN_FILE_NAME)
    return next((match[0].upper() for match in matches if match), None)


def ticker_or_stem(file_name: str) -> str:
    """For a file of one asset that names none inside."""
    tickers = _TICKER.findall(stem := _DATE.sub("", file_name.partition(".")[0]))
    return tickers[0] if len(tickers) == 1 else stem


def identity(name: str) -> str:
    """BTCUSDT, btc-usdt and BTC/USDT:USDT are one symbol."""
    return re.sub(r"[-_/\s]|:[A-Z]+$", "", name.upper())


def contract_of(name: str | None, exchange: str | None) -> Contract:
    name, exchange = (name or "").upper(), (exchange or "").lower()
    if re.fullmatch(r"[A-Z0-9]+(USD_(PERP|\d{6})|-USD-(SWAP|\d{6}))", name):  # Binance COIN-M, OKX
        return Contract(100.0 if re.match(r"BTC-?USD", name) else 10.0)
    is_inverse = {
        "deribit": r"[A-Z]+-(PERPETUAL|\d\d?[A-Z]{3}\d\d)",
        "bitmex": r"XBT(USD|[FGHJKMNQUVXZ]\d\d)",
        "bybit": r"[A-Z]+USD([FGHJKMNQUVXZ]\d\d)?",
        "cryptofacilities": r"[PF]I_.*",
    }.get(exchange, r"(BTC|ETH)-PERPETUAL")
    if re.fullmatch(is_inverse, name):
        return Contract(1.0)
    in_contracts = re.fullmatch(r"bitmex|okex-(swap|futures)|huobi-dm.*|(gate-io|kucoin)-futures", exchange)
    return Contract(base_size=None) if in_contracts or name.endswith("-SWAP") else Contract()
