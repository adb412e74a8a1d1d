"""Several strategies on one feed and one account."""

import asyncio
import random

import polars as pl
import pytest

import tapewise as tw
from tapewise.service.risk.strategy_checks import StrategyRiskChecks
from tapewise.venue.errors import InputError
from tapewise.workflows.runs.tables import export_run

from support.bundles import restless
from support.daemon import running_node, started
from support.desk import NAMES, desk_in, finished, only, outcome, python, rules_of, write_config
from support.exchange import until
from support.forks import refusal, tapewise, tapewise_json
from support.markets import stack

BTC, ETH, SOL = NAMES
FUNDED = {"funding_interval_hours": 0.05, "funding_rate": 0.001}


@pytest.fixture
def tape(tmp_path, monkeypatch):
    return desk_in(tmp_path, monkeypatch)


def bundles(tape, **venue):
    """Each also reads its wallet, so another's gains would change its fills."""
    entries = []
    for symbol_id, size in ((1, 0.04), (2, 1.0)):
        name = NAMES[symbol_id - 1][:3].lower()
        options = rules_of(tape, symbol_id) | {"max_position": size}
        restless(only(tape, symbol_id), stack(**venue), symbol_id, **options).save(f"{name}.bundle")
        entries.append({"name": name, "policy": f"{name}.bundle"})
    return entries


async def test_each_strategy_gets_the_fills_that_it_would_get_alone(tape, tmp_path):
    entries = [*bundles(tape, **FUNDED), python("sol", "Flipper", SOL, size=2)]
    together = await finished(tape="tape", strategies=entries, state="state")
    figures = together["strategies"]
    for entry in entries[:2]:
        alone = await finished(tape="tape", policy=entry["policy"])
        assert alone["fills"] > 100
        assert outcome(figures[entry["name"]]) == outcome(alone) == outcome(alone["strategies"]["main"])
        assert figures[entry["name"]]["pnl"] == pytest.approx(alone["pnl"], abs=1e-6)
    assert figures["sol"]["fills"] > 100
    assert together["funding"]
    assert sum(own["pnl"] for own in figures.values()) == pytest.approx(together["pnl"], abs=1e-6)
    export_run(tmp_path / "state", tmp_path / "out", "parquet")
    decided = pl.read_parquet("out/decisions.parquet").group_by("symbol").agg(pl.col("filled").sum())
    assert dict(decided.rows()) == pytest.approx(together["positions"])


async def test_a_policy_observes_only_its_own_gains_and_losses(tape):
    seen = {}
    for name, others in (("alone", []), ("together", [python("sol", "Flipper", SOL, size=20, every=5)])):
        async with running_node(
            tape="tape",
            strategies=[bundles(tape, taker_fee_bps=5, maker_fee_bps=2, **FUNDED)[0], *others],
            speed=1e9,
        ) as node:
            await node.task
            seen[name] = node.engine.hosts[0].trader.wallet, node.broker.portfolio.wallet
    assert seen["together"][0] == pytest.approx(seen["alone"][0], abs=1e-6)
    assert seen["together"][1] < seen["alone"][1] - 100


async def test_a_desk_that_is_stopped_again_and_again_ends_as_an_unbroken_one(tape):
    venue = {"latency_ms": {"median": 40, "p99": 900}, "report_latency_ms": {"min": 0, "max": 400}}
    entries = [
        *bundles(tape, **venue),
        python("sol", "Flipper", SOL, size=2, limits={"max_daily_loss": 5}),
        python("rival", "Flipper", size=0.01, challenges="btc"),
    ]
    settings = {"tape": "tape", "strategies": entries, "max_queue_events": 500}
    whole, rng, starts = await finished(**settings), random.Random(1), 0
    assert whole["strategies"]["sol"]["restriction"] == 1
    assert whole["strategies"]["rival"]["comparison"]["minutes"] > 5
    summary = {"trades": 0}
    while summary["trades"] < whole["trades"]:
        stop_at, starts = summary["trades"] + rng.randrange(1_000, 6_000), starts + 1

        def stop_if_due(node, stop_at=stop_at):
            if node.engine.stats.trades >= stop_at and not node.task.cancelling():
                node.task.cancel()

        async with running_node(state="state", on_dispatched=stop_if_due, **settings) as node:
            await asyncio.wait([node.task])
            summary = node.board.summary()
    assert starts > 4
    assert summary["strategies"] == whole["strategies"]
    assert outcome(summary) == outcome(whole)


async def test_its_own_limits_bind_only_it_and_the_accounts_bind_all(tape):
    entries = [
        python("small", "Holder", BTC, size=0.02, limits={"max_position": 0.01}),
        python("cheap", "Holder", ETH, size=1, limits={"max_notional": 5_000}),
        python("free", "Holder", SOL, size=100, limits={"max_position": 1_000}),
    ]
    summary = await finished(tape="tape", strategies=entries)
    assert summary["positions"] == {BTC: 0, ETH: 1, SOL: 100}  # another's exposure is not its own
    assert summary["reject_reasons"].keys() == {"max_position"}
    summary = await finished(tape="tape", strategies=entries, limits={"max_position": 50})
    assert summary["positions"] == {BTC: 0, ETH: 1, SOL: 0}


@pytest.mark.parametrize("limit", [{"max_daily_loss": 6}, {"max_drawdown_pct": 0.05}])
async def test_a_loss_limit_of_its_own_trips_at_the_very_event_that_it_would_alone(tape, monkeypatch, limit):
    loser = {"name": "loser", "strategy": "desk_strategies:Flipper", "symbols": [ETH, SOL]}
    loser["params"] = {"size": 1, "every": 1_500}
    entries = [loser | {"limits": limit}, python("other", "Flipper", BTC, size=0.05)]
    figures = (await finished(tape="tape", strategies=entries))["strategies"]
    alone = await finished(tape="tape", strategies=[loser], limits=limit)
    assert (figures["loser"]["state"], figures["other"]["state"]) == ("reduce_only", "running")
    assert (figures["loser"]["risk_reason"], *outcome(figures["loser"])) == (
        alone["risk_reason"],
        *outcome(alone),
    )
    monkeypatch.setattr(StrategyRiskChecks, "settle_quiet_range", lambda self: 0)  # every event is checked
    assert (await finished(tape="tape", strategies=entries))["strategies"] == figures


async def test_a_stop_loss_of_its_own_protects_only_its_positions(tape):
    entries = [
        python("careful", "Holder", ETH, limits={"stop_loss_pct": 5}),
        python("bold", "Holder", SOL, size=1),
    ]
    async with running_node(tape="tape", strategies=entries) as node:
        await node.task
        assert [(o.symbol_id, o.is_protective) for o in node.broker.portfolio.working.values()] == [(2, True)]


@pytest.mark.parametrize(("fault", "cause"), [("fails_at", "ValueError"), ("hangs_at", "took over 0.5 s")])
async def test_one_that_fails_or_hangs_stops_only_itself(tape, monkeypatch, fault, cause):
    monkeypatch.setattr("tapewise.service.node._MAX_ORDER_LAG_S", 0.5)
    monkeypatch.setattr("tapewise.service.node._LAST_HOOKS_S", 0.5)
    healthy = [bundles(tape)[0], python("eth", "Flipper", ETH)]
    entries = [python("sol", "Flipper", SOL, size=2, **{fault: 175}), *healthy]
    figures = (await finished(tape="tape", strategies=entries, state="state"))["strategies"]
    assert (figures["sol"]["state"], figures["sol"]["fills"]) == ("failed", 3)
    assert cause in figures["sol"]["failure"]
    alone = (await finished(tape="tape", strategies=healthy))["strategies"]
    assert [outcome(figures[name]) for name in alone] == list(map(outcome, alone.values()))


async def test_on_a_feed_a_slow_one_holds_up_no_other_and_loses_no_order(tape):
    entries = [
        python("slow", "Flipper", ETH, every=20, naps_s=0.3),
        python("quick", "Flipper", SOL, size=1, every=2),
    ]
    async with tw.LocalExchange(tape, rate_limits=False) as exchange:
        place = {"name": "binanceusdm", "url": exchange.url}
        async with running_node(exchange=place, strategies=entries) as node:
            slow, sent, during_naps = node.roster.named("slow").host, [], []
            node.bus.signals.subscribe(sent.append)
            node.bus.signals.subscribe(
                lambda order: during_naps.append(order.symbol_id == 2 and slow.is_behind)
            )
            await until(lambda: node.source.is_connected)
            while sum(order.symbol_id == 1 for order in sent) < 3:
                exchange.step(10)
                await asyncio.sleep(0.02)
    ids = [order.order_id for order in sent]
    assert len(set(ids)) == len(ids)
    assert sum(during_naps) > 3


def test_commands_take_a_name_and_outlast_a_kill(tmp_path):
    def command(*words):
        return tapewise_json(*words, "--state", "state", cwd=tmp_path)

    def states(status):
        return {name: own["state"] for name, own in status["strategies"].items()}

    tape = desk_in(tmp_path)
    restless(only(tape, 2), **rules_of(tape, 2)).save(tmp_path / "eth.bundle")
    entries = [python("a", "Holder", BTC, size=0.01), python("b", "Holder", ETH)]
    entries.append(python("c", "Flipper", SOL, size=30, every=3, limits={"max_daily_loss": 1}))
    flags = (write_config(tmp_path, entries, tape="tape", speed=5, state="state"),)
    with started(tmp_path, "run", *flags, env={}) as daemon:
        daemon.status_when(
            lambda s: s["positions"][BTC] and s["positions"][ETH] and s["strategies"]["c"]["restriction"]
        )
        flat = command("flatten", "--name", "a")
        assert (flat["state"], flat["positions"][BTC], flat["positions"][ETH]) == ("running", 0, 0.1)
        assert "those that trade are a, b, c" in refusal(
            "pause", "--name", "d", "--state", "state", cwd=tmp_path
        )
        assert "say which strategy" in refusal("swap", "eth.bundle", "--state", "state", cwd=tmp_path)
        assert "does not fit" in refusal(
            "swap", "eth.bundle", "--name", "a", "--state", "state", cwd=tmp_path
        )
        assert command("swap", "eth.bundle", "--name", "b")["strategies"]["b"]["policy"].startswith("bundle ")
        metrics = daemon.ask("/metrics")[1]
        assert 'tapewise_strategy_fills_total{strategy="a"} 2.0' in metrics
        assert 'tapewise_strategy_state{state="paused",strategy="a"} 1.0' in metrics
    with started(tmp_path, "run", *flags, env={}) as daemon:
        status = daemon.status_when(
            lambda status: "strategies" in status and states(status)["b"] == "running"
        )
        assert states(status) == {"a": "paused", "b": "running", "c": "reduce_only"}
        assert status["strategies"]["b"]["policy"].startswith("bundle ")
        assert "resume --name c --accept 1" in tapewise("status", "--state", "state", cwd=tmp_path).stdout
        assert "pass --accept 1" in refusal("resume", "--name", "c", "--state", "state", cwd=tmp_path)
        assert "add --name c" in refusal("resume", "--accept", "1", "--state", "state", cwd=tmp_path)
        assert command("pause")["state"] == "paused"
        assert states(command("resume", "--name", "a")) == {"a": "running", "b": "paused", "c": "paused"}
        assert command("resume", "--name", "c", "--accept", "1")["strategies"]["c"]["restriction"] != 1
        assert states(command("resume"))["b"] == "running"


def test_a_run_prints_the_others_results_and_exits_with_1_if_one_has_failed(tmp_path):
    desk_in(tmp_path, trades=3_000)
    entries = [python("a", "Flipper", ETH), python("b", "Flipper", SOL, fails_at=9)]
    done = tapewise("run", write_config(tmp_path, entries, tape="tape"), cwd=tmp_path)
    assert done.returncode == 1
    assert "running; desk_strategies:Flipper" in done.stdout
    assert "the strategy raised ValueError" in done.stdout


def test_flags_that_are_repeated_add_strategies_and_replace_none(tape, tmp_path):
    bundles(tape)
    both = tapewise_json(
        "run", "--tape", "tape", "--policy", "btc.bundle", "--policy", "eth.bundle", cwd=tmp_path
    )
    assert [bool(both["strategies"][name]["fills"]) for name in ("btc", "eth")] == [True, True]
    told = refusal("run", "--tape", "tape", "--strategy", "hold", "--strategy", "momentum", cwd=tmp_path)
    assert "hold and momentum both trade BTCUSDT" in told


HOLD = {"name": "a", "strategy": "hold", "symbols": [BTC]}


@pytest.mark.parametrize(
    ("entries", "settings", "message"),
    [
        ([HOLD, HOLD | {"name": "b", "symbols": ["btc/usdt"]}], {}, "a and b both trade BTCUSDT"),
        ([HOLD, HOLD | {"symbols": [ETH]}], {}, "two strategies are called a"),
        ([HOLD | {"symbols": ["DOGE"]}], {}, "strategy a: DOGE is not among"),
        ([HOLD | {"policy": "x"}], {}, "a strategy or a policy, and only one"),
        ([HOLD], {"strategy": "hold"}, "each states its own strategy"),
        ([HOLD | {"limits": {"max_twin_gap_ms": 1}}], {}, "the twin is the account's"),
        ([HOLD | {"limits": {"max_position": {ETH: 1}}}], {}, "but not BTCUSDT"),
        ([HOLD | {"challenges": "a"}], {}, "those that trade are: none"),
        (
            [HOLD, HOLD | {"name": "b", "challenges": "a", "symbols": [ETH]}],
            {},
            "it trades ETHUSDT, but a trades",
        ),
        (
            [HOLD, HOLD | {"name": "b", "challenges": "a", "limits": {"max_position": 1}}],
            {},
            "the same limits",
        ),
    ],
)
async def test_a_desk_that_cannot_be_is_refused_by_name(tape, entries, settings, message):
    with pytest.raises(InputError, match=message):
        await finished(tape="tape", strategies=entries, **settings)


async def test_a_paper_run_names_the_strategy_whose_settings_have_changed(tape):
    entries = [HOLD, python("b", "Flipper", ETH)]
    await finished(tape="tape", strategies=entries, state="state")
    with pytest.raises(InputError, match="b: params has changed"):
        await finished(tape="tape", strategies=[HOLD, python("b", "Flipper", ETH, size=0.2)], state="state")
