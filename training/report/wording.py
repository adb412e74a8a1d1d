"""A job's figures in words. The terminal, the report and a notebook say the same."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from tapewise.venue.formatting import amount, counted, percent, percent_range, share
from tapewise.venue.units import SECOND_NS

NAMES = {
    "flat": "staying flat",
    "buy_and_hold": "buy and hold",
    "random": "random, same turnover",
    "next_open": "at the next open",
    "price_moves": "price moves",
}
GATE_HEADS = "policy", "side", "start", "end", "return", "Sharpe", "fills", "decay"
_SCORE_HEADS = "return", "Sharpe", "max drawdown"


class Summary(NamedTuple):
    verdict: str
    reasons: list[str]
    facts: list[tuple[str, str]]
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    warnings: list[str]
    text_columns: int = 1


def summary_of(figures: Mapping[str, Any], subject: str = "policy") -> Summary:
    """Of an evaluation or a sweep."""
    words = figures["verdict"], figures["reasons"], list(_facts(figures))
    if "folds" in figures:
        heads = "fold", "test from (UTC)", "seed", *_SCORE_HEADS, "fills"
        return Summary(*words, heads, list(_fold_rows(figures)), figures["warnings"], text_columns=2)
    later = {"next_open": figures["next_open"]} if "next_open" in figures else {}
    rows: list[tuple[str, ...]] = [
        (NAMES.get(name, name), *_scores(scores), amount(scores["turnover"], "", 0))
        for name, scores in ({subject: figures} | later | figures["baselines"]).items()
    ]
    return Summary(*words, ("", *_SCORE_HEADS, "turnover"), rows, figures["warnings"])


def summary_of_comparison(figures: Mapping[str, Any], names: tuple[str, str]) -> Summary:
    a, b = ({"verdict": own["verdict"]} | dict(_measures(own)) for own in (figures["a"], figures["b"]))
    better = f"{figures['better'].upper()} is better" if figures["better"] else "no clear difference"
    rows: list[tuple[str, ...]] = [(name, a[name], b[name]) for name in a]
    facts = list(zip("AB", names, strict=True))
    return Summary(better, figures["reasons"], facts, ("", "A", "B"), rows, figures["warnings"])


def summary_of_gate(figures: Mapping[str, Any]) -> Summary:
    runs = [*figures["runs"], *figures.get("live_runs", ())]
    rows = [*gate_rows(figures["runs"]), *gate_rows(figures.get("live_runs", ()))]
    verdict, facts = "passed" if figures["passed"] else "FAILED", [("outcome", gate_outcome(figures))]
    return Summary(verdict, list(gate_faults(runs)), facts, GATE_HEADS, rows, [], text_columns=2)


def gate_outcome(figures: Mapping[str, Any]) -> str:
    line = f"decay {figures['decay']:.3g} (cap {figures['max_decay']:g}) over {figures['fills']:,} fills"
    if "live_runs" in figures:
        line += f", and live decay {figures['live_decay']:.3g} over {figures['live_fills']:,}"
    return line


def gate_rows(runs: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, ...]]:
    def row(label: str, name: str, side: Mapping[str, Any], decay: str) -> tuple[str, ...]:
        money = amount(side["start"], ""), amount(side["end"], ""), percent(side["return_pct"])
        return label, name, *money, _sharpe(side["sharpe"]), f"{side['fills']:,}", decay

    for policy, group in groupby(runs, key=itemgetter("policy")):
        alike = list(group)
        yield row(policy, "env", alike[0]["env"], "")
        for run in alike:
            yield row(
                "", run.get("exchange", "paper"), run.get("live") or run["paper"], f"{run['decay']:.3g}"
            )


def gate_faults(runs: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for run in runs:
        where = f" on {run['exchange']}" if "exchange" in run else ""
        yield from (f"{run['policy']}{where}: {fault}" for fault in run["faults"])


def _measures(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from zip(_SCORE_HEADS, _scores(figures), strict=True)
    if "next_open" in figures:
        yield NAMES["next_open"], percent(figures["next_open"]["return_pct"])
    yield "beyond the drift", percent(figures["evidence"]["beyond_drift_pct"])
    yield "under stress", percent(figures["stressed_return_pct"])
    yield "fills", f"{figures['fills']:,}"
    yield "fees", amount(-figures["pnl"]["fees"], "")


def _facts(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    net = percent(figures["return_pct"])
    if "folds" in figures:
        spread, worst = amount(figures["std_return_pct"], ""), percent(figures["worst_return_pct"])
        yield "net return", f"{net} over all test windows, as the mean of the seeds"
        yield "a fold", f"{percent(figures['mean_return_pct'])} ± {spread}, worst {worst}"
        yield "above zero", f"{figures['sign_match']:.0%} of {figures['n_folds']} folds"
    else:
        yield (
            "net return",
            f"{net} in {counted(figures['steps'], 'step')} and {counted(figures['fills'], 'fill')}",
        )
        yearly = amount(figures["sharpe_annualised"], "", 1)
        yield "Sharpe", f"{_sharpe(figures['sharpe'])} a step, {yearly} annualised"
    yield "95% interval", percent_range(figures["return_interval_pct"])
    if "pnl" in figures:
        yield (
            "PnL",
            ", ".join(f"{NAMES.get(part, part)} {amount(sum_)}" for part, sum_ in figures["pnl"].items()),
        )
        doubled = "costs" if "next_open" in figures else "latency and fees"
        yield "under stress", f"{percent(figures['stressed_return_pct'])} with {doubled} doubled"
    if later := figures.get("next_open"):
        change = f"{amount(abs(later['cost_pct']), '')} points {'less' if later['cost_pct'] >= 0 else 'more'}"
        yield "at the next open", f"{percent(later['return_pct'])}, {change} than at the close just seen"
    if (deflation := figures["deflation"])["trials"] > 1:
        yield (
            "deflated Sharpe",
            f"{_sharpe(deflation['deflated_sharpe'])} a step for the best of {deflation['trials']:,} tries; "
            f"{share(min(deflation['probability'], 0.999))} likely to be above luck",
        )


def _fold_rows(figures: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for fold in figures["folds"]:
        start = datetime.fromtimestamp(fold["test_start_ns"] // SECOND_NS, UTC)
        for run in fold["runs"]:
            seed = "" if run["seed"] is None else str(run["seed"])
            yield str(fold["fold"]), f"{start:%Y-%m-%d %H:%M}", seed, *_scores(run), f"{run['fills']:,}"


def _scores(scores: Mapping[str, Any]) -> tuple[str, str, str]:
    return percent(scores["return_pct"]), _sharpe(scores["sharpe"]), percent(scores["max_drawdown_pct"], "")


def _sharpe(ratio: float) -> str:
    return amount(ratio, "", 4)
