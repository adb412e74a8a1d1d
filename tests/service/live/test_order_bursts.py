"""Paper and live count orders by one rule, so a policy that learnt the one meets the other."""

import time
from types import SimpleNamespace

import tapewise as tw
from tapewise.service.adapters.base import limiter

from support.exchange import PRESETS
from support.live import PRICE, PaperRig, btc_registry
from support.markets import SECOND, T0

# Each venue's bursts: when, in seconds; how many orders; and how many of them pass. A fixed window would
# begin anew just before the second.
BURSTS = {
    "binanceusdm": [(9.5, 290, 290), (10.5, 30, 10), (19.6, 20, 20)],
    "bybit": [(0.9, 6, 6), (1.1, 20, 4), (1.95, 20, 6), (2.5, 20, 4)],
    "okx": [(1.9, 50, 50), (2.1, 20, 10), (3.95, 60, 50)],
}


def burst(rig, count):
    return [rig.hand.emit_limit_buy(1, PRICE - 100, 0.002, tif="ioc") for _ in range(count)]


def passed(rig, bursts):
    return [sum(rig.hand.story(i) != ["rejected: rate_limit"] for i in order_ids) for order_ids in bursts]


async def test_a_burst_lets_the_same_number_through(stage, monkeypatch):
    plan, bursts = BURSTS[stage.venue], []
    paper = PaperRig(tw.PaperBroker(btc_registry(), tw.VenueStack.from_venue(PRESETS[stage.venue])))
    for seconds, count, _ in [*plan, (60, 0, 0)]:
        paper.runner.on_trade(1, PRICE, 1, True, T0 + round(seconds * SECOND))
        bursts.append(burst(paper, count))
    on_paper = passed(paper, bursts[:-1])

    async with stage.rig(state=None, timing={"stop_s": 0, "retry_s": 600}) as live:
        began_ns, bursts = time.monotonic_ns(), []
        for seconds, count, _ in plan:
            with monkeypatch.context() as patch:
                now_ns = began_ns + round(seconds * SECOND)
                clock = SimpleNamespace(monotonic=time.monotonic, monotonic_ns=lambda now_ns=now_ns: now_ns)
                patch.setattr(limiter, "time", clock)
                bursts.append(burst(live, count))
        await live.settle()
        assert passed(live, bursts) == on_paper == [passing for *_, passing in plan]
        assert len(stage.exchange.orders) == sum(on_paper)
