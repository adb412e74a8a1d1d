"""The part of the public surface that shows while a daemon or the local exchange runs."""

import asyncio
import json
import shutil

from prometheus_client.parser import text_string_to_metric_families

import tapewise as tw
from released.key_paths import key_paths
from released.live_plan import STEPS
from released.live_stage import live_daemon, new_exchange, status_when, trade_with_daemon

from support.daemon import TOKEN, started
from support.exchange import BTC
from support.forks import tapewise_json
from support.markets import SECOND

_PAGES = "/", "/status", "/metrics", "/healthz", "/readyz"
_LABELS_OF_DATA = "symbol", "le"  # the values of any other label come from a fixed list
_CONTROLS = {
    "status": ("status",),
    "swap": ("swap", "trades.bundle"),
    "pause": ("pause",),
    "resume": ("resume",),
    "flatten": ("flatten", "--wait", 0),
}
_STEERING = (
    "GET /tapewise/status",
    "POST /tapewise/seek?to=+1s",
    "POST /tapewise/step?rows=20",
    "POST /tapewise/fault?name=foreign_order&side=buy&price=61000&qty=0.002",
    "POST /tapewise/step?rows=50",
    "GET /tapewise/record",
    "POST /tapewise/play?speed=10&loop=true",
    "POST /tapewise/pause",
)


def paper_run(folder):
    """The tape falls silent for a year once drift can be shown, so the daemon holds still to be looked at."""
    tape = tw.synthesize(trades=2_500, seed=1, signal=1.0, symbols=2, book=True)
    events = tape.events.copy()
    events["ts_ns"][events["ts_ns"] == events["ts_ns"][-1]] += 365 * 86_400 * SECOND
    tw.Tape.from_events(events, tape.symbols, prints="raw").save(folder / "long")
    last_ns = events["ts_ns"][events["ts_ns"] < events["ts_ns"][-1]].max()
    flags = "--tape", "long", "--policy", "trades.bundle", "--state", "new", "--speed", 2_000
    with started(folder, "run", *flags) as daemon:
        status = daemon.status_when(lambda status: status["last_ts_ns"] >= last_ns)
        assert status["drift"], "its metric would have no label to show"
        found = _pages(daemon)
        found["commands"] = {name: _control(folder, *args) for name, args in _CONTROLS.items()}
        found["status"] = key_paths(status, daemon.status())  # the commands have left notes
        for path, body in (
            ("pause", b""),
            ("resume?accept=", b""),
            ("swap?allow_mismatch=true", (folder / "trades.bundle").read_bytes()),
            ("flatten", b""),
        ):
            found["routes"][f"POST /control/{path}"] = daemon.control(path, body)[0]
    return found


def _control(folder, *args):
    """Whether its lists have rows depends on the moment. They are those of /status."""
    answer = tapewise_json(*args, "--state", "new", cwd=folder, env={"TAPEWISE_CONTROL_TOKEN": TOKEN})
    return [path for path in key_paths(answer) if "[]" not in path]


def live_run(folder):
    shutil.rmtree(folder / "live")
    return asyncio.run(_watch_live(folder))


async def _watch_live(folder):
    async with new_exchange() as exchange, live_daemon(exchange, folder) as daemon:
        await trade_with_daemon(exchange, STEPS)
        status = await status_when(daemon, lambda status: len(status["open_orders"]) == 2)
        found = await asyncio.to_thread(_pages, daemon)
        _, paused = await asyncio.to_thread(daemon.control, "pause")  # it leaves a note
        found["status"] = key_paths(status, paused)
        return found | {"commands": {"run --live": key_paths(await asyncio.to_thread(daemon.stop))}}


def _pages(daemon):
    routes = {f"GET {path}": daemon.ask(path)[0] for path in _PAGES}
    families = text_string_to_metric_families(daemon.ask("/metrics")[1])
    return {"routes": routes, "metrics": dict(map(_metric, (f for f in families if "tapewise_" in f.name)))}


def _metric(family):
    labels = {}
    for sample in family.samples:
        for name, value in sample.labels.items():
            labels.setdefault(name, set()).update(() if name in _LABELS_OF_DATA else [value])
    facts = {"type": family.type} | {f"label {name}": sorted(values) for name, values in labels.items()}
    return family.name + "_total" * (family.type == "counter"), facts


def local_exchange(folder):
    with started(folder, "serve", "tape", "--paused") as server:
        routes = {}
        for route in _STEERING:
            method, path = route.split()
            code, text = server.ask(path, b"" if method == "POST" else None)
            routes[route] = {"code": code, "keys": key_paths(json.loads(text)) if code == 200 else []}
        server.ask("/tapewise/play", b"")
        place = "--url", server.url
        with started(folder, "run", "--exchange=bybit", *place, "--symbol", BTC, "--strategy=hold") as daemon:
            daemon.status_when(lambda status: status["trades"])
            summary = daemon.stop()
        summary["feed"] = {
            "trades": summary["feed"]["trades"]
        }  # any other count shows only once it is above 0
        commands = {"run --exchange": summary}
        commands["record"] = tapewise_json(
            "record", "bybit", BTC, *place, "--out", "recorded", "--duration", "300ms", cwd=folder
        )
        commands["serve"] = server.stop()
    return {"routes": routes, "commands": {name: key_paths(answer) for name, answer in commands.items()}}


SECTIONS = {section.__name__: section for section in (paper_run, live_run, local_exchange)}
