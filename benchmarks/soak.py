"""A daemon's memory and rate over 30 days of event time, with journal and metrics on. Exits with 1 on a miss.

python benchmarks/soak.py [--trades N] [--days N] [flags for `tapewise run`]

It runs the real command, and reads its /metrics. Memory is what it has allocated and touched: the kernel may
drop pages of libraries from the resident size, which would hide a leak.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tapewise.replay.synth import synthesize
from tapewise.replay.tape import Tape
from tapewise.venue.events import Events
from tapewise.venue.units import DAY_NS

MAX_GROWTH, MIN_RATE_KEPT = 0.05, 0.9
PARTS = 10  # the first is the warm-up
SCRAPE_S = 0.25


class Scrape(NamedTuple):
    trades: float
    cpu_s: float
    memory: float
    journal: float


def month_long_tape(trades: int, days: float) -> Tape:
    plain = synthesize(trades=trades, seed=1, signal=0.3)
    ends = [batch["ts_ns"][[0, -1]].tolist() for batch in plain.batches()]
    first_ns, stretch = ends[0][0], days * DAY_NS / (ends[-1][1] - ends[0][0])

    def stretched() -> Iterator[Events]:
        for batch in plain.batches():
            events = batch.copy()
            events["ts_ns"] = first_ns + ((batch["ts_ns"] - first_ns) * stretch).astype(np.int64)
            yield events

    return Tape(replace(plain._source, read=stretched))


def own_memory(pid: int) -> float:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def scrape(url: str, pid: int) -> Scrape:
    with urlopen(f"{url}/status") as page, urlopen(f"{url}/metrics") as metrics:
        page.read()
        families = text_string_to_metric_families(metrics.read().decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return Scrape(
        values.get("tapewise_trades_total", 0),
        values["process_cpu_seconds_total"],
        own_memory(pid),
        values.get("tapewise_journal_size_bytes", 0),
    )


def soak(folder: Path, flags: list[str]) -> tuple[list[Scrape], dict[str, float]]:
    line = [sys.executable, "-m", "tapewise", "run", "--tape", "tape", "--state", "state", "--port", "0"]
    log, scrapes = folder / "log", []
    with (
        log.open("w") as errors,
        subprocess.Popen([*line, "--json", *flags], cwd=folder, stdout=subprocess.PIPE, stderr=errors) as run,
    ):
        while run.poll() is None:
            time.sleep(SCRAPE_S)
            if address := re.search(r"page=(http://[\d.:]+)", log.read_text()):
                with suppress(OSError, IndexError):  # it has just ended
                    scrapes.append(scrape(address[1], run.pid))
        if run.returncode:
            sys.exit(log.read_text())
        return scrapes, json.loads(run.communicate()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trades", type=int, default=20_000_000)
    parser.add_argument("--days", type=float, default=30)
    options, flags = parser.parse_known_args()
    demo = ["--policy", str(resources.files("tapewise.workflows") / "demo.bundle")]
    with tempfile.TemporaryDirectory() as folder:
        month_long_tape(options.trades, options.days).save(Path(folder, "tape"))
        scrapes, summary = soak(Path(folder), flags or demo)

    parts = [[s for s in scrapes if s.trades * PARTS // options.trades == i] for i in range(1, PARTS)]
    if min(map(len, parts)) < 2:
        sys.exit("the run was too short to measure: give it more --trades")
    rates = [(part[-1].trades - part[0].trades) / (part[-1].cpu_s - part[0].cpu_s) for part in parts]
    for part, rate in zip(parts, rates, strict=True):
        trades, _, memory, journal = part[-1]
        print(f"{trades:>12,.0f} trades {rate:>9,.0f} a CPU second {memory / 1e6:>6.1f} MB", end="")
        print(f", journal {journal / 1e6:.1f} MB")
    growth = max(s.memory for part in parts for s in part) / parts[0][0].memory - 1
    kept = sum(rates[-3:]) / sum(rates[:3])
    print(f"{summary['orders']:,} orders and {summary['fills']:,} fills in {options.days:g} days")
    print(f"memory grew by {growth:.1%} after warm-up; the last third ran at {kept:.0%} of the first's rate")
    sys.exit(growth >= MAX_GROWTH or kept < MIN_RATE_KEPT)


if __name__ == "__main__":
    main()
