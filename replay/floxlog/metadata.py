"""`metadata.json` and `funding.csv`: what a tape knows besides its events.

Our own facts go in flox's string map `custom`, under keys that start with `tapewise.`. One checksum covers
them, the symbols' names and the funding history.
"""

import json
import zlib
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tapewise.replay.source import Funding, Source, TapeSymbol
from tapewise.venue.errors import InputError
from tapewise.venue.events import FUNDING
from tapewise.venue.files import write_whole

METADATA_FILE, FUNDING_FILE = "metadata.json", "funding.csv"
_FORMAT_VERSION = 2  # only candles need it, so other tapes are written as 1
_PREFIX = "tapewise."


class Contents(NamedTuple):
    """What the segments must hold. A frame's type is outside its checksum, so these counts guard it."""

    segments: int
    trades: int
    snapshots: int
    deltas: int
    marks: int


def write_metadata(folder: Path, source: Source, contents: Contents | None) -> None:
    """A recording grows, so it states no contents, and its checksum leaves the funding out."""
    facts: dict[str, object] = {"format": _FORMAT_VERSION if source.candle_ns else 1, "prints": source.prints}
    facts |= {"candle_ns": source.candle_ns or None}
    facts |= {f"column.{number}": name for number, name in enumerate(source.candle_columns, 1)}
    facts |= contents._asdict() if contents else {}
    for symbol_id, symbol in source.symbols.items():
        facts |= {f"tick_size.{symbol_id}": symbol.tick_size, f"lot_size.{symbol_id}": symbol.lot_size}
    facts |= {f"note.{number}": note for number, note in enumerate(source.notes, 1)}
    ours = {key: str(value) for key, value in facts.items() if value is not None}
    funding = ""
    if len(source.funding):
        rows = (f"{ts_ns},{symbol_id},{rate!r}\n" for ts_ns, symbol_id, rate in source.funding.tolist())
        funding = "ts_ns,symbol_id,rate\n" + "".join(rows)
        write_whole(folder / FUNDING_FILE, funding.encode())
    names = {symbol_id: symbol.name or None for symbol_id, symbol in source.symbols.items()}
    ours["checksum"] = _checksum(ours, names, funding if contents else "")
    document = {
        "exchange": source.exchange or "",
        "symbols": [_flox_symbol(symbol) for symbol in source.symbols.values()],
        "custom": {_PREFIX + key: value for key, value in ours.items()},
    }
    write_whole(folder / METADATA_FILE, (json.dumps(document, indent=2) + "\n").encode())


def read_metadata(folder: Path, source: Source) -> tuple[Source, Contents | None]:
    """`source` with the folder's facts, and the contents if this program wrote the tape."""
    path = folder / METADATA_FILE
    if not path.exists():
        return source, None
    try:
        return _parse(path, source)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError, OSError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _parse(path: Path, source: Source) -> tuple[Source, Contents | None]:
    document = json.loads(path.read_bytes())
    names = {int(entry["symbol_id"]): entry.get("name") or None for entry in document.get("symbols") or []}
    custom = document.get("custom") or {}
    ours = {key.removeprefix(_PREFIX): value for key, value in custom.items() if key.startswith(_PREFIX)}
    source = replace(source, exchange=document.get("exchange") or None)
    if not ours:  # flox's precisions are digits to show, not ticks, so those are left to be inferred
        return replace(source, symbols={i: TapeSymbol(i, name) for i, name in names.items()}), None
    if int(ours["format"]) > _FORMAT_VERSION:
        raise InputError(f"{path} has tape format {ours['format']}, which is too new: upgrade tapewise")
    funding_path = path.with_name(FUNDING_FILE)
    funding = funding_path.read_text(encoding="utf-8") if funding_path.exists() else ""
    is_recording = "segments" not in ours
    if ours.pop("checksum") != _checksum(ours, names, "" if is_recording else funding):
        raise InputError(
            f"{path} fails its checksum: it or {FUNDING_FILE} was damaged, edited or removed. "
            "To change a name, tick or lot, use `tape import`"
        )

    def number(key: str) -> float | None:
        return float(ours[key]) if key in ours else None

    contents = None if is_recording else Contents(*(int(ours[name]) for name in Contents._fields))
    symbols = {
        i: TapeSymbol(i, n, number(f"tick_size.{i}"), number(f"lot_size.{i}")) for i, n in names.items()
    }
    return replace(
        source,
        symbols=symbols,
        symbols_are_complete=True,
        funding=_parse_funding(funding),
        prints=ours.get("prints"),
        notes=tuple(value for key, value in ours.items() if key.startswith("note.")),
        candle_ns=int(ours.get("candle_ns", 0)),
        candle_columns=tuple(value for key, value in ours.items() if key.startswith("column.")),
        trade_count=contents.trades if contents else None,
    ), contents


def _parse_funding(text: str) -> Funding:
    rows = text.splitlines()[1:]
    return np.loadtxt(rows, FUNDING, delimiter=",", ndmin=1) if rows else np.empty(0, FUNDING)


def _checksum(ours: dict[str, str], names: dict[int, str | None], funding: str) -> str:
    covered = json.dumps([sorted(ours.items()), sorted(names.items()), funding])
    return f"{zlib.crc32(covered.encode()):08x}"


def _flox_symbol(symbol: TapeSymbol) -> dict[str, Any]:
    def decimals(step: float | None) -> int:
        return max(0, -int(Decimal(str(step)).normalize().as_tuple().exponent)) if step else 8

    return {
        "symbol_id": int(symbol.symbol_id),
        "name": symbol.name or "",
        "base_asset": "",
        "quote_asset": "",
        "price_precision": decimals(symbol.tick_size),
        "qty_precision": decimals(symbol.lot_size),
    }
