"""`tapewise serve`"""

import time
from functools import partial
from typing import Annotated

import typer

from tapewise.cli.output import JsonFlag, print_facts, print_json, progress, say
from tapewise.cli.tape import TapeArgument


def serve(
    tape: TapeArgument,
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8700,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    speed: Annotated[float, typer.Option(help="A multiple of real time.")] = 1.0,
    start: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Begin at 2024-01-31T13:45, say, or +10m into the tape."),
    ] = None,
    history: Annotated[
        str | None,
        typer.Option(
            metavar="SPAN",
            help="Serve that much tape before the start as past trades and candles. "
            "Without --start, the tape starts that far in.",
        ),
    ] = None,
    now: Annotated[
        bool, typer.Option("--now", help="Shift the tape's times to the present, and start at once.")
    ] = False,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end, with later times.")] = False,
    paused: Annotated[bool, typer.Option("--paused", help="Wait for POST /tapewise/play.")] = False,
    venue: Annotated[
        str,
        typer.Option(
            help="A preset or a TOML profile: the fees, margin and latency. A spot one serves spot."
        ),
    ] = "binance_um_futures",
    equity: Annotated[float, typer.Option(help="The opening balance, in USDT.")] = 10_000.0,
    api_key: Annotated[
        str | None, typer.Option(help="A made-up key that clients must send.", show_default="any")
    ] = None,
    api_secret: Annotated[str | None, typer.Option(help="Its made-up secret.", show_default="any")] = None,
    api_password: Annotated[
        str | None,
        typer.Option(help="A made-up passphrase that OKX's clients must send.", show_default="any"),
    ] = None,
    faults: Annotated[
        int | None,
        typer.Option(metavar="SEED", help="Misbehave as real venues do, in an order set by the seed."),
    ] = None,
    fault_every: Annotated[str, typer.Option(metavar="SPAN", help="The mean time between faults.")] = "2s",
    as_json: JsonFlag = False,
) -> None:
    """Replay a tape as an exchange that speaks as Binance USD-M, Bybit and OKX do, or as Binance spot."""
    import structlog
    import uvloop

    from tapewise.replay.exchange.control import is_loopback
    from tapewise.replay.exchange.cursor import Cursor
    from tapewise.replay.exchange.player import checked_speed
    from tapewise.replay.exchange.server import LocalExchange
    from tapewise.replay.tape import Tape
    from tapewise.service.system.logs import configure_logs
    from tapewise.service.system.signals import until_signal
    from tapewise.venue.compiler.functions import load_all
    from tapewise.venue.engine import calls
    from tapewise.venue.stack import VenueStack
    from tapewise.venue.units import SECOND_NS, duration_ns

    checked_speed(speed)
    fault_every_s = duration_ns(fault_every, "--fault-every") / SECOND_NS
    history_ns = 0 if history is None else duration_ns(history, "--history")
    stack = VenueStack.from_venue("binance_spot" if venue == "spot" else venue, equity=equity)
    with progress("Reading") as update:
        opened = Tape.open(tape, progress=update)
    if opened.candle_ns:
        from tapewise.replay.candles.prints import as_single_trades

        say("warning: each candle is played as up to four trades, so this rehearses a run, and not its fills")
        opened = opened._part(read=partial(as_single_trades, opened.batches), candle_ns=0, candle_columns=())
    start_ns = None
    if start is not None:
        from tapewise.replay.lookup import find_time

        start_ns = find_time(opened, start, "--start")
    shift_ns = 0
    if now:
        first_ns = Cursor(opened).first_ns
        shift_ns = time.time_ns() - (first_ns + history_ns if start_ns is None else max(start_ns, first_ns))
    exchange = LocalExchange(
        opened,
        stack,
        host=host,
        port=port,
        api_key=api_key,
        api_secret=api_secret,
        api_password=api_password,
        shift_ns=shift_ns,
        start_ns=start_ns,
        history_ns=history_ns,
    )
    exchange.looping = loop
    if api_key is None and not is_loopback(host):
        say("warning: without --api-key, anyone who can reach this port can trade the simulated account")
    if now and speed > 1:
        say("warning: above speed 1 the tape runs ahead of the present, so a restart goes back in time")
    configure_logs("info", "text")
    log = structlog.get_logger()
    exchange.faults.on_strike = lambda name: log.info("fault", name=name)
    load_all(calls)

    async def run() -> None:
        async with exchange:
            if now:
                exchange._play_from_now(speed)
            else:
                exchange.play(speed, await_client=True)
            if paused:
                exchange.pause()
            if faults is not None:
                exchange.faults.start_random(faults, fault_every_s)
            log.info("serving", url=exchange.url, symbols=exchange.symbols, venue=stack.venue_name())
            cue = "POST /tapewise/play" if paused else "once" if now else "the first client"
            log.info(f"the tape starts at {cue}; Ctrl-C stops")
            while True:
                await exchange.ended()
                log.info("reached the end of the tape; the account stays open")
                await exchange._resumed()

    uvloop.run(until_signal(run()))
    status = exchange.status()
    if as_json:
        print_json(status)
        return
    counts = [(name, f"{status[name]:,}") for name in ("rows", "orders", "fills", "faults")]
    held = ", ".join(f"{qty:+g} of {name}" for name, qty in status["positions"].items() if qty)
    wallet = ", ".join(
        f"{amount:,.{2 if asset == 'USDT' else 8}f} {asset}" for asset, amount in status["balances"].items()
    )
    print_facts(f"Served {tape}", [*counts, ("positions", held or "flat"), ("wallet", wallet)])
