"""`tapewise run`"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.options import EquityOption, MismatchFlag, PolicyOption, TapeOption, VenueOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, progress
from tapewise.venue.errors import InputError


def run(
    config: Annotated[Path | None, typer.Argument(help="A TOML file of settings. Flags override it.")] = None,
    tape: TapeOption = None,
    exchange: Annotated[
        str | None, typer.Option(help="Run on this exchange's feed: a ccxt.pro id, such as binanceusdm.")
    ] = None,
    symbol: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as BTC/USDT:USDT, or a ticker. Repeat it for more.", show_default="a bundle's"
        ),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Dial this instead, such as a `tapewise serve`.")] = None,
    record: Annotated[Path | None, typer.Option(help="Record the feed to this tape.")] = None,
    strategy: Annotated[
        str | None, typer.Option(help="hold, momentum, market-maker or module:Class.")
    ] = None,
    policy: PolicyOption = None,
    venue: VenueOption = None,
    equity: EquityOption = None,
    allow_mismatch: MismatchFlag = False,
    live: Annotated[
        bool, typer.Option("--live", help="Send real orders. It needs --state and limits.")
    ] = False,
    state: Annotated[
        Path | None, typer.Option(help="The journal's folder. A restart goes on from it.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A risk limit, such as max_position=0.05.")
    ] = None,
    accept: Annotated[
        int | None, typer.Option(metavar="N", help="Lift the halt or loss limit that has this number.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(help="A multiple of real time.", show_default="flat out")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="Serve the status page, /metrics and the controls. 0 takes a free one.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    log_level: Annotated[str | None, typer.Option(help="debug adds a failing strategy's traceback.")] = None,
    log_format: Annotated[str | None, typer.Option(help="text or json.")] = None,
    bars: bar.File = None,
    price_column: bar.PriceColumn = None,
    start: bar.Start = None,
    end: bar.End = None,
    date_order: bar.DateOrder = None,
    decimal: bar.Decimal = None,
    timezone: bar.Timezone = None,
    fill: bar.Fill = None,
    as_json: JsonFlag = False,
) -> None:
    """Trade a strategy or a bundle: on paper, on a tape, bars or a feed; or with --live, on the exchange."""
    reading = _given(**{name: value for name, value in locals().items() if name in bar.READING}) or {}
    from tapewise.service.config import load_config
    from tapewise.service.daemon import open_session, run_session

    settings = load_config(
        config,
        tape=tape,
        bars=_given(file=bars, **reading),
        strategy=strategy,
        policy=policy,
        allow_mismatch=allow_mismatch or None,
        venue=_given(preset=venue, equity=equity, fill=fill),
        exchange=_given(name=exchange, url=url),
        symbols=symbol or None,
        record=record,
        state=state,
        limits=dict(map(_key_and_value, limit)) if limit else None,
        speed=speed,
        port=port,
        host=host,
        log_level=log_level,
        log_format=log_format,
    )
    with redirect_stdout(sys.stderr):  # a strategy may print, and stdout is for the result
        session = open_session(settings, live, accept)
        with progress("Trading") as update:
            summary = run_session(session, settings, update)
    show_run(settings.title(live), summary, as_json)
    if summary.get("working_orders"):
        raise typer.Exit(1)


def _given(**flags: object) -> dict[str, object] | None:
    return {name: value for name, value in flags.items() if value is not None} or None


def _key_and_value(text: str) -> tuple[str, str]:
    key, is_pair, value = text.partition("=")
    if not is_pair:
        raise InputError(f"--limit takes KEY=VALUE, such as max_position=0.05, not {text!r}")
    return key.strip().replace("-", "_"), value


def show_run(title: str, summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        print_facts(title, _facts(summary))


def _facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if run["stopped_by"]:
        yield "stopped", f"by {run['stopped_by']}" + ("" if "feed" in run else ", before the end of the tape")
    resumed = f", after {run['resumed_at_trade']:,} before the restart" if run["resumed_at_trade"] else ""
    if "bars" in run:
        yield "bars", f"{run['bars']:,}" + (", with those before the restart" if resumed else "")
        yield "filled at", "the " + run["fill"].replace("-", " ")
    else:
        yield "trades", f"{run['trades'] - run['resumed_at_trade']:,} in {run['seconds']:.1f} s{resumed}"
    yield from account_facts(run)
    if run.get("working_orders"):
        yield "still working", f"{run['working_orders']:,} orders: check the exchange, or start again"
    if run.get("paused"):
        yield "paused", "and it stays so after a restart, until `tapewise resume`"
    if run["restriction"]:
        yield run["risk_state"].replace("_", "-"), run["risk_reason"]
        if "working_orders" in run:
            yield "to go on", f"check the account, then start with --accept {run['restriction']}"


def account_facts(run: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from tapewise.service.watch.wording import money_facts

    cancels = f", and {run['cancels']:,} cancel{'s' * (run['cancels'] > 1)}" if run["cancels"] else ""
    yield "orders", f"{run['orders']:,}{cancels}"
    yield "fills", f"{run['fills']:,}, of which {run['maker_fills']:,} as maker"
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in run["reject_reasons"].items())
    yield "rejects", f"{run['rejects']:,}" + (f" ({reasons})" if reasons else "")
    if run["liquidations"]:
        yield "liquidations", f"{run['liquidations']:,}"
    yield from money_facts(run)
    held = [
        f"{qty:+,.8f}".rstrip("0").rstrip(".") + f" of {name}"
        for name, qty in run["positions"].items()
        if qty
    ]
    yield "positions", ", ".join(held) or "flat"
    yield "fills digest", run["fills_digest"]
    if run.get("foreign_orders"):
        yield "others' orders", f"{run['foreign_orders']:,}, left alone"
    if "twin" in run:
        from tapewise.service.twin.wording import gap_facts

        yield from gap_facts(run["twin"])
