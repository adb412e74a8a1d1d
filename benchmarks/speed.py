"""Every race in turn, and a chart of the ratios: python benchmarks/speed.py [CHART.svg]"""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from race import Bound, Result, shown

RACES = (
    "training_speed",
    "live_path",
    "book",
    "service",
    "policy",
    "envs",
    "tasks",
    "formulas",
    "start_up",
    "scaling",
)


def run(name: str) -> list[Result | Bound]:
    return shown(importlib.import_module(name).results())


def draw(results: list[Result], path: Path) -> None:
    import matplotlib.pyplot as plt  # it must not come before lrvx in a race's process

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tapewise", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(8, 1 + 0.45 * len(results)), layout="constrained")
    labels = [f"{result.work}\nbeside {result.peer}" for result in results]
    colours = ["#1f77b4" if result.ratio >= result.aim else "#e08a1e" for result in results]
    axes.barh(labels, [result.ratio for result in results], 0.6, color=colours)
    axes.plot([result.aim for result in results], labels, "k|", markersize=20, label="aim")
    for label, result in zip(labels, results, strict=True):
        verdict = f"{result.ratio:.3g}x" + ("" if result.ratio >= result.aim else ", short of the aim")
        axes.annotate(verdict, (max(result.ratio, result.aim), label), (6, -3), textcoords="offset points")
    axes.set(xscale="log", xlim=(0.5, 2_500), xlabel="times as fast as the peer, in the same run")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # no race inherits another's imports or heap
        results = [result for race in pool.map(run, RACES) for result in race]
    chart = Path(sys.argv[1] if sys.argv[1:] else "artifacts/speed.svg")
    draw([result for result in results if isinstance(result, Result) and result.aim], chart)
    print(f"The chart is in {chart}")


if __name__ == "__main__":
    main()
