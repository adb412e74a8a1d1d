"""Flags that several commands take."""

import contextlib
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli.flag_groups import ungrouped
from tapewise.venue.errors import InputError

_FROM_FILE = "tapewise.config"

TapeOption = Annotated[Path | None, typer.Option(help="A tape, or any file that `tape import` reads.")]
PolicyOption = Annotated[Path | None, typer.Option(help="A bundle, as `train` writes.")]
BuilderOption = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="An observation builder of your own.")
]
VenueOption = Annotated[
    str | None,
    typer.Option(
        help="A preset or a TOML profile.", show_default="a bundle's own, or binance_um_futures; on bars spot"
    ),
]
EquityOption = Annotated[
    float | None, typer.Option(help="The opening balance.", show_default="10000; on bars 1000000")
]
MismatchFlag = Annotated[
    bool,
    typer.Option("--allow-mismatch", help="Only warn when the market or venue differs from the bundle's."),
]
ReportOption = Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")]
TrialsOption = Annotated[
    int, typer.Option(help="How many variants you have tried in all. An edge must survive that many.")
]
RequireEdgeFlag = Annotated[
    bool, typer.Option("--require-edge", help="Exit with 1 unless the verdict is edge.")
]


def _defaults_from(context: typer.Context, path: Path | None) -> Path | None:
    """The command line then checks the file's values as it does its own, which outrank them."""
    if path:
        from tapewise.jobs.config_file import read_config

        params = {param.name: param for param in context.command.params}
        from_file = context.meta[_FROM_FILE] = read_config(path, params.keys() - {"settings"})
        context.default_map = {
            name: _as_typed(value, params[name].multiple)
            for name, value in from_file.items()
            if not isinstance(value, dict)
        }
    return path


def _as_typed(value: Any, is_repeated: bool) -> Any:
    """As text, or a count of 1.5 would be cut to 1 in silence."""
    if is_repeated:
        return list(map(str, value if isinstance(value, list) else [value]))
    if isinstance(value, list):
        raise InputError(f"in the config file, {value} is a list where one value belongs")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml",
        help="Flags and hyperparameters, by name.",
        is_eager=True,
        callback=_defaults_from,
    ),
]


def configured(context: typer.Context, flags: dict[str, Any]) -> dict[str, Any]:
    """With the tables of `--config`, which no flag can hold."""
    flags = ungrouped(flags)
    tables = {name: own for name, own in context.meta.get(_FROM_FILE, {}).items() if isinstance(own, dict)}
    given = {name: value for name, value in flags.items() if value is not None}
    return flags | tables | given | {"set": tables.get("set", {}) | flags["set"]}


def key_values(pairs: list[str] | None) -> dict[str, Any]:
    """A value is read as in a config file's `params`, and is text if it is no TOML."""
    params: dict[str, Any] = {}
    for pair in pairs or ():
        key, is_pair, value = (part.strip() for part in pair.partition("="))
        if not (key and is_pair):
            raise InputError(f"a setting is given as KEY=VALUE, not {pair!r}")
        params[key := key.replace("-", "_")] = value
        with contextlib.suppress(tomllib.TOMLDecodeError):
            params[key] = tomllib.loads(f"value = {value}")["value"]
    return params
