"""A job's figures in words. The terminal, the report and a notebook say the same."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from tapewise.training.evaluation.measures import MEASURES
from tapewise.venue.formatting import (
    amount,
    basis_points,
    counted,
    percent,
    percent_range,
    quantity,
    share,
    span,
)
from tapewise.venue.units import SECOND_NS

NAMES = {
    "flat": "staying flat",
    "buy_and_hold": "buy and hold",
    "equal_weight": "equal weight",
    "random": "random, same turnover",
    "next_open": "at the next open",
    "price_moves": "price moves",
    "fixed_spread": "fixed spread",
    "glft": "closed form (GLFT)",
    "twap": "TWAP by market order",
    "passive_twap": "TWAP that rests first",
    "pov": "share of volume",
}
GATE_HEADS = "policy", "side", "start", "end", "return", "Sharpe", "fills", "decay"
_SCORE_HEADS = "return", "Sharpe", "max drawdown"


Figures: TypeAlias = Mapping[str, Any]
Facts: TypeAlias = Iterator[tuple[str, str]]


class Summary(NamedTuple):
    verdict: str
    reasons: list[str]
    facts: list[tuple[str, str]]
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    warnings: list[str]
    text_columns: int = 1


class _Wording:
    """Of the position task, and of any hand-written strategy. The other tasks change what they must."""

    heads: tuple[str, ...] = _SCORE_HEADS
    last_head = "turnover"

    def scores(self, figures: Figures) -> tuple[str, ...]:
        return (
            percent(figures["return_pct"]),
            _sharpe(figures["sharpe"]),
            percent(figures["max_drawdown_pct"], ""),
        )

    def last_cell(self, figures: Figures) -> str:
        return amount(figures["turnover"], "", 0)

    def compared(self, figures: Figures) -> Facts:
        yield from zip(self.heads, self.scores(figures), strict=True)
        if "next_open" in figures:
            yield NAMES["next_open"], percent(figures["next_open"]["return_pct"])
        yield "beyond the drift", percent(figures["evidence"]["beyond_drift_pct"])
        yield "under stress", percent(figures["stressed_return_pct"])
        yield "fills", f"{figures['fills']:,}"
        yield "fees", amount(-figures["pnl"]["fees"], "")

    def of_sweep(self, figures: Figures) -> Facts:
        spread, worst = amount(figures["std_return_pct"], ""), percent(figures["worst_return_pct"])
        yield (
            "net return",
            f"{percent(figures['return_pct'])} over all test windows, as the mean of the seeds",
        )
        yield "a fold", f"{percent(figures['mean_return_pct'])} ± {spread}, worst {worst}"
        yield "above zero", f"{figures['sign_match']:.0%} of {figures['n_folds']} folds"
        yield "95% interval", percent_range(figures["return_interval_pct"])

    def of_run(self, figures: Figures) -> Facts:
        counts = f"{counted(figures['steps'], 'step')} and {counted(figures['fills'], 'fill')}"
        yield "net return", f"{percent(figures['return_pct'])} in {counts}"
        yearly = amount(figures["sharpe_annualised"], "", 1)
        yield "Sharpe", f"{_sharpe(figures['sharpe'])} a step, {yearly} annualised"
        yield "95% interval", percent_range(figures["return_interval_pct"])
        yield (
            "PnL",
            ", ".join(f"{NAMES.get(part, part)} {amount(sum_)}" for part, sum_ in figures["pnl"].items()),
        )
        doubled = "costs" if "next_open" in figures else "latency and fees"
        yield "under stress", f"{percent(figures['stressed_return_pct'])} with {doubled} doubled"
        if (quoting := figures.get("quoting")) and "markouts_bps" in figures:
            yield from _of_quoting(quoting, figures["markouts_bps"]["maker"]["10s"])


class _QuoteWording(_Wording):
    heads, last_head = ("objective", "return", "drawdown"), "policy's lead"

    def scores(self, figures: Figures) -> tuple[str, ...]:
        gain, _, drawdown = super().scores(figures)
        return percent(figures["objective_pct"]), gain, drawdown

    def last_cell(self, figures: Figures) -> str:
        return percent_range(figures["lead_interval_pct"]) if "lead_pct" in figures else ""

    def of_run(self, figures: Figures) -> Facts:
        yield from super().of_run(figures)
        penalty = f"{figures['inventory_penalty']:g}"
        yield (
            "objective",
            f"{percent(figures['objective_pct'])}: the return, less an inventory penalty of {penalty}",
        )


class _ExecuteWording(_Wording):
    heads, last_head = ("shortfall", "fees", "maker"), "policy's saving"

    def scores(self, figures: Figures) -> tuple[str, ...]:
        return (
            basis_points(figures["shortfall_bps"]),
            basis_points(figures["fee_bps"]),
            share(figures["maker_share"]),
        )

    def last_cell(self, figures: Figures) -> str:
        if "saving_bps" not in figures:
            return ""
        low, high = map(amount, figures["saving_interval_bps"])
        return f"{basis_points(figures['saving_bps'], '+')} ({low} to {high})"

    def compared(self, figures: Figures) -> Facts:
        yield from zip(self.heads, self.scores(figures), strict=True)
        yield "under stress", basis_points(figures["stressed_shortfall_bps"])
        yield (
            "orders",
            f"{quantity(figures['quantity'])} in {span(round(figures['within_seconds'] * SECOND_NS))}",
        )

    def of_sweep(self, figures: Figures) -> Facts:
        text = MEASURES["execute"].score_text
        yield "shortfall", f"{text(figures['return_pct'])} over all test windows, as the mean of the seeds"
        yield "a fold", f"{text(figures['mean_return_pct'])}, worst {text(figures['worst_return_pct'])}"
        yield "95% interval", " to ".join(map(text, reversed(figures["return_interval_pct"])))

    def of_run(self, figures: Figures) -> Facts:
        order = f"{quantity(figures['quantity'])} in {span(round(figures['within_seconds'] * SECOND_NS))}"
        windows = counted(figures["steps"], "window")
        yield "orders", f"{figures['parent_orders']:,} of {order}, bought and sold in {windows}"
        yield "shortfall", f"{basis_points(figures['shortfall_bps'])} against the arrival mid, fees included"
        yield "95% interval", " to ".join(map(basis_points, figures["shortfall_interval_bps"]))
        yield "best baseline", NAMES[figures["best_baseline"]]
        yield (
            "under stress",
            f"{basis_points(figures['stressed_shortfall_bps'])} with latency and fees doubled",
        )


_WORDINGS = {
    "position": _Wording(),
    "portfolio": _Wording(),
    "quote": _QuoteWording(),
    "execute": _ExecuteWording(),
}


def summary_of(figures: Figures, subject: str = "policy") -> Summary:
    """Of an evaluation or a sweep."""
    wording, is_sweep = _WORDINGS[figures["task"]], "folds" in figures
    facts = [*(wording.of_sweep if is_sweep else wording.of_run)(figures), *_of_any(figures)]
    words = figures["verdict"], figures["reasons"], facts
    if is_sweep:
        heads = "fold", "test from (UTC)", "seed", *wording.heads, "fills"
        return Summary(*words, heads, list(_fold_rows(figures, wording)), figures["warnings"], text_columns=2)
    later = {"next_open": figures["next_open"]} if "next_open" in figures else {}
    rows: list[tuple[str, ...]] = [
        (NAMES.get(name, name), *wording.scores(scores), wording.last_cell(scores))
        for name, scores in ({subject: figures} | later | figures["baselines"]).items()
    ]
    return Summary(*words, ("", *wording.heads, wording.last_head), rows, figures["warnings"])


def summary_of_comparison(figures: Figures, names: tuple[str, str]) -> Summary:
    a, b = (
        {"verdict": own["verdict"]} | dict(_WORDINGS[own["task"]].compared(own))
        for own in (figures["a"], figures["b"])
    )
    better = f"{figures['better'].upper()} is better" if figures["better"] else "no clear difference"
    rows: list[tuple[str, ...]] = [(name, a[name], b[name]) for name in a if name in b]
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


def _of_quoting(quoting: Figures, later_bps: float | None) -> Facts:
    if quoting["spread_bps"] is not None:
        left = "" if later_bps is None else f", and {basis_points(later_bps, '+')} 10 s later"
        yield "spread earned", f"{basis_points(quoting['spread_bps'], '+')} at the fill{left}, before fees"
    mean, spread, most = (quoting[f"inventory_{name}"] for name in ("mean", "std", "max"))
    yield "inventory", f"{mean:+.1f} ± {spread:.1f} quotes, and at most {most:.1f}"
    both, touch = share(quoting["two_sided_share"]), share(quoting["at_touch_share"])
    yield "quotes", f"on both sides {both} of the time; a side is at the touch {touch} of it"


def _of_any(figures: Figures) -> Facts:
    if later := figures.get("next_open"):
        change = f"{amount(abs(later['cost_pct']), '')} points {'less' if later['cost_pct'] >= 0 else 'more'}"
        yield "at the next open", f"{percent(later['return_pct'])}, {change} than at the close just seen"
    if (deflation := figures["deflation"])["trials"] > 1:
        yield (
            "deflated Sharpe",
            f"{_sharpe(deflation['deflated_sharpe'])} a {MEASURES[figures['task']].step} for the best of "
            f"{deflation['trials']:,} tries; "
            f"{share(min(deflation['probability'], 0.999))} likely to be above luck",
        )


def _fold_rows(figures: Figures, wording: _Wording) -> Iterator[tuple[str, ...]]:
    for fold in figures["folds"]:
        start = datetime.fromtimestamp(fold["test_start_ns"] // SECOND_NS, UTC)
        for run in fold["runs"]:
            seed = "" if run["seed"] is None else str(run["seed"])
            yield (
                str(fold["fold"]),
                f"{start:%Y-%m-%d %H:%M}",
                seed,
                *wording.scores(run),
                f"{run['fills']:,}",
            )


def _sharpe(ratio: float) -> str:
    return amount(ratio, "", 4)
