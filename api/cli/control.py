"""The commands for a running daemon."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli.execute import parent_facts
from tapewise.cli.loading import builder_named
from tapewise.cli.options import MismatchFlag
from tapewise.cli.output import JsonFlag, print_facts, print_json, say
from tapewise.cli.run import account_facts, strategy_facts
from tapewise.cli.run_flags import name_for
from tapewise.venue.errors import InputError, RunError

if TYPE_CHECKING:
    from tapewise.service.control.client import Daemon

_State = Annotated[
    Path | None, typer.Option(envvar="TAPEWISE_STATE", help="The daemon's state folder, which has its token.")
]
_Port = Annotated[int | None, typer.Option(help="Or its port on this machine.")]
_Url = Annotated[str | None, typer.Option(help="Or its address.")]
_Name = Annotated[str | None, typer.Option(help="Only this strategy.", show_default="all")]
_Which = Annotated[str | None, typer.Option("--name", help="Which strategy, if there are several.")]
_Builder = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="Only if this is the builder that the daemon has.")
]
_POLL_S = 0.2
_START_PATIENCE_S = 10.0


def status(
    state: _State = None, port: _Port = None, url: _Url = None, name: _Name = None, as_json: JsonFlag = False
) -> None:
    """Show what a daemon is doing."""
    latest = _daemon(state, url, port).status()
    if name is not None:
        if name not in (strategies := latest.get("strategies", {})):
            raise InputError(
                f"no strategy is called {name!r}: there are {', '.join(strategies) or 'none yet'}"
            )
        latest["strategies"] = {name: strategies[name]}
    _show(latest, as_json)


def pause(
    state: _State = None, port: _Port = None, url: _Url = None, name: _Name = None, as_json: JsonFlag = False
) -> None:
    """Cancel the resting orders and send no more. Positions stay."""
    _show(_daemon(state, url, port).control("pause", name=name), as_json)


def resume(
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    name: _Name = None,
    accept: Annotated[
        int | None, typer.Option(metavar="N", help="Also lift the halt or loss limit that has this number.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Trade again."""
    _show(_daemon(state, url, port).control("resume", name=name, accept=accept), as_json)


def flatten(
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    name: _Name = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the account to be flat.")] = 30.0,
    as_json: JsonFlag = False,
) -> None:
    """Pause, and close every position at the market."""
    deadline = time.monotonic() + wait
    daemon, latest = _order_flatten(state, url, port, name, min(wait, _START_PATIENCE_S))
    while _is_flattening(latest, name) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        latest = daemon.status()
    _show(latest, as_json)
    if _is_flattening(latest, name) and wait:
        raise RunError(
            f"{name or 'the account'} is not flat after {wait:g} s. The daemon keeps trying: see its log"
        )


def swap(
    bundle: Annotated[Path, typer.Argument(help="The policy that takes over.")],
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    name: _Which = None,
    builder: _Builder = None,
    allow_mismatch: MismatchFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a bundle, and let it take over the position between two events."""
    latest = _send_bundle(_daemon(state, url, port), "swap", bundle, builder, allow_mismatch, name=name)
    _show(latest | ({} if as_json else {"warnings": []}), as_json)
    for warning in latest.get("warnings", ()):
        say(f"warning: {warning}")


def challenge(
    bundle: Annotated[Path, typer.Argument(help="The policy that is to prove itself.")],
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    name: Annotated[
        str | None, typer.Option(help="It replaces a challenger of this name.", show_default="the file's")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whom it challenges, if several trade.")
    ] = None,
    span: Annotated[
        str | None, typer.Option("--for", metavar="SPAN", help="Retire it after so long, such as 7d.")
    ] = None,
    builder: _Builder = None,
    allow_mismatch: MismatchFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a bundle trade on paper beside a strategy, on the same events, and compare the two."""
    terms = {"name": name or name_for(bundle.stem), "against": against, "for": span}
    _show(
        _send_bundle(_daemon(state, url, port), "challenge", bundle, builder, allow_mismatch, **terms),
        as_json,
    )


def promote(
    name: Annotated[
        str | None, typer.Argument(help="The challenger.", show_default="the one with the most evidence")
    ] = None,
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    force: Annotated[bool, typer.Option("--force", help="Even with no evidence that it is better.")] = False,
    if_earned: Annotated[
        bool, typer.Option("--if-earned", help="Exit with 0 also if there is not enough evidence.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a challenger that has shown itself better take over the position."""
    daemon = _daemon(state, url, port)
    if if_earned and not force:
        strategies = (latest := daemon.status()).get("strategies", {})
        earned = [
            each for each, own in strategies.items() if own["challenges"] and own["comparison"]["is_better"]
        ]
        if not earned or (name in strategies and name not in earned):
            say(
                "no challenger has earned a promotion"
                if name is None
                else f"{name} has not earned a promotion"
            )
            _show(latest, as_json)
            return
    _show(daemon.control("promote", name=name, force=force), as_json)


def rollback(
    state: _State = None, port: _Port = None, url: _Url = None, name: _Which = None, as_json: JsonFlag = False
) -> None:
    """Undo the last promotion: the champion before it takes the position back."""
    _show(_daemon(state, url, port).control("rollback", name=name), as_json)


def retire(
    name: Annotated[str, typer.Argument(help="The challenger.")],
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove a challenger."""
    _show(_daemon(state, url, port).control("retire", name=name), as_json)


def _send_bundle(
    daemon: "Daemon", action: str, bundle: Path, builder: str | None, allow_mismatch: bool, **terms: Any
) -> dict[str, Any]:
    from tapewise.service.control.client import MAX_BUNDLE_BYTES

    if not (bundle := bundle.expanduser()).is_file():
        raise InputError(f"there is no bundle at {bundle}")
    if bundle.stat().st_size > MAX_BUNDLE_BYTES:
        raise InputError(
            f"{bundle} is over the {MAX_BUNDLE_BYTES >> 20} MiB that a {action} takes: restart with it"
        )
    expected = builder_named(builder)
    terms |= {"allow_mismatch": allow_mismatch, "builder": expected and expected.digest}
    return daemon.control(action, bundle.read_bytes(), **terms)


def _is_flattening(latest: Mapping[str, Any], name: str | None) -> bool:
    return bool((latest["strategies"].get(name, latest) if name else latest)["state"] == "flattening")


def _daemon(state: Path | None, url: str | None, port: int | None) -> "Daemon":
    from tapewise.service.control.client import Daemon

    return Daemon(state, url, port)


def _order_flatten(
    state: Path | None, url: str | None, port: int | None, name: str | None, patience_s: float
) -> tuple["Daemon", dict[str, Any]]:
    """A daemon that has just been started takes a few seconds to listen."""
    from tapewise.service.control.tokens import NotListening

    deadline, has_said = time.monotonic() + patience_s, False
    while True:
        try:
            return (daemon := _daemon(state, url, port)), daemon.control("flatten", name=name)
        except NotListening as error:
            if time.monotonic() > deadline or (state and not state.expanduser().is_dir()):
                raise
            if not has_said:
                say(f"{error}. Waiting {patience_s:g} s, in case it is starting")
            has_said = True
            time.sleep(_POLL_S)


def _show(latest: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(latest)
    else:
        print_facts(latest["title"], _facts(latest))


def _facts(latest: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    why = latest.get("failure") or latest.get("risk_reason")
    yield "state", latest["state"].replace("_", " ") + (f": {why}" if why else "")
    if (headline := latest.get("headline")) and headline["label"] == "no exchange":
        yield "", f"{headline['text']} {headline['remedy']}"
    if latest["paused"] and latest["state"] not in ("paused", "flattening"):
        yield "paused", "until tapewise resume"
    if latest.get("restriction"):
        yield "to go on", f"check the account, then tapewise resume --accept {latest['restriction']}"
    problems = [problem for problem in latest["problems"] if problem not in (why or "")]
    yield "ready", "yes" if latest["ready"] else "no" + (f": {'; '.join(problems)}" if problems else "")
    yield from (("warning", text) for text in latest.get("warnings", ()))
    if "trades" in latest:
        if latest["swapped_bundle"]:
            yield "policy", f"the bundle that was swapped in, SHA-256 {latest['swapped_bundle'][:12]}"
        age_s = max(latest["feed"]["age_seconds"].values())
        yield "trades", f"{latest['trades']:,}, the last {age_s:.1f} s ago"
    if "parent_order" in latest:
        yield from parent_facts(latest["parent_order"])
    if "positions" in latest:
        yield "working orders", f"{latest['working_orders']:,}"
        yield from account_facts(latest)
        yield from strategy_facts(latest)
