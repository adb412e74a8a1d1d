"""`serve` and `run --live`, each in a process of its own and in real time, as an operator rehearses."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import tapewise as tw

from support.daemon import KEYS, TOKEN, started
from support.exchange import KEY, PRESETS, SECRET
from support.forks import tapewise_json
from support.markets import SECOND, trades
from support.receiver import receiver

PRICE = 100.0


def flat_tape(names, seconds=600, prices=None):
    """Each symbol trades at one price, or at these, five times a second."""
    one = np.array(tw.Tape.open(trades(prices or [PRICE] * 5 * seconds, gap=SECOND // 5)).events)
    events = np.repeat(one, len(names))
    events["symbol_id"] = np.tile(np.arange(1, len(names) + 1), len(one))
    return tw.Tape.from_events(
        events, [tw.TapeSymbol(i, name, 0.1, 0.001) for i, name in enumerate(names, 1)]
    )


class Rehearsal:
    def __init__(self, folder, venue, names, server, alarms, webhook):
        self.folder, self.venue, self.names, self.server, self.alarms = folder, venue, names, server, alarms
        self.env = KEYS | {"TAPEWISE_CONTROL_TOKEN": TOKEN, "TAPEWISE_WEBHOOK": webhook}
        self.hold(0)

    def flags(self, *flags, names=None, strategy=("--strategy", "mine:Holder")):
        symbols = [word for name in names or self.names for word in ("--symbol", name)]
        limits = "--limit", "max_position=5", "--limit", "max_daily_loss=500"
        address = "--exchange", self.venue, "--url", self.server.url
        return "--live", "--state", "state", *address, *symbols, *strategy, *limits, *flags

    def daemon(self, *flags, **options):
        """Leaving kills it."""
        return started(self.folder, "run", *self.flags(*flags, **options), env=self.env)

    def command(self, name, *flags):
        return tapewise_json(name, *flags, cwd=self.folder, env=self.env)

    def flatten(self):
        return self.command("flatten", "--state", "state", "--wait", "120")

    def hold(self, qty):
        (self.folder / "target").write_text(str(qty))

    def ask_for(self, name, is_wanted=True):
        (self.folder / name).touch() if is_wanted else (self.folder / name).unlink()

    def inject(self, name, **options):
        code, text = self.server.ask(f"/tapewise/fault?{urlencode({'name': name} | options)}", b"")
        assert code == 200, text

    def record(self):
        return json.loads(self.server.ask("/tapewise/record")[1])

    def account(self):
        return json.loads(self.server.ask("/tapewise/status")[1])

    def is_flat(self):
        account = self.account()
        return not (any(account["positions"].values()) or account["open_orders"])

    def alarms_of(self, event):
        return [alarm["text"] for alarm in self.alarms if alarm["event"] == event]


@contextmanager
def rehearsal(folder, venue="binanceusdm", names=("SOLUSDT",), serve_flags=("--now",), prices=None):
    flat_tape(names, prices=prices).save(folder / "tape")
    shutil.copy(Path(__file__).with_name("steered.py"), folder / "mine.py")
    flags = "tape", "--venue", PRESETS[venue], "--api-key", KEY, "--api-secret", SECRET, *serve_flags
    with started(folder, "serve", *flags) as server, receiver() as (alarms, webhook):
        yield Rehearsal(folder, venue, names, server, alarms, webhook)


def holding(daemon, qty, working_orders=0):
    return daemon.status_when(
        lambda s: set(s.get("positions", {}).values()) == {qty} and s["working_orders"] == working_orders
    )
