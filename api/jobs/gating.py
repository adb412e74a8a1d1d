"""`tapewise.gate`"""

from typing import Any

import structlog

from tapewise.jobs import flags as given
from tapewise.jobs.datasets import dataset_of, describe, has_data
from tapewise.jobs.flags import Flags, Say
from tapewise.jobs.results import GateResult
from tapewise.jobs.subjects import bundle_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape, TapeLike
from tapewise.service.system.logs import configure_logs
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError, naming_keywords
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.workflows.gate import gate_tape
from tapewise.workflows.parity import run_trials

_KEYWORDS = *given.OF_DATA, "builder", "max_decay", "paper_venue", "live", "allow_mismatch", "fill"


def gate(policy: Any = None, tape: "TapeLike | None" = None, **flags: Any) -> GateResult:
    """Check that the paper service gives the fills that the training env gave. See the result's `passed`.

    `policy` is a `Bundle` or its path. The keywords are the flags of `tapewise gate`, such as `live=True`.
    """
    with naming_keywords():
        flags = given.from_keywords("gate", flags | {"tape": tape}, _KEYWORDS)
        return gate_of(policy, flags, flags.get("progress") or no_progress, given.say_nothing)


def gate_of(policy: Any, flags: Flags, progress: Progress, say: Say) -> GateResult:
    if flags.get("builder") is not None and policy is None:
        raise InputError("a builder is for a bundle, and needs --policy")
    bundle, own_data = None if policy is None else bundle_of(policy, flags.get("builder")), has_data(flags)
    data = dataset_of(flags if own_data else {**flags, "tape": gate_tape(bundle)}, is_for_bundles=True)
    stack = given.on_venue(flags.get("venue"), bundle.stack()) if bundle else given.new_stack(data, flags)
    if bundle:
        bundle, data = data.fit(bundle, stack.profile, bool(flags.get("allow_mismatch")))
    describe(data, say)
    if flags.get("live") and data.tape.candle_ns:
        raise InputError(
            "--live plays trades on the local exchange, and this tape has only candles: "
            "give one of trades, or none for synthetic ones"
        )
    paper_stack = given.on_venue(flags.get("paper_venue"), data.as_the_env_fills(stack))
    data.check_venue(paper_stack.profile)
    if flags.get("fill"):
        paper_stack = filling_at(flags["fill"], paper_stack)
    max_decay = flags.get("max_decay") or 0.0
    result = run_trials(data.trials(stack.copy, bundle), paper_stack.copy, max_decay, progress)
    if flags.get("live"):
        live = _live(stack, data.tape if own_data else None, max_decay, progress, bundle)
        result |= live | {"passed": result["passed"] and live["passed"]}
    return GateResult(result)


def _live(
    stack: VenueStack, tape: Tape | None, max_decay: float, progress: Progress, bundle: Bundle | None
) -> dict[str, Any]:
    from tapewise.workflows.live_gate import run_live_gate  # brings ccxt

    logging = structlog.get_config()
    configure_logs("critical", "text")  # the table tells what happened, and no account is at stake
    try:
        return run_live_gate(stack.copy, tape, max_decay, progress, bundle)
    finally:
        structlog.configure(**logging)
