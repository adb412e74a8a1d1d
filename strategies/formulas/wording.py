"""A feature set's needs, in words."""

from collections.abc import Sequence

from tapewise.strategies.formulas.formula_set import FormulaSet

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_MOST_NAMED = 5


def in_words(span_ns: int) -> str:
    unit, seconds = next((each for each in _UNITS if span_ns >= 2e9 * each[1]), _UNITS[-1])
    return f"{span_ns / 1e9 / seconds:.3g} {unit}"


def named(features: Sequence[str]) -> str:
    more = len(features) - _MOST_NAMED
    return ", ".join(features[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def still_cold(formulas: FormulaSet, features: Sequence[str], span_ns: int) -> str:
    """For a tape of this span, at whose end these features are not warm."""
    needed_ns = max(formulas.history_ns.values(), default=0)
    return (
        f"the tape is too short to warm up {named(features) or 'the features'}: it spans {in_words(span_ns)}"
        + (f", and the features need {in_words(needed_ns)} first" if needed_ns > span_ns else "")
        + ". Use a longer tape, or shorter windows"
    )
