"""Challengers: their fills, their comparison with the champion, and their promotion."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import tapewise as tw
from tapewise.service.control.controller import Upload
from tapewise.strategies.observer import observer_of
from tapewise.venue.engine.book import best_levels
from tapewise.venue.errors import InputError

from support.bundles import flow_follower, restless
from support.daemon import running_node, started
from support.desk import STRATEGIES, desk_in, finished, outcome, python, write_config
from support.exchange import until
from support.forks import refusal, tapewise, tapewise_json
from support.live import journal_rows
from support.markets import stack
from support.rehearsal import rehearsal

VENUE = {"latency_ms": {"median": 40, "p99": 900}, "funding_interval_hours": 0.05}
CHAMPION = {"name": "old", "policy": "old.bundle"}
CHALLENGER = {"name": "new", "policy": "new.bundle", "challenges": "old"}
COUNTING = """
from tapewise.rl_env import ObservationBuilder

class Counting(ObservationBuilder):
    def reset(self):
        super().reset()
        self.trades = 0

    def on_trade(self, price, qty=0.0, is_buy=True, ts_ns=0):
        super().on_trade(price, qty, is_buy, ts_ns)
        self.trades += 1
"""


@pytest.fixture
def tape(tmp_path, monkeypatch):
    """The old policy trades against the takers, and loses. The new one holds a small position."""
    tape = desk_in(tmp_path, monkeypatch, symbols=1, trades=60_000, signal=0.5)
    flow_follower(gain=-50).save("old.bundle")
    flow_follower(gain=0, bias=0.25).save("new.bundle")
    return tape


@pytest.mark.parametrize("has_book", [False, True])
async def test_a_challenger_gets_the_fills_that_it_would_get_alone_and_changes_none(
    tmp_path, monkeypatch, has_book
):
    tape = desk_in(tmp_path, monkeypatch, symbols=1, trades=8_000, book=has_book)
    for seed, name in enumerate(("old", "new")):
        restless(tape, stack(**VENUE), seed, decide_every=7 + seed).save(f"{name}.bundle")
    own = python("own", "Flipper", size=0.01, every=400, naps_s=0.03, challenges="old")
    limits = {"max_position": 0.03}
    summary = await finished(tape="tape", strategies=[CHAMPION, CHALLENGER, own], limits=limits)
    figures = summary["strategies"]
    old, new = [
        await finished(tape="tape", policy=f"{name}.bundle", limits=limits) for name in ("old", "new")
    ]
    assert min(old["fills"], new["fills"], new["rejects"]) > 10
    assert outcome(summary) == outcome(old) == outcome(figures["new"]["comparison"]["champion"])
    assert (*outcome(figures["new"]), figures["new"]["pnl"]) == (*outcome(new), new["pnl"])
    own.pop("challenges")
    alone = await finished(tape="tape", strategies=[own], venue=VENUE, limits=limits)
    assert outcome(figures["own"]) == outcome(alone)


async def test_a_pause_of_the_champion_does_not_count_for_its_challenger(tape):
    def pause(node):
        if node.engine.stats.trades > 5_000 and not node.controller.is_paused:
            node.controller.flatten("old")

    settings = {"tape": "tape", "strategies": [CHAMPION, CHALLENGER], "max_queue_events": 1_000}
    free, paused = await finished(**settings), await finished(on_dispatched=pause, **settings)
    assert paused["fills"] < free["fills"] / 2
    assert paused["strategies"]["new"] == free["strategies"]["new"]
    assert free["strategies"]["new"]["comparison"]["is_better"]


@pytest.mark.parametrize(("fault", "cause"), [("fails_at", "ValueError"), ("hangs_at", "took over 0.5 s")])
async def test_a_challenger_that_fails_or_hangs_stops_only_itself(tape, monkeypatch, fault, cause):
    monkeypatch.setattr("tapewise.service.node._MAX_ORDER_LAG_S", 0.5)
    broken = python("broken", "Flipper", size=0.01, challenges="old", **{fault: 175})
    async with running_node(tape="tape", strategies=[CHAMPION, broken, CHALLENGER], state="state") as node:
        await node.task
        summary = node.board.summary()
        with pytest.raises(InputError, match="broken has failed on paper"):
            node.challenges.check_evidence("broken")
    assert cause in summary["strategies"]["broken"]["failure"]
    assert summary["strategies"]["new"]["comparison"]["is_better"]
    assert outcome(summary) == outcome(await finished(tape="tape", policy="old.bundle"))


async def test_a_promoted_policy_decides_on_as_it_did_on_paper(tape):
    """It has other features, whose windows are far longer than what a run remembers of recent events."""
    features = {name: f'log(price / ema(price, "{name[1:]}m"))' for name in ("m1", "m2", "m3", "m4")}
    flow_follower(tape, gain=5_000, features=features).save("new.bundle")
    seen = {"alone": [], "promoted": []}

    def promote(node):
        if node.engine.stats.trades > 40_000 and node.roster.named(None).name == "old":
            node.challenges.catch_up()
            node.challenges.promote("new")
            node.bus.decisions.subscribe(lambda values, *_: seen["promoted"].append(values.tolist()))

    await finished(
        tape="tape", strategies=[CHAMPION, CHALLENGER], on_dispatched=promote, max_queue_events=1_000
    )
    async with running_node(tape="tape", policy="new.bundle", max_queue_events=1_000) as node:
        node.bus.decisions.subscribe(lambda values, *_: seen["alone"].append(values.tolist()))
        await node.task
    assert len(seen["promoted"]) > 100
    assert seen["promoted"] == seen["alone"][-len(seen["promoted"]) :]


async def test_one_that_joins_a_feed_midway_has_the_book_and_pays_its_funding(tmp_path, monkeypatch):
    tape = desk_in(tmp_path, monkeypatch, symbols=1, trades=3_000, book=True)
    flow_follower(tape, gain=0, bias=0.5).save("long.bundle")
    async with tw.LocalExchange(tape, rate_limits=False) as exchange:
        place = {"name": "binanceusdm", "url": exchange.url, "symbols": ["BTCUSDT"], "book": True}
        async with running_node(exchange=place, strategy="hold", allow_mismatch=True, port=0) as node:

            async def play(trades):
                for _ in range(trades // 20):
                    exchange.step(20)
                    await asyncio.sleep(0.02)

            await until(lambda: node.source.is_connected)
            await play(600)
            await node.controller.challenge(
                Upload((tmp_path / "long.bundle").read_bytes(), True), "long", None, None
            )
            await play(600)
            node.challenges.catch_up()
            copy = node.challenges.named("long")[1].copy
            assert copy.figures()["positions"] == {"BTC/USDT:USDT": 0.02}
            theirs, ours = (broker.simulator for broker in (node.broker, copy.broker))
            books = [each.market(1).data.book for each in (theirs, ours)]
            assert books[0].asks.depth > 5
            assert best_levels(books[1].bids, 1_000)[3:] == best_levels(books[0].bids, 1_000)[3:]
            assert ours.blueprint.funding_history == theirs.blueprint.funding_history != {}


def test_challenge_promote_and_roll_back_from_the_command_line(tape, tmp_path):
    def command(*words):
        return tapewise_json(*words, "--state", "state", cwd=tmp_path)

    def refused(*words):
        return refusal(*words, "--state", "state", cwd=tmp_path)

    def roles(status):
        return {name: own["challenges"] for name, own in status["strategies"].items()}

    tw.synthesize(trades=600_000, seed=3, signal=0.5).save("long")
    flags = "--tape", "long", "--policy", "old.bundle", "--state", "state", "--speed", "400"
    with started(tmp_path, "run", *flags, env={}) as daemon:
        daemon.status_when(lambda status: status.get("fills"))
        assert "no challenger to promote" in refused("promote")
        assert "no earlier champion" in refused("rollback")
        assert "the name main is taken" in refused("challenge", "new.bundle", "--name", "main")
        assert "up to 40 letters" in refused("challenge", "new.bundle", "--name", "<b>")
        command("challenge", "old.bundle", "--name", "same")
        command("challenge", "old.bundle", "--name", "brief", "--for", "1m")
        assert "same has not shown that it is better than main" in refused("promote", "same")
        assert roles(command("promote", "--if-earned"))["main"] is None
        assert "trades only on paper" in refused("flatten", "--name", "same")
        assert roles(command("challenge", "new.bundle"))["new"] == "main"
        daemon.status_when(lambda status: status["strategies"]["new"]["comparison"]["is_better"])
        assert (
            "to let it trade: tapewise promote new"
            in tapewise("status", "--state", "state", cwd=tmp_path).stdout
        )
        assert roles(command("promote")) == {"new": None, "same": "new", "main": "new"}
    (tmp_path / "new.bundle").unlink()
    with started(tmp_path, "run", *flags, env={}) as daemon:
        status = daemon.status_when(lambda status: status.get("positions") == {"BTCUSDT": 0.01})
        assert (
            roles(command("challenge", "old.bundle", "--name", "same", "--against", "main"))["same"] == "new"
        )
        assert roles(command("retire", "same")) == {"new": None, "main": "new"}
        assert roles(command("rollback")) == {"main": None, "new": "main"}
        daemon.status_when(lambda now: now["fills"] > status["fills"] + 5)
        assert "new has not shown" in refused("promote", "new")  # its evidence begins again
        assert roles(command("promote", "new", "--force"))["new"] is None
    notes = "\n".join(text for (text,) in journal_rows(tmp_path / "state", "SELECT text FROM notes"))
    for text in (
        "brief has had its time",
        "place of main (evidence",
        "(rolled back)",
        "(forced, at evidence",
    ):
        assert text in notes


async def test_the_configs_challengers_come_and_go_with_it_but_a_promotion_stays(tape, tmp_path):
    async def roles(entries, then=None):
        async with running_node(tape="tape", strategies=entries, state="state", speed=200, port=0) as node:
            await until(lambda: node.engine.stats.trades > node.engine.resumed_at_trade)
            if then:
                await then(node.controller)
            return {name: own["challenges"] for name, own in node.board.summary()["strategies"].items()}

    own = python("own", "Holder", size=0.003, challenges="old")
    assert await roles([CHAMPION]) == {"old": None}
    assert await roles([CHAMPION, CHALLENGER, own]) == {"old": None, "new": "old", "own": "old"}
    promoted = await roles([CHAMPION, own], lambda controller: controller.promote("own", force=True))
    assert promoted == await roles([CHAMPION, own]) == {"own": None, "old": "own"}
    with pytest.raises(InputError, match="own trades in the place of old, but its entry"):
        await roles([CHAMPION])
    assert await roles([CHAMPION, own], lambda controller: controller.roll_back(None)) == {
        "old": None,
        "own": "old",
    }


@pytest.mark.parametrize("venue", ["binanceusdm", "okx"])
def test_live_a_kill_at_any_point_of_a_promotion_leaves_one_of_the_two_trading(tmp_path, venue):
    """Each holds a position of its own size, so the exchange's account tells which one trades."""
    sizes, rng, outcomes = {"old": 1, "new": 2}, random.Random(venue), set()
    (tmp_path / "desk_strategies.py").write_text(STRATEGIES)
    entries = [python("old", "Target", "SOLUSDT", size=1), python("new", "Target", size=2, challenges="old")]
    entries.append(python("other", "Target", "ETHUSDT", size=-1))
    config = (write_config(tmp_path, entries),)

    def settled(daemon):
        def champion(status):
            return next((name for name in sizes if not status["strategies"][name]["challenges"]), None)

        status = daemon.status_when(
            lambda s: s["ready"] and s["positions"] == {"SOLUSDT": sizes[champion(s)], "ETHUSDT": -1}
        )
        assert sorted(live.account()["positions"].values()) == [-1, sizes[champion(status)]]
        return champion(status), status

    with rehearsal(tmp_path, venue, names=("SOLUSDT", "ETHUSDT")) as live, ThreadPoolExecutor() as threads:
        expected, changes, before = {"old"}, 0, "old"
        for delay_s in (None, 0, *(rng.uniform(0.001, 0.03) for _ in range(3)), None):
            with live.daemon(strategy=config) as daemon:
                name, status = settled(daemon)
                changes, before = changes + (name != before), name
                assert name in expected
                assert (status["fills"], status["risk_state"]) == (2 + changes, "running")
                trading = [status["strategies"][each] for each in (name, "other")]
                assert [own["fills"] for own in trading] == [1 + changes, 1]
                assert sum(own["pnl"] for own in trading) == pytest.approx(status["pnl"])
                [rival] = sizes.keys() - {name}
                asked = threads.submit(daemon.control, f"promote?name={rival}&force=true")
                wait([asked], delay_s)
            expected = {rival} if asked.exception() is None else {name, rival}
            outcomes.add(len(expected))
        assert outcomes == {1, 2}
        reported = tapewise_json("report", "state", cwd=tmp_path)["strategies"]
        assert reported["other"]["fills_digest"] == status["strategies"]["other"]["fills_digest"]


async def test_a_promoted_policy_has_a_builder_of_its_own(tmp_path, monkeypatch):
    tape = desk_in(tmp_path, monkeypatch, symbols=1, trades=6_000)
    (tmp_path / "counting.py").write_text(COUNTING)
    tw.train(tape, steps=500, builder="counting.py:Counting", features="stationary").save("new.bundle")
    flow_follower().save("old.bundle")

    def promote(node):
        copy = node.challenges.copies[-1]
        copy.catch_up()
        if node.engine.stats.trades > 2_000 and node.roster.named(None).name == "old" and not copy.is_behind:
            node.challenges.promote("new")

    entries = [CHAMPION, CHALLENGER | {"builder": "counting.py:Counting"}]
    async with running_node(
        tape="tape", strategies=entries, on_dispatched=promote, max_queue_events=50
    ) as node:
        await node.task
        managed = node.roster.named("new")
        for host in (managed.host, managed.contest.champion.host):
            assert observer_of(host.strategy).custom[1].trades == 6_000


async def test_a_champions_copy_that_has_reached_its_drawdown_limit_is_no_easy_rival(tape):
    settings = {"tape": "tape", "strategies": [CHAMPION, CHALLENGER], "limits": {"max_drawdown_pct": 1}}
    async with running_node(**settings) as node:
        await node.task
        found, managed = node.board.summary()["strategies"]["new"]["comparison"], node.roster.named(None)
        assert found["has_stopped"]
        assert 0 < found["minutes"] < 15  # of a tape of hours
        node.challenges.add(managed, "again", managed.maker)
        assert not managed.contest.champion.is_stopped


async def test_a_challengers_bundle_has_no_say_in_the_champions_venue(tape):
    flow_follower(venue=stack(taker_fee_bps=0, latency_ms=900)).save("new.bundle")
    champion = {"name": "old", "strategy": "momentum"}
    settings = {"tape": "tape", "allow_mismatch": True}
    with pytest.warns(RuntimeWarning, match="does not fit"):
        challenged = await finished(strategies=[champion, CHALLENGER], **settings)
    alone = await finished(strategies=[champion], **settings)
    assert (*outcome(challenged), challenged["fees"]) == (*outcome(alone), alone["fees"])


def test_live_another_strategy_can_join_and_a_promotion_a_pause_and_a_nearer_stop_all_stay(tmp_path):
    def stop_prices():
        return {
            price
            for (price,) in journal_rows(tmp_path / "state", "SELECT price FROM orders WHERE is_protective")
        }

    (tmp_path / "desk_strategies.py").write_text(STRATEGIES)
    entries = [
        python("old", "Target", "SOLUSDT", size=1, limits={"stop_loss_pct": 2}),
        python("new", "Target", size=1, challenges="old"),
    ]
    flags = "--limit", "stop_loss_pct=10"
    with rehearsal(tmp_path, names=("SOLUSDT", "ETHUSDT")) as live:
        with live.daemon(*flags, names=["SOLUSDT"], strategy=(write_config(tmp_path, entries),)) as daemon:
            daemon.status_when(lambda status: status.get("fills") and stop_prices())
            assert (
                daemon.control("promote?name=new&force=true")[0] == daemon.control("pause?name=new")[0] == 200
            )
        entries.append(python("other", "Target", "ETHUSDT", size=0))
        with live.daemon(*flags, strategy=(write_config(tmp_path, entries),)) as daemon:
            figures = daemon.status_when(lambda status: status["ready"])["strategies"]
            assert (figures["new"]["state"], figures["new"]["challenges"]) == ("paused", None)
            assert stop_prices() == {98 * 10**8}
            live.inject("liquidation")
            number = daemon.status_when(lambda status: status["state"] == "halted")["restriction"]
            figures = daemon.control(f"resume?accept={number}")[1]["strategies"]
            assert figures["new"]["state"] == "paused"
