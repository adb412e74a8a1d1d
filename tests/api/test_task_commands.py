"""The tasks on the command line."""

import json
import os
import signal

import polars as pl
import pytest

import tapewise as tw

from support.daemon import eventually, started
from support.forks import running
from support.in_process import _output, output, refusal, tapewise_json
from support.rehearsal import rehearsal

QUICK = "--steps", "8192"
ORDER = "--task", "execute", "--quantity", "0.05", "--within", "1m"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    for seed, name in enumerate(("past", "later"), 1):
        tw.synthesize(trades=6_000, seed=seed, book=True).save(folder / name)
    output("train", "--tape", "past", "--out", "quote.bundle", "--task", "Quote", *QUICK, cwd=folder)
    output("train", "--tape", "past", "--out", "execute.bundle", *ORDER, *QUICK, cwd=folder)
    return folder


def execute(folder, *flags, code=0):
    out, err = _output(["execute", "--tape", "later", *flags, "--json"], folder, code)
    return json.loads(out) | {"said": err}


def test_a_quote_bundle_is_judged_gated_and_run(folder):
    flags = "--tape", "later", "--report", "quote.html", "--decisions", "quote.parquet"
    judged = tapewise_json("evaluate", "quote.bundle", *flags, cwd=folder)
    assert list(judged["baselines"]) == ["flat", "fixed_spread", "glft"]
    assert all(
        title in (folder / "quote.html").read_text() for title in ("Fill rate by distance", "Spread earned")
    )
    decisions = pl.read_parquet(folder / "quote.parquet")
    assert decisions["action_ask_size"].is_between(0, 1).all()
    gate = tapewise_json("gate", "--policy", "quote.bundle", "--tape", "later", cwd=folder)
    run = tapewise_json("run", "--policy", "quote.bundle", "--tape", "later", cwd=folder)
    assert run["fills_digest"] == gate["runs"][0]["env"]["fills_digest"]
    assert run["maker_fills"] == run["fills"] == judged["fills"] > 0


def test_an_execute_bundle_is_judged_and_gated(folder):
    flags = "--tape", "later", "--report", "execute.html", "--decisions", "execute.parquet"
    judged = tapewise_json("evaluate", "execute.bundle", *flags, cwd=folder)
    assert list(judged["baselines"]) == ["twap", "passive_twap", "pov"]
    assert judged["baselines"]["twap"]["fee_bps"] == pytest.approx(5, abs=0.01)
    assert "Saving so far" in (folder / "execute.html").read_text()
    assert {"remaining", "time_left", "action_urgency"} <= set(
        pl.read_parquet(folder / "execute.parquet").columns
    )
    assert tapewise_json("gate", "--policy", "execute.bundle", cwd=folder)["passed"]
    assert (
        "B's shortfall less A's"
        in output("compare", *["execute.bundle"] * 2, "--tape", "later", cwd=folder)[0]
    )


@pytest.mark.parametrize("task", [("--task", "quote"), ORDER], ids=["quote", "execute"])
def test_sweeps_and_going_on_serve_every_task(task, folder):
    flags = "--tape", "past", *task, *QUICK, "--folds", "2", "--workers", "1"
    assert "verdict" in output("walk-forward", *flags, "--seeds", "1", "--report", "w.html", cwd=folder)[0]
    assert "winner" in output("tune", *flags, "--trials", "2", "--out", f"tuned-{task[1]}", cwd=folder)[0]
    again = "--tape", "later", "--from", f"{task[1]}.bundle", "--out", "again.bundle", *QUICK
    assert tapewise_json("train", *again, cwd=folder)["task"] == task[1]
    assert tw.Bundle.load(folder / "again.bundle").stack().account().equity() == 10_000
    assert "--task differs" in refusal("train", *again, "--task", "position", cwd=folder)


@pytest.mark.usefixtures("one_thread")
def test_stable_baselines_learns_a_task_too(folder):
    flags = (
        "--tape",
        "past",
        "--out",
        "sb3.bundle",
        "--learner",
        "sb3",
        "--set",
        "n_envs=16",
        "--steps",
        "512",
    )
    output("train", *flags, *ORDER, cwd=folder)
    assert execute(folder, "sb3.bundle", "--buy", "0.05")["filled"] == 0.05


@pytest.mark.parametrize(
    "worker", ["execute.bundle", *(f"--algorithm={a}" for a in ("twap", "passive-twap", "pov"))]
)
@pytest.mark.parametrize(("side", "sign"), [("--buy", 1), ("--sell", -1)])
def test_execute_fills_the_order_and_accounts_for_its_cost(worker, side, sign, folder):
    done = execute(folder, worker, side, "0.08", "--within", "2m")
    assert (done["filled"], done["positions"], done["ending"]) == (0.08, {"BTCUSDT": sign * 0.08}, "filled")
    cost = sign * (done["average_price"] - done["arrival_mid"]) + done["fees"] / 0.08
    assert done["shortfall_bps"] == pytest.approx(1e4 * cost / done["arrival_mid"])


def test_a_limit_price_outranks_the_deadline(folder):
    order = "--algorithm", "twap", "--buy", "0.5", "--within", "5m"
    free = execute(folder, *order)
    limited = execute(folder, *order, "--limit-price", round(free["average_price"], 2), "--state", "limited")
    output("export", "limited", "tables", cwd=folder)
    assert pl.read_csv(folder / "tables/fills.csv")["price"].max() <= free["average_price"]
    assert limited["filled"] > 0
    never = execute(folder, *order, "--limit-price", "50000")
    assert (never["filled"], never["ending"], never["shortfall_bps"]) == (0, "limits", None)
    assert "may never fill" in never["said"]


def test_a_cap_on_its_share_of_volume_does_too_and_a_large_order_is_warned_of(folder):
    order = "--algorithm", "twap", "--sell", "3", "--within", "20s"
    capped, free = execute(folder, *order, "--max-volume-share", "0.05"), execute(folder, *order)
    assert 0.04 < capped["volume_share"] <= 0.05
    assert (capped["ending"], capped["warnings"]) == ("limits", [])
    assert "A real market would move away" in free["warnings"][0]


def test_children_keep_below_the_largest_order(folder):
    done = execute(folder, "execute.bundle", "--buy", "0.1", "--limit", "max_order_notional=1500")
    assert (done["filled"], done["reject_reasons"].get("max_order_notional")) == (0.1, None)


def test_an_order_that_is_always_refused_is_given_up(folder):
    (folder / "down.toml").write_text(
        'extends = "binance_um_futures"\noutages = [["2020-01-01", "2030-01-01"]]'
    )
    done = execute(
        folder, "--algorithm", "twap", "--buy", "0.1", "--within", "5s", "--venue", "down.toml", code=1
    )
    assert (done["filled"], done["ending"]) == (0, "refused")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("execute --algorithm twap --buy 0.0001 --within 1m", "lots of 0.001"),
        ("execute --algorithm twap --buy 0.001 --within 1m --venue dear.toml", "smallest order"),
        ("execute --algorithm twap --buy 0.01 --within 1d", "past the tape's end"),
        ("execute --algorithm twap --buy 100 --within 1m", "can hold"),
        ("execute --algorithm twap --buy 1 --within 1m --limit max_position=0.5", "max_position"),
        ("execute --algorithm twap --buy 1 --within 1m --limit max_notional=500", "max_notional"),
        ("execute --algorithm twap --buy 0.01", "give --within"),
        ("execute --algorithm twap --buy -1 --within 1m", "quantity"),
        ("execute --algorithm twap --buy 1 --within soon", "positive duration"),
        ("execute --algorithm twap --buy 1 --within 1m --max-volume-share 10", "max_volume_share"),
        ("execute --algorithm twap --buy 1 --sell 1", "not both"),
        ("execute --algorithm vwap --buy 1 --within 1m", "twap, passive-twap, pov"),
        ("execute --algorithm twap", "--buy QUANTITY"),
        ("execute --buy 1 --within 1m", "--algorithm twap"),
        ("execute --strategy hold --buy 1 --within 1m", "a bundle or an --algorithm"),
        ("execute execute.bundle --algorithm twap --buy 1", "not both"),
        ("execute quote.bundle --buy 1 --within 1m", "task is quote"),
        ("run --policy execute.bundle", "tapewise execute"),
        ("evaluate quote.bundle --within 1m", "--task execute"),
        ("evaluate execute.bundle --within 1d", "past the tape's end"),
        ("compare execute.bundle quote.bundle", "neither can be the better"),
        ("train --out x --task execute", "--quantity"),
        ("train --out x --quote-size 1", "--quote-size is for the task quote"),
        ("train --out x --task quote --algorithm dqn", "use ppo or sac"),
        ("train --out x --task quote --quote-size 1 --position-value 100", "--position-value"),
        ("train --out x --task execute --quantity 0.05 --within 1d", "past the tape's end"),
        ("walk-forward --strategy hold --task quote", "--task does not go with --strategy"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_sent(flags, cause, folder):
    (folder / "dear.toml").write_text('extends = "binance_um_futures"\nmin_notional = { default = 500 }')
    assert cause in refusal(*flags.split(), "--tape", "later", cwd=folder)


def test_a_paper_order_that_is_killed_ends_as_an_unbroken_one(folder):
    order = "execute.bundle", "--buy", "0.1", "--within", "3m"
    with started(folder, "execute", *order, "--tape", "later", "--state", "killed", "--speed", "5") as daemon:
        daemon.status_when(lambda s: s.get("parent_order", {}).get("filled"))
        assert (
            "its policy cannot be swapped"
            in daemon.control("swap", (folder / "quote.bundle").read_bytes())[1]["error"]
        )
        assert daemon.control("pause")[0] == daemon.control("resume")[0] == 200
    resumed = execute(folder, *order, "--state", "killed")
    assert (resumed["filled"], resumed["positions"]) == (0.1, {"BTCUSDT": 0.1})
    assert resumed["resumed_at_trade"] > 0
    assert resumed["arrival_ts_ns"] == execute(folder, *order)["arrival_ts_ns"]
    again = execute(folder, *order, "--state", "killed")
    assert (again["orders"], again["fills_digest"]) == (resumed["orders"], resumed["fills_digest"])
    other = "execute", "execute.bundle", "--buy", "0.05", "--tape", "later", "--state", "killed"
    assert "a state folder of its own" in refusal(*other, cwd=folder)
    assert "one parent order" in refusal("prune", "killed", cwd=folder)


@pytest.mark.parametrize(("venue", "algorithm"), [("binanceusdm", "twap"), ("bybit", "passive-twap")])
def test_a_live_order_survives_kills_and_never_overfills(venue, algorithm, tmp_path):
    with rehearsal(tmp_path, venue) as stage:
        flags = stage.flags("--buy", "4", "--within", "25s", strategy=("--algorithm", algorithm))

        def held():
            return stage.account()["positions"].get("SOLUSDT", 0)

        for _ in range(2):
            before = held()
            with running("execute", *flags, cwd=tmp_path, env=stage.env) as command:
                eventually(lambda: held() > before or not command.process.is_alive())  # noqa: B023
                os.kill(command.process.pid, signal.SIGKILL)  # as that fill's report is on its way
        assert 0 < held() < 4
        done = stage.command("execute", *flags)
        assert (done["filled"], held(), stage.account()["open_orders"]) == (4, 4, 0)
        assert done["fee_bps"] * done["arrival_mid"] * 4e-4 == pytest.approx(done["fees"])
        assert stage.command("execute", *flags)["orders"] == done["orders"]


def test_on_spot_an_order_buys_net_of_fees_and_cannot_sell(tmp_path):
    tw.synthesize(trades=1_500, seed=2).save(tmp_path / "tape")
    flags = "execute", "--algorithm", "twap", "--tape", "tape", "--venue", "binance_spot", "--within", "2m"
    bought = tapewise_json(*flags, "--buy", "0.05", cwd=tmp_path)
    assert (bought["ending"], bought["filled"]) == ("filled", 0.04995)
    assert "can only buy there" in refusal(*flags, "--sell", "0.05", cwd=tmp_path)
