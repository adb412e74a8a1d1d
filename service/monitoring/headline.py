"""In one line: whether the daemon can trade, why not, and what to do."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from tapewise.service.risk.troubles import cause_of


class Ending(NamedTuple):
    why: str
    kind: Literal["finished", "stopped", "failed"]


class Headline(NamedTuple):
    level: Literal["good", "wary", "bad", "done"]
    label: str  # a word or two, for a browser's tab
    text: str
    remedy: str = ""


class Conditions(NamedTuple):
    """What the status has only in raw words."""

    venue: str  # with its host, which tells a rehearsal from the real thing
    ending: Ending | None
    is_cut_off: bool  # from the exchange's feed or account
    trouble: str | None
    doubt: str | None
    silence: str | None
    warm_up: str | None


def headline_of(status: Mapping[str, Any], conditions: Conditions) -> Headline:
    """The first thing that is wrong, by how much it matters."""
    return next(_headlines(status, conditions))


def _headlines(status: Mapping[str, Any], now: Conditions) -> Iterator[Headline]:
    state, is_holding = status["state"], any(status.get("positions", {}).values())
    if now.ending:
        yield _of_ending(now.ending, is_holding and status["is_live"])
    if now.is_cut_off:
        remedy = "It reconnects by itself. If this lasts, check the network and the exchange's status page"
        remedy += (
            ", or close the positions on the exchange's own site."
            if is_holding and status["is_live"]
            else "."
        )
        yield Headline("bad", "no exchange", "Cannot trade: the exchange is out of reach.", remedy)
    if state == "flattening":
        yield Headline("wary", "flattening", "Closing positions.", "It stays paused once it is flat.")
    if status["failure"]:
        remedy = "Flatten if the position cannot wait. Then swap in a bundle, or mend it and start again."
        yield Headline("bad", "failed", f"Cannot trade: {status['failure']}.", remedy)
    if number := status.get("restriction"):
        remedy = f"Check the account, then Accept, or `tapewise resume --accept {number}`."
        if status["risk_state"] == "halted":
            yield Headline("bad", "halted", f"Halted: {status['restricted_by']}.", remedy)
        yield Headline(
            "wary", "reduce only", f"It can only reduce positions: {status['restricted_by']}.", remedy
        )
    if state == "starting":
        yield Headline("wary", "starting", "Starting.", "The first start compiles for about a minute.")
    if status["paused"]:
        yield Headline(
            "wary", "paused", "Paused: it sends no orders.", "To trade again, Resume, or `tapewise resume`."
        )
    if now.trouble:
        cause = cause_of(now.trouble)
        yield Headline("wary", "trouble", f"In trouble: {cause}.", now.trouble[len(cause) + 2 :] + ".")
    if now.doubt:
        remedy = "It checks again by itself, and halts if the difference lasts."
        yield Headline(
            "wary", "in doubt", f"It adds no risk while the account is in doubt: {now.doubt}.", remedy
        )
    if now.silence:
        yield Headline(
            "wary", "no data", f"Waiting for the market: {now.silence}.", "It goes on with the next trade."
        )
    if state == "warming_up":
        yield Headline("wary", "warming up", f"Not trading yet: {now.warm_up}.", "It starts by itself.")
    trading = {name: own for name, own in status["strategies"].items() if not own["challenges"]}
    if held := {name: own for name, own in trading.items() if own["state"] != "running"}:
        yield _of_strategies(held, len(trading))
    yield Headline(
        "good", "trading", f"Trading live on {now.venue}." if status["is_live"] else "Trading on paper."
    )


def _of_ending(ending: Ending, holds_real_positions: bool) -> Headline:
    left = "Its positions stay open, and nothing manages them. " * holds_real_positions
    if ending.kind == "failed":
        return Headline("bad", "failed", f"It has stopped: {ending.why}.", f"{left}Its log has the rest.")
    if ending.kind == "finished":
        return Headline("done", "finished", f"Finished: {ending.why}.", "These are its final figures.")
    return Headline(
        "wary" if left else "done", "stopped", f"It was {ending.why}.", f"{left}Start it again to go on."
    )


def _of_strategies(held: Mapping[str, Mapping[str, Any]], count: int) -> Headline:
    name, own = max(held.items(), key=lambda each: (bool(each[1]["failure"]), bool(each[1]["restriction"])))
    words = {"failed": "has failed", "reduce_only": "can only reduce positions"}
    text = f"{name} {words.get(own['state']) or 'is ' + own['state'].replace('_', ' ')}"
    if own["failure"]:
        remedy = f"Flatten it if its position cannot wait, then `tapewise swap BUNDLE --name {name}`."
    elif number := own["restriction"]:
        remedy = f"Check its positions, then Accept, or `tapewise resume --name {name} --accept {number}`."
    else:
        remedy = f"To trade again, Resume it, or `tapewise resume --name {name}`." * own["paused"]
    share = f"{count - len(held)} of {count} strategies trade freely: " * (count > 1)
    return Headline("wary", f"{count - len(held)} of {count} trading", f"{share}{text}.", remedy)
