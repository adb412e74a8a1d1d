"""`tapewise record`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.output import JsonFlag, print_facts, print_json

_COUNTS = (
    "trades",
    "book_updates",
    "marks",
    "refilled",
    "duplicates",
    "bad_prints",
    "capped_sizes",
    "gaps",
    "reconnects",
)


def record(
    exchange: Annotated[str, typer.Argument(help="A ccxt.pro id, such as binanceusdm or bybit.")],
    symbols: Annotated[list[str], typer.Argument(help="Such as BTC/USDT:USDT, or the exchange's BTCUSDT.")],
    out: Annotated[Path, typer.Option(help="A new folder, or an earlier recording to go on with.")],
    book: Annotated[bool, typer.Option("--book", help="Record the order book too.")] = False,
    mark: Annotated[bool, typer.Option(help="Record mark prices and funding.")] = True,
    raw: Annotated[bool, typer.Option("--raw", help="Binance: each print, with no refill of gaps.")] = False,
    url: Annotated[str | None, typer.Option(help="Dial this instead, such as a `tapewise serve`.")] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="SPAN", help="Stop after 90s, 8h, ...", show_default="until Ctrl-C")
    ] = None,
    rotate: Annotated[str, typer.Option(metavar="SPAN", help="Start a new segment this often.")] = "1h",
    max_age: Annotated[str, typer.Option(metavar="SPAN", help="Reconnect after this much silence.")] = "30s",
    compress: Annotated[bool, typer.Option("--compress", help="Compress each finished segment.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Record an exchange's market data to a tape. It needs no key."""
    import uvloop

    from tapewise.service.adapters.clients import new_client
    from tapewise.service.adapters.registry import means_spot
    from tapewise.service.data.feed import Feed
    from tapewise.service.data.recorder import Recorder
    from tapewise.service.data.recording import record as record_feed
    from tapewise.service.system.logs import configure_logs
    from tapewise.service.system.signals import until_signal
    from tapewise.venue.units import SECOND_NS, duration_ns

    seconds = None if duration is None else duration_ns(duration, "--duration") / SECOND_NS
    rotate_s, max_age_s = (
        duration_ns(rotate, "--rotate") / SECOND_NS,
        duration_ns(max_age, "--max-age") / SECOND_NS,
    )
    client = new_client(exchange, url=url, is_spot=means_spot(exchange, symbols))
    feed = Feed(
        client,
        dict(enumerate(symbols, 1)),
        book=book,
        mark=mark,
        prints="raw" if raw else None,
        max_age_s=max_age_s,
    )
    recorder = Recorder(out, feed, rotate_s=rotate_s, compress=compress)
    configure_logs("info", "text")

    async def run() -> None:
        try:
            await record_feed(feed, recorder, seconds)
        finally:
            await client.close()

    uvloop.run(until_signal(run()))
    if recorder.failure:
        raise recorder.failure
    counts = {name: feed.counts[name] for name in _COUNTS}
    if as_json:
        print_json(counts | {"tape": str(out)})
    else:
        print_facts(f"Recorded to {out}", ((name.replace("_", " "), f"{n:,}") for name, n in counts.items()))
