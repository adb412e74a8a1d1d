"""Do the defaults learn, and is the verdict honest? python benchmarks/learning.py [ALGORITHM [SEEDS]]

For each signal and seed: train on one synthetic tape, as a user would, and evaluate on another.
"""

import json
import subprocess
import sys
import tempfile
import time


def tapewise(folder, *args):
    command = [sys.executable, "-m", "tapewise", *map(str, args), "--json"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def main(algorithm="ppo", seeds=3):
    for signal in (1, 0):
        for seed in range(1, int(seeds) + 1):
            with tempfile.TemporaryDirectory() as folder:
                for name, own in (("past", seed), ("later", seed + 100)):
                    tapewise(
                        folder, "tape", "synth", name, "--trades", 500_000, "--signal", signal, "--seed", own
                    )
                began = time.monotonic()
                tapewise(
                    folder,
                    "train",
                    "--tape",
                    "past",
                    "--out",
                    "policy",
                    "--seed",
                    seed,
                    "--algorithm",
                    algorithm,
                )
                seconds = time.monotonic() - began
                result = tapewise(folder, "evaluate", "policy", "--tape", "later")
            print(
                f"signal {signal}, seed {seed}: trained in {seconds:.0f} s, {result['return_pct']:+.2f}% "
                f"in {result['fills']:,} fills: {result['verdict']}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
