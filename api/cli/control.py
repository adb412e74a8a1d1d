"""`tapewise status`, `pause`, `resume`, `flatten` and `swap`"""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapewise.cli.execute import parent_facts
from tapewise.cli.loading import builder_named
from tapewise.cli.options import MismatchFlag
from tapewise.cli.output import JsonFlag, print_facts, print_json, say
from tapewise.cli.run import account_facts
from tapewise.venue.errors import InputError, RunError

if TYPE_CHECKING:
    from tapewise.service.control.client import Daemon

_State = Annotated[
    Path | None, typer.Option(envvar="TAPEWISE_STATE", help="The daemon's state folder, which has its token.")
]
_Port = Annotated[int | None, typer.Option(help="Or its port on this machine.")]
_Url = Annotated[str | None, typer.Option(help="Or its address.")]
_POLL_S = 0.2
_START_PATIENCE_S = 10.0


def status(state: _State = None, port: _Port = None, url: _Url = None, as_json: JsonFlag = False) -> None:
    """Show what a daemon is doing."""
    _show(_daemon(state, url, port).status(), as_json)


def pause(state: _State = None, port: _Port = None, url: _Url = None, as_json: JsonFlag = False) -> None:
    """Cancel the resting orders and send no more. Positions stay."""
    _show(_daemon(state, url, port).control("pause"), as_json)


def resume(
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    accept: Annotated[
        int | None, typer.Option(metavar="N", help="Also lift the halt or loss limit that has this number.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Trade again."""
    _show(_daemon(state, url, port).control(f"resume?accept={accept or ''}"), as_json)


def flatten(
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for the account to be flat.")] = 30.0,
    as_json: JsonFlag = False,
) -> None:
    """Pause, and close every position at the market."""
    deadline = time.monotonic() + wait
    daemon, latest = _order_flatten(state, url, port, min(wait, _START_PATIENCE_S))
    while latest["state"] == "flattening" and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        latest = daemon.status()
    _show(latest, as_json)
    if latest["state"] == "flattening" and wait:
        raise RunError(f"the account is not flat after {wait:g} s. The daemon keeps trying: see its log")


def swap(
    bundle: Annotated[Path, typer.Argument(help="The policy that takes over.")],
    state: _State = None,
    port: _Port = None,
    url: _Url = None,
    builder: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:CLASS", help="Swap only if this is the builder that the daemon has."),
    ] = None,
    allow_mismatch: MismatchFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a bundle, and let it take over the position between two events."""
    from tapewise.service.control.client import MAX_BUNDLE_BYTES

    daemon, bundle = _daemon(state, url, port), bundle.expanduser()
    if not bundle.is_file():
        raise InputError(f"there is no bundle at {bundle}")
    if bundle.stat().st_size > MAX_BUNDLE_BYTES:
        raise InputError(
            f"{bundle} is over the {MAX_BUNDLE_BYTES >> 20} MiB that a swap takes: restart with it"
        )
    query = f"allow_mismatch={str(allow_mismatch).lower()}"
    if expected := builder_named(builder):
        query += f"&builder={expected.digest}"
    latest = daemon.control(f"swap?{query}", bundle.read_bytes())
    _show(latest | ({} if as_json else {"warnings": []}), as_json)
    for warning in latest.get("warnings", ()):
        say(f"warning: {warning}")


def _daemon(state: Path | None, url: str | None, port: int | None) -> "Daemon":
    from tapewise.service.control.client import Daemon

    return Daemon(state, url, port)


def _order_flatten(
    state: Path | None, url: str | None, port: int | None, patience_s: float
) -> tuple["Daemon", dict[str, Any]]:
    """A daemon that has just been started takes a few seconds to listen."""
    from tapewise.service.control.tokens import NotListening

    deadline, has_said = time.monotonic() + patience_s, False
    while True:
        try:
            return (daemon := _daemon(state, url, port)), daemon.control("flatten")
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
