"""Writes the folder of `tapewise init`."""

import json
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tapewise.replay.lookup import find_symbol
from tapewise.replay.rules import rules_of
from tapewise.replay.source import Progress
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.strategies.tasks.kinds import TASKS
from tapewise.strategies.tasks.sizes import quantity_worth
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.files import write_whole
from tapewise.venue.formatting import exact_span, quantity
from tapewise.venue.profile import load_profile
from tapewise.venue.units import MINUTE_NS, SCALE, SECOND_NS

FILES = "features.toml", "train.toml", "run.toml"
TAPES = "past", "later"
_PAST_SHARE = 0.75
_ORDER_VALUE = 5_000.0  # of a usual parent order
_ORDERS_TO_JUDGE = 40  # a verdict needs 30, and the features take some time to warm up
_CANDLES_TO_WARM_UP = 60
_SECONDS_A_CANDLE = 2  # in a rehearsal


@dataclass(frozen=True)
class Starter:
    task: str
    symbols: list[str]
    candle: str | None  # their span
    has_book: bool
    is_synthetic: bool
    quantity: str  # of a usual parent order
    within: str
    serve_flags: str
    cut_ns: int


def write_starter(
    folder: Path, task: str, source: Path | None, symbol: str | None, progress: Progress
) -> Starter:
    """It replaces nothing."""
    if task not in TASKS:
        raise InputError(f"unknown task {task!r}: choose {', '.join(TASKS)}")
    if taken := [name for name in (*FILES, *TAPES) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists already: name a new folder")
    tape = Tape.open(source, progress=progress) if source else _synthetic(task)
    if symbol:
        tape = tape.select(find_symbol(tape, symbol))
    starter = _starter_for(task, tape, is_synthetic=source is None)
    for name, part in zip(TAPES, (tape.slice(None, starter.cut_ns), tape.slice(starter.cut_ns)), strict=True):
        part.save(folder / name, progress=progress)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "."), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    for name in FILES:
        write_whole(folder / name, templates.get_template(f"{name}.jinja").render(vars(starter)).encode())
    return starter


def _synthetic(task: str) -> Tape:
    symbols = 4 if task == "portfolio" else 1
    return synthesize(trades=120_000 * symbols, seed=1, signal=float(task != "execute"), symbols=symbols)


def _starter_for(task: str, tape: Tape, is_synthetic: bool) -> Starter:
    traded = tape._survey.traded
    if not traded:
        raise InputError("the tape has no trades")
    if tape.candle_ns and task in ("quote", "execute"):
        raise InputError(f"the task {task} needs single trades, and this file has candles: record some first")
    names = [tape.symbols[i].name or "" for i in traded]
    if task == "portfolio" and len(traded) < 2:
        raise InputError("a portfolio needs several symbols: put their files on one tape with `tape import`")
    if task == "execute" and len(traded) > 1:
        raise InputError(f"a parent order is for one symbol: pass --symbol, such as {names[0] or traded[0]}")
    first_ns, last_ns = tape._survey.span_ns
    later_ns = round((last_ns - first_ns) * (1 - _PAST_SHARE))
    if not later_ns:
        raise InputError("the tape is too short to cut in two")
    lot = rules_of(tape.symbols[traded[0]], load_profile("binance_um_futures")).lot_size
    within_ns = min(max(later_ns // _ORDERS_TO_JUDGE // SECOND_NS, 1) * SECOND_NS, 10 * MINUTE_NS)
    return Starter(
        task,
        [name for name in names if name],
        exact_span(tape.candle_ns) if tape.candle_ns else None,
        tape._survey.has(Kind.LEVEL),
        is_synthetic,
        quantity(quantity_worth(_ORDER_VALUE, tape._survey[traded[0]].first_price / SCALE, lot)).replace(
            ",", ""
        ),
        exact_span(within_ns // MINUTE_NS * MINUTE_NS or within_ns),
        _serve_flags(tape.candle_ns, later_ns),
        last_ns - later_ns,
    )


def _serve_flags(candle_ns: int, later_ns: int) -> str:
    if not candle_ns:
        return ""
    speed = max(candle_ns // (_SECONDS_A_CANDLE * SECOND_NS), 1)
    candles = max(min(_CANDLES_TO_WARM_UP, later_ns // candle_ns // 2), 1)
    return f" --history {exact_span(candles * candle_ns)} --speed {speed}"
