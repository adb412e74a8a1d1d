"""Loading against lrvx, CSV import speed, and peak memory on a long file. Exits with 1 if a target is missed.

python benchmarks/tapes.py [--trades N] [--long-trades N] [--scratch DIR]

50 million trades need about 8 GB of disk while it runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import lrvx
import polars as pl

from tapewise.replay.importing.assemble import import_files
from tapewise.replay.source import UNITS
from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape

MIN_LOAD_RATIO = 10
MIN_IMPORT_ROWS_PER_S = 1_000_000
MAX_MEMORY_MB = 1_000

TIME_MS = pl.col("ts_ns") // 1_000_000
PRICE, QTY, IS_SELL = pl.col("price") / UNITS, pl.col("qty") / UNITS, pl.col("side") == 1
SIDE = pl.when(IS_SELL).then(pl.lit("sell")).otherwise(pl.lit("buy"))
LAYOUTS = {
    "Binance": {
        "id": pl.col("id"),
        "price": PRICE,
        "qty": QTY,
        "quote_qty": (PRICE * QTY).round(4),
        "time": TIME_MS,
        "is_buyer_maker": IS_SELL,
    },
    "Tardis": {
        "exchange": pl.lit("binance-futures"),
        "symbol": pl.lit("BTCUSDT"),
        "timestamp": TIME_MS * 1_000,
        "local_timestamp": TIME_MS * 1_000 + 1_234,
        "id": pl.col("id"),
        "side": SIDE,
        "price": PRICE,
        "amount": QTY,
    },
    "ISO times": {"time": TIME_MS.cast(pl.Datetime("ms", "UTC")), "price": PRICE, "size": QTY, "side": SIDE},
}


class Result(NamedTuple):
    name: str
    figure: str
    meets_target: bool


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(seconds() for _ in range(repeats))


def write_csv(path: Path, trades: int, layout: str) -> Path:
    with path.open("wb") as file:
        for batch in synthesize(trades=trades, seed=1).batches():
            events = pl.DataFrame({name: batch[name] for name in ("ts_ns", "price", "qty", "id", "side")})
            events.select(**LAYOUTS[layout]).write_csv(file, include_header=not file.tell())
    return path


def loading(folder: Path, trades: int, compress: bool) -> Result:
    path = folder / "loaded"
    synthesize(trades=trades, seed=1).save(path, compress=compress, overwrite=True)
    assert len(Tape.open(path).trades) == len(lrvx.DataReader(str(path)).read_trades()) == trades
    ours = trades / best_seconds(lambda: Tape.open(path).trades, repeats=5)
    theirs = trades / best_seconds(lambda: lrvx.DataReader(str(path)).read_trades())
    figure = f"{ours / 1e6:.1f}M trades/s, lrvx {theirs / 1e6:.2f}M: {ours / theirs:.1f}x"
    # The target is set against lrvx's speed on plain tapes. It reads compressed ones several times faster.
    if compress:
        return Result("load, LZ4 (no target)", figure, True)
    return Result("load, plain", figure, ours / theirs >= MIN_LOAD_RATIO)


def importing(folder: Path, trades: int, layout: str) -> Result:
    source = write_csv(folder / "trades.csv", trades, layout)
    ours = trades / best_seconds(lambda: import_files(source).save(folder / "imported", overwrite=True))
    parse_only = trades / best_seconds(lambda: pl.read_csv(source, try_parse_dates=True))
    figure = f"{ours / 1e6:.2f}M rows/s to a saved tape, {ours / parse_only:.2f}x of polars parsing alone"
    return Result(f"import CSV, {layout}", figure, ours >= MIN_IMPORT_ROWS_PER_S)


def peak_memory(name: str, trades: int, *arguments: object) -> Result:
    # The child reports its own peak: the system's figure for a child includes its parent's memory.
    program = (
        "import atexit, sys; from tapewise.cli import main; "
        "atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read())); main()"
    )
    start = time.perf_counter()
    command = [sys.executable, "-c", program, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    assert json.loads(done.stdout)["trades"] == trades
    peak_mb = int(done.stderr.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return Result(
        f"{name} {trades:,} trades", f"{peak_mb:.0f} MB at most, {seconds:.1f} s", peak_mb < MAX_MEMORY_MB
    )


def results(folder: Path, trades: int, long_trades: int) -> Iterator[Result]:
    for compress in (False, True):
        yield loading(folder, trades, compress)
    for layout in LAYOUTS:
        yield importing(folder, trades, layout)
    if long_trades:
        source = write_csv(folder / "long.csv", long_trades, "Binance")
        yield peak_memory("import", long_trades, "tape", "import", source, folder / "long")
        yield peak_memory("replay", long_trades, "run", "--tape", folder / "long", "--strategy", "momentum")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trades", type=int, default=2_000_000, help="for the speeds")
    parser.add_argument("--long-trades", type=int, default=50_000_000, help="for memory; 0 skips it")
    parser.add_argument("--scratch", help="a folder for the files, which are deleted afterwards")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores; speeds are the best of several runs over {options.trades:,} trades")
    missed = False
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        for name, figure, meets_target in results(Path(folder), options.trades, options.long_trades):
            print(f"{name:<28}{figure}{'' if meets_target else '  MISSES ITS TARGET'}", flush=True)
            missed |= not meets_target
    sys.exit(missed)


if __name__ == "__main__":
    main()
