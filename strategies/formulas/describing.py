"""What `tapewise features` tells of a set, as JSON values."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from tapewise.strategies.formulas.formula_set import formula_set
from tapewise.strategies.formulas.graph import Feed, Stream
from tapewise.strategies.formulas.table import FormulaTable
from tapewise.strategies.formulas.warm_up import history_ns
from tapewise.strategies.formulas.wording import in_words, named, still_cold
from tapewise.strategies.settings import PolicySettings
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole
from tapewise.venue.units import SECOND_NS

_SUFFIXES = ".csv", ".parquet"
_SPREADSHEET_SIGNS = "=", "+", "-", "@"


def needs_of(features: dict[str, str], reward: str | None) -> dict[str, Any]:
    """A count of trades or book updates adds a time that is not known beforehand."""
    formulas = formula_set(features, reward)
    described = [
        {
            "name": name,
            "formula": features[name],
            "warm_up_s": max(history_ns([root]).values(), default=0) / SECOND_NS,
        }
        for name, root in formulas.features.items()
    ]
    streams = sorted(formulas.history_ns, key=lambda s: (s.symbol, s.feed.value, s.span_ns))
    return {
        "features": described,
        "reward": reward,
        "streams": list(map(_stream_in_words, streams)),
        "watched": formulas.watched,
        "warm_up_s": max(formulas.history_ns.values(), default=0) / SECOND_NS,
        "warnings": [],
    }


def with_values(
    described: dict[str, Any], settings: PolicySettings, frame: pl.DataFrame, table: FormulaTable
) -> dict[str, Any]:
    """The figures are those of the warm rows, which are all that a policy sees."""
    formulas, warm = settings.formulas(), table.rows[table.cold_rows :].astype(float)
    assert formulas
    if not len(warm):
        span_ns = frame["ts_ns"][-1] - frame["ts_ns"][0] if len(frame) else 0
        raise InputError(still_cold(formulas, table.cold_features, span_ns))
    features = [
        each | {"mean": column.mean(), "std": column.std(), "min": column.min(), "max": column.max()}
        for each, column in zip(described["features"], warm.T, strict=False)
    ]
    own = [name for name in formulas.not_of_market() if formulas.features[name].is_own]
    counts = {"decisions": len(frame), "cold_decisions": table.cold_rows}
    return described | counts | {"features": features, "warnings": list(_warnings(features, own))}


def check_out(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--out must end in {' or '.join(_SUFFIXES)}, and {path.name} does not")


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    content = BytesIO()
    if path.suffix.lower() == ".csv":
        as_text = {name: f"'{name}" for name in frame.columns if name.lstrip().startswith(_SPREADSHEET_SIGNS)}
        frame.rename(as_text).write_csv(content)
    else:
        frame.write_parquet(content)
    write_whole(path.expanduser(), content.getvalue())


def _warnings(features: list[dict[str, Any]], own: list[str]) -> Iterator[str]:
    if still := [each["name"] for each in features if each["min"] == each["max"] and each["name"] not in own]:
        yield f"these never change on this tape, so a policy can learn nothing from them: {named(still)}"


def _stream_in_words(stream: Stream) -> str:
    kind = f"bars of {in_words(stream.span_ns)}" if stream.feed == Feed.BARS else stream.feed.name.lower()
    return f"{stream.symbol} {kind}".lstrip()
