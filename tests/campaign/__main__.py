"""PYTHONPATH=tests python -m campaign --seeds 1000"""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tapewise.service.system.logs import configure_logs

from campaign.run import run_seed


async def run_all(seeds, at_once, folder):
    turns = asyncio.Semaphore(at_once)

    async def run(seed):
        async with turns:
            outcome = await run_seed(seed, folder / str(seed))
        print(f"seed {seed} on {outcome.venue}: {'; '.join(outcome.violations) or 'ok'}", file=sys.stderr)
        if not outcome.violations:
            shutil.rmtree(folder / str(seed))
        return outcome

    return await asyncio.gather(*map(run, seeds))


def main():
    parser = argparse.ArgumentParser(description="Seeded faults and SIGKILLs against a live run.")
    parser.add_argument("--seeds", type=int, default=1_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=10)
    options = parser.parse_args()
    configure_logs("critical", "text")
    folder, began = Path(tempfile.mkdtemp(prefix="campaign-")), time.monotonic()
    outcomes = asyncio.run(
        run_all(range(options.first, options.first + options.seeds), options.at_once, folder)
    )
    for name, count in sorted(sum((outcome.counts for outcome in outcomes), Counter()).items()):
        print(f"{name:28}{count:>8,}")
    failed = [outcome.seed for outcome in outcomes if outcome.violations]
    print(
        f"{len(outcomes) - len(failed)} of {len(outcomes)} seeds passed in {time.monotonic() - began:.0f} s"
    )
    if failed:
        sys.exit(f"seeds {failed} failed: their journals and logs are in {folder}")
    folder.rmdir()


if __name__ == "__main__":
    main()
