"""`tapewise.gate`"""

from typing import Any

import structlog

from tapewise.jobs import flags as given
from tapewise.jobs.flags import Flags, Say
from tapewise.jobs.results import GateResult
from tapewise.jobs.subjects import bundle_of
from tapewise.replay.source import Progress, no_progress
from tapewise.replay.tape import Tape, TapeLike
from tapewise.service.system.logs import configure_logs
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import check_spot, check_trained_on_tape, fit_to_tape
from tapewise.venue.errors import InputError, naming_keywords
from tapewise.venue.stack import VenueStack, filling_at
from tapewise.workflows.bar_paper import run_bar_gate
from tapewise.workflows.gate import gate_tape, run_gate

_KEYWORDS = *given.OF_DATA, "builder", "max_decay", "paper_venue", "live", "allow_mismatch", "fill"


def gate(policy: Any = None, tape: "TapeLike | None" = None, **flags: Any) -> GateResult:
    """Check that the paper service gives the fills that the training env gave. See the result's `passed`.

    `policy` is a `Bundle` or its path. The keywords are the flags of `tapewise gate`, such as `live=True`.
    """
    with naming_keywords():
        flags = given.from_keywords("gate", flags | {"tape": tape}, _KEYWORDS)
        return gate_of(policy, flags, flags.get("progress") or no_progress, given.say_nothing)


def gate_of(policy: Any, flags: Flags, progress: Progress, say: Say) -> GateResult:
    given.check_source(flags, is_needed=False, also_for_bars="symbols")
    if flags.get("builder") is not None and policy is None:
        raise InputError("a builder is for a bundle, and needs --policy")
    bundle = None if policy is None else bundle_of(policy, flags.get("builder"))
    stack = given.on_venue(flags.get("venue"), bundle.stack()) if bundle else given.new_stack(flags)
    if flags.get("bars") is None:
        return GateResult(_on_tape(bundle, stack, flags, progress))
    return GateResult(_on_bars(bundle, stack, flags, progress, say))


def _on_tape(bundle: Bundle | None, stack: VenueStack, flags: Flags, progress: Progress) -> dict[str, Any]:
    if bundle:
        check_trained_on_tape(bundle)
    own_tape, max_decay = (
        None if flags.get("tape") is None else Tape.open(flags["tape"]),
        flags.get("max_decay") or 0.0,
    )
    paper_stack, tape = given.on_venue(flags.get("paper_venue"), stack), own_tape or gate_tape(bundle)
    if flags.get("live") and tape.candle_ns:
        raise InputError(
            "--live plays trades on the local exchange, and this tape has only candles: give one of trades"
        )
    bundle = bundle and fit_to_tape(bundle, tape, stack.profile, bool(flags.get("allow_mismatch")))
    result = run_gate(stack.copy, paper_stack.copy, tape, max_decay, progress, bundle)
    if not flags.get("live"):
        return result
    from tapewise.workflows.live_gate import run_live_gate  # brings ccxt

    logging = structlog.get_config()
    configure_logs("critical", "text")  # the table tells what happened, and no account is at stake
    try:
        outcome = run_live_gate(stack.copy, own_tape, max_decay, progress, bundle)
    finally:
        structlog.configure(**logging)
    return result | outcome | {"passed": result["passed"] and outcome["passed"]}


def _on_bars(
    bundle: Bundle | None, stack: VenueStack, flags: Flags, progress: Progress, say: Say
) -> dict[str, Any]:
    bundle, bars = (
        given.open_bars_for(bundle, stack, flags, say) if bundle else (None, given.open_bars(flags, say))
    )
    paper_stack = given.on_venue(flags.get("paper_venue"), stack)
    check_spot(paper_stack.profile)
    if flags.get("fill") or not flags.get("paper_venue"):
        paper_stack = filling_at(flags.get("fill") or "close", paper_stack)
    return run_bar_gate(bars, stack, paper_stack, flags.get("max_decay") or 0.0, progress, bundle)
