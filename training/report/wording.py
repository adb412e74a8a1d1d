"""An evaluation's or a sweep's figures in words. The terminal and the HTML report say the same."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from tapewise.venue.units import SECOND_NS

COMPARISON_HEADS = ("", "return", "Sharpe", "max drawdown", "turnover")
FOLD_HEADS = ("fold", "test from (UTC)", "seed", "return", "Sharpe", "max drawdown", "fills")
NAMES = {
    "flat": "staying flat",
    "buy_and_hold": "buy and hold",
    "random": "random, same turnover",
    "next_open": "policy, at the next open",
    "price_moves": "price moves",
}
_MEANINGS = {"edge": "lies above zero", "no evidence": "includes zero", "loses": "lies below zero"}


def verdict_reason(figures: Mapping[str, Any]) -> str:
    low, high = figures["return_interval_pct"]
    is_too_short = figures["verdict"] == "no evidence" and not low <= 0 <= high
    meaning = "rests on too few steps" if is_too_short else _MEANINGS[figures["verdict"]]
    return f"the 95% interval of the net return, {low:+.2f}% to {high:+.2f}%, {meaning}"


def facts_of(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "verdict", f"{figures['verdict']}: {verdict_reason(figures)}"
    if "folds" in figures:
        spread, worst = figures["std_return_pct"], figures["worst_return_pct"]
        yield "net return", f"{figures['return_pct']:+.2f}% over all test windows, as the mean of the seeds"
        yield "a fold", f"{figures['mean_return_pct']:+.2f}% ± {spread:.2f}, worst {worst:+.2f}%"
        yield "above zero", f"{figures['sign_match']:.0%} of {figures['n_folds']} folds"
    else:
        yield (
            "net return",
            f"{figures['return_pct']:+.2f}% in {figures['steps']:,} steps and {figures['fills']:,} fills",
        )
        yield "Sharpe", f"{figures['sharpe']:.4f} a step, {figures['sharpe_annualised']:,.1f} annualised"
    if "pnl" in figures:
        yield (
            "PnL",
            ", ".join(f"{NAMES.get(part, part)} {value:+,.2f}" for part, value in figures["pnl"].items()),
        )
        doubled = "costs" if "next_open" in figures else "latency and fees"
        yield "under stress", f"{figures['stressed_return_pct']:+.2f}% with {doubled} doubled"
    if later := figures.get("next_open"):
        change = f"{abs(later['cost_pct']):.2f} points {'less' if later['cost_pct'] >= 0 else 'more'}"
        yield "at the next open", f"{later['return_pct']:+.2f}%, {change} than at the close just seen"
    deflation = figures["deflation"]
    if deflation["trials"] > 1:
        yield (
            "deflated Sharpe",
            f"{deflation['deflated_sharpe']:.4f} a step for the best of {deflation['trials']:,} trials; "
            f"{deflation['probability']:.0%} likely to be above luck",
        )


def comparison_rows(figures: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    later = {"next_open": figures["next_open"]} if "next_open" in figures else {}
    for name, scores in ({"policy": figures} | later | figures["baselines"]).items():
        yield NAMES.get(name, name), *_scores(scores), f"{scores['turnover']:,.0f}"


def fold_rows(figures: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for fold in figures["folds"]:
        start = datetime.fromtimestamp(fold["test_start_ns"] // SECOND_NS, UTC)
        for run in fold["runs"]:
            seed = "" if run["seed"] is None else str(run["seed"])
            yield str(fold["fold"]), f"{start:%Y-%m-%d %H:%M}", seed, *_scores(run), f"{run['fills']:,}"


def _scores(scores: Mapping[str, Any]) -> tuple[str, str, str]:
    return f"{scores['return_pct']:+.2f}%", f"{scores['sharpe']:.4f}", f"{scores['max_drawdown_pct']:.2f}%"
