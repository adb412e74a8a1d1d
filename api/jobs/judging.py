"""`tapewise.evaluate` and `tapewise.compare`"""

from functools import partial
from pathlib import Path
from typing import Any

from tapewise.jobs import flags as given
from tapewise.jobs.datasets import dataset_of
from tapewise.jobs.flags import Flags, Say
from tapewise.jobs.results import Comparison, Result
from tapewise.jobs.subjects import bundle_of, contender_of, is_bundle, name_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import TapeLike
from tapewise.strategies.bundles.builders import builder_needed
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.training.report.page import check_report_path
from tapewise.venue.errors import InputError, RunError, naming_keywords
from tapewise.workflows.judging.judge import judge

_SHARED = *given.OF_DATA, "equity", "builder", "trials", "allow_mismatch", "report"


def evaluate(bundle_or_strategy: Any, tape: "TapeLike | None" = None, **flags: Any) -> Result:
    """Judge a policy or a hand-written strategy on a tape, a file or a frame of trades, or on `bars=`.

    Give a `Bundle` or its path; or a `Strategy`, its class with `params={...}`, or a built-in's name.
    The keywords are the flags of `tapewise evaluate` and `tapewise backtest`, such as `trials=20`.
    """
    with naming_keywords():
        known = *_SHARED, "params", "decisions", "require_edge", "quantity", "within"
        flags = given.from_keywords("evaluate", flags | {"tape": tape}, known)
        result = evaluation_of(
            bundle_or_strategy, flags, flags.get("progress") or no_progress, given.say_nothing
        )
    if flags.get("require_edge") and result.verdict != "edge":
        raise RunError(f"the verdict is {result.verdict}. {' '.join(result.reasons)}")
    return result


def compare(a: Any, b: Any, tape: "TapeLike | None" = None, **flags: Any) -> Comparison:
    """Judge two bundles or strategies on the same market and venue, and the difference between them.

    The keywords are the flags of `tapewise compare`. Parameters go in `params_a` and `params_b`.
    """
    with naming_keywords():
        flags = given.from_keywords("compare", flags | {"tape": tape}, (*_SHARED, "params_a", "params_b"))
        return comparison_of(a, b, flags, flags.get("progress") or no_progress, given.say_nothing)


def evaluation_of(subject: Any, flags: Flags, progress: Progress, say: Say) -> Result:
    _check(flags)
    data = dataset_of(flags, is_for_bundles=is_bundle(subject))
    judgement = judge(contender_of(subject, data, flags, say), _trials(flags), progress)
    result = Result(judgement, name_of(subject), data.name)
    if flags.get("report"):
        result.report(flags["report"])
    if flags.get("decisions"):
        result._write_decisions(flags["decisions"])
    return result


def comparison_of(a: Any, b: Any, flags: Flags, progress: Progress, say: Say) -> Comparison:
    """Both trade on one venue with one balance: by default, those of the first that is a bundle."""
    _check(flags)
    subjects, builder = [a, b], flags.get("builder")
    data = dataset_of(flags, is_for_bundles=all(map(is_bundle, subjects)))
    needs_builder = [is_bundle(s) and not isinstance(s, Bundle) and builder_needed(Path(s)) for s in subjects]
    if builder is not None and not any(needs_builder):
        raise InputError("neither is a bundle that needs a builder: leave out --builder")
    loaded = [
        bundle_of(subject, builder if needs else None) if is_bundle(subject) else subject
        for subject, needs in zip(subjects, needs_builder, strict=True)
    ]
    usual = next((subject.stack() for subject in loaded if isinstance(subject, Bundle)), None)
    contenders = [
        contender_of(subject, data, {**flags, "builder": None, "params": flags.get(key)}, tell, usual)
        for subject, key, tell in zip(loaded, ("params_a", "params_b"), (say, given.say_nothing), strict=True)
    ]
    if contenders[0].scoring.measure.is_cost != contenders[1].scoring.measure.is_cost:
        raise InputError("one works parent orders and the other trades for profit: neither can be the better")
    results = [
        Result(
            judge(contender, _trials(flags), partial(_half_of, progress, place)), name_of(subject), data.name
        )
        for place, (contender, subject) in enumerate(zip(contenders, subjects, strict=True))
    ]
    comparison = Comparison(*results)
    if flags.get("report"):
        comparison.report(flags["report"])
    return comparison


def _check(flags: Flags) -> None:
    """Before the work, so that a slip does not waste it."""
    check_report_path(flags.get("report"))
    if (path := flags.get("decisions")) and (path.suffix.lower() != ".parquet" or path.is_dir()):
        raise InputError(
            f"decisions are written as Parquet: name a file such as decisions.parquet, not {path}"
        )


def _trials(flags: Flags) -> Any:
    return 1 if flags.get("trials") is None else flags["trials"]


def _half_of(progress: Progress, place: int, done: float, total: float | None) -> None:
    progress(place * (total or 0) + done, total and 2 * total)
