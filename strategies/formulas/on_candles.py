"""What formulas can read from candles, and the features that stand in for the stationary ones there."""

from collections.abc import Collection

from tapewise.replay.candles.prints import plain_column
from tapewise.strategies.engine.program import Op
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.graph import Feed, Node, all_under
from tapewise.venue.errors import InputError
from tapewise.venue.formatting import exact_span

_BETWEEN_CLOSES = {Feed.TRADES, Feed.QUOTES, Feed.BOOK, Feed.MARKS}
_HORIZONS, _USUAL = (1, 2, 4, 8, 16), 20  # in candles


def stationary_on_candles(candle_ns: int) -> dict[str, str]:
    high, low, close, volume = (f'{w}("{exact_span(candle_ns)}")' for w in ("high", "low", "close", "volume"))
    volatility = f"sqrt(mean(change(log({close}), 1) ** 2, {_USUAL}))"
    return {f"return_{n}": f"change(log({close}), {n}) / {volatility} / sqrt({n})" for n in _HORIZONS} | {
        "range": f"log({high} / {low}) / {volatility}",
        "close_in_range": f"(2 * {close} - {high} - {low}) / ({high} - {low})",
        "volume": f"zscore({volume}, {_USUAL})",
        "position": "position",
    }


def check_for_candles(formulas: FormulaSet, candle_ns: int) -> None:
    named = formulas.features | ({"reward": formulas.reward} if formulas.reward else {})
    span = exact_span(candle_ns)
    if users := [name for name, root in named.items() if any(map(_needs_ticks, all_under(root)))]:
        raise InputError(
            "candles have no single trades, quotes, marks or book, which these formulas need: "
            f'{", ".join(users)}. Write them over bars, as in close("{span}") or volume("{span}")'
        )
    for name, root in named.items():
        for stream in (s for node in all_under(root) for s in node.streams if s.span_ns % candle_ns):
            raise InputError(
                f"the formula {name} needs bars of {exact_span(stream.span_ns)}, "
                f"and candles of {span} do not add up to those"
            )


def check_columns(formulas: FormulaSet, columns: Collection[str], where: str) -> None:
    for name in (name for name in formulas.columns if name not in map(plain_column, columns)):
        has = (
            f"it has {', '.join(columns)}" if columns else "only candles from a file with that column have it"
        )
        raise InputError(f"a formula reads column({name!r}), which {where} lacks: {has}")


def _needs_ticks(node: Node) -> bool:
    """The clock's words have a value at each trade, but read none."""
    return node.op in (Op.INPUT, Op.DEPTH, Op.PUSH) and any(s.feed in _BETWEEN_CLOSES for s in node.streams)
