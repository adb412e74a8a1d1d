"""The flags that describe a run. `run` starts it, and `doctor` checks it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli import bar_options as bar
from tapewise.cli.options import (
    BuilderOption,
    EquityOption,
    MismatchFlag,
    TapeOption,
    VenueOption,
)
from tapewise.jobs.flags import READING
from tapewise.venue.errors import InputError

if TYPE_CHECKING:
    from tapewise.service.config import RunConfig


@dataclass(frozen=True)
class _OwnFlags:
    config: Annotated[Path | None, typer.Argument(help="A TOML file of settings. Flags override it.")] = None
    tape: TapeOption = None
    exchange: Annotated[
        str | None, typer.Option(help="Run on this exchange's feed: a ccxt.pro id, such as binanceusdm.")
    ] = None
    symbol: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as BTC/USDT:USDT, or a ticker. Repeat it for more.", show_default="a bundle's"
        ),
    ] = None
    url: Annotated[str | None, typer.Option(help="Dial this instead, such as a `tapewise serve`.")] = None
    record: Annotated[Path | None, typer.Option(help="Record the feed to this tape.")] = None
    strategy: Annotated[
        list[str] | None, typer.Option(help="A built-in, such as momentum or market-maker, or module:Class.")
    ] = None
    policy: Annotated[
        list[Path] | None, typer.Option(help="A bundle, as `train` writes. Repeat it for other symbols.")
    ] = None
    builder: BuilderOption = None
    venue: VenueOption = None
    equity: EquityOption = None
    allow_mismatch: MismatchFlag = False
    live: Annotated[bool, typer.Option("--live", help="Send real orders. It needs --state and limits.")] = (
        False
    )
    state: Annotated[Path | None, typer.Option(help="The journal's folder. A restart goes on from it.")] = (
        None
    )
    limit: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A risk limit, such as max_position=0.05.")
    ] = None
    accept: Annotated[
        int | None, typer.Option(metavar="N", help="Lift the halt or loss limit that has this number.")
    ] = None
    speed: Annotated[float | None, typer.Option(help="A multiple of real time.", show_default="flat out")] = (
        None
    )
    port: Annotated[
        int | None, typer.Option(help="Serve the console, /metrics and the controls. 0 takes a free one.")
    ] = None
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = (
        None
    )
    log_level: Annotated[str | None, typer.Option(help="debug adds a failing strategy's traceback.")] = None
    log_format: Annotated[str | None, typer.Option(help="text or json.")] = None


@dataclass(frozen=True)
class RunFlags(bar.BarFlags, _OwnFlags):
    fill: bar.Fill = None

    def settings(self, **others: Any) -> "RunConfig":
        from tapewise.service.config import load_config

        return load_config(
            self.config,
            tape=self.tape,
            bars=_given(file=self.bars, **{name: getattr(self, name) for name in READING}),
            **self._what_trades(),
            allow_mismatch=self.allow_mismatch or None,
            venue=_given(preset=self.venue, equity=self.equity, fill=self.fill),
            exchange=_given(name=self.exchange, url=self.url),
            symbols=self.symbol or None,
            record=self.record,
            state=self.state,
            limits=dict(map(_key_and_value, self.limit)) if self.limit else None,
            speed=self.speed,
            port=self.port,
            host=self.host,
            log_level=self.log_level,
            log_format=self.log_format,
            **others,
        )

    def _what_trades(self) -> dict[str, Any]:
        strategies, policies = self.strategy or [], self.policy or []
        if len(strategies) <= 1 and len(policies) <= 1:
            own = {"strategy": next(iter(strategies), None), "policy": next(iter(policies), None)}
            return own | {"builder": self.builder}
        if self.builder:
            raise InputError("with several strategies, each states its own builder, under [[strategies]]")
        listed: list[dict[str, Any]] = [
            {"name": name_for(each.rpartition(":")[2]), "strategy": each} for each in strategies
        ]
        listed += [{"name": name_for(path.stem), "policy": path} for path in policies]
        names = [each["name"] for each in listed]
        for number, each in enumerate(listed, 1):
            each["name"] += f"-{number}" * (names.count(each["name"]) > 1)
        return {"strategies": listed}


def name_for(text: str) -> str:
    """A strategy's, from its file's or its class's."""
    return re.sub(r"[^\w.+-]+", "-", text).lstrip(".+-")[:36] or "strategy"


def _given(**flags: object) -> dict[str, object] | None:
    return {name: value for name, value in flags.items() if value is not None} or None


def _key_and_value(text: str) -> tuple[str, str]:
    key, is_pair, value = text.partition("=")
    if not is_pair:
        raise InputError(f"--limit takes KEY=VALUE, such as max_position=0.05, not {text!r}")
    return key.strip().replace("-", "_"), value
