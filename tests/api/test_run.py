import gc
import hashlib
import json
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import pytest

import tapewise as tw

from support.cli import COMMAND, refusal, tapewise, tapewise_json, without
from support.markets import paper

STRATEGIES = """
import tapewise as tw

class Buyer(tw.Strategy):
    def __init__(self, symbols, size=0.01):
        super().__init__(symbols)
        self.size = size

    def on_trade(self, ctx, trade):
        if ctx.is_flat() and not self.open_orders():
            print("buying")
            self.emit_market_buy(trade.symbol, self.size)

class Broken(tw.Strategy):
    def on_trade(self, ctx, trade):
        return 1 / 0

class Threshold(tw.Strategy):
    def on_trade(self, ctx, trade):
        import gc

        with open("threshold", "w") as file:
            file.write(str(gc.get_threshold()))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    tw.synthesize(trades=5000, seed=1).save(folder / "tape")
    (folder / "mine.py").write_text(STRATEGIES)
    return folder


@contextmanager
def daemon(folder, *flags, strategy="mine:Buyer"):
    """A paced run, and its first log line."""
    command = [
        *COMMAND,
        "run",
        "--tape",
        "tape",
        "--strategy",
        strategy,
        "--speed",
        "5",
        "--log-format",
        "json",
        "--json",
    ]
    with subprocess.Popen(
        [*command, *flags], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, next(json.loads(line) for line in process.stderr if line.startswith("{"))
        finally:
            process.kill()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
        return response.read().decode()


def eventually(check):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := check():
                return result
        time.sleep(0.1)
    raise AssertionError("it never happened")


def test_a_run_equals_the_same_run_from_python(folder):
    summary = tapewise_json("run", "--tape", folder / "tape", "--strategy", "market-maker")
    runner, broker = paper(tw.MarketMaker([1]), tick_size=0.1, lot_size=0.001, min_notional=50)
    runner.replay(folder / "tape")
    fills, digest = broker.fills_list(), hashlib.sha256().digest()
    for fill in fills:
        amounts = round(fill["price"] * 1e8), round(fill["quantity"] * 1e8)
        side = 1 if fill["side"] == "buy" else -1
        digest = hashlib.sha256(digest + struct.pack("<5q", fill["timestamp_ns"], 1, side, *amounts)).digest()
    assert (summary["trades"], summary["fills"], summary["fills_digest"]) == (5000, len(fills), digest.hex())
    assert summary["fees"] == pytest.approx(sum(fill["fee"] for fill in fills))
    assert summary["positions"] == {"BTCUSDT": broker.stack.account().position(1)}
    assert fills


def test_a_config_file_runs_a_users_strategy_and_its_prints_stay_out_of_the_json(folder):
    (folder / "run.toml").write_text(
        'tape = "tape"\nstrategy = "mine:Buyer"\n[params]\nsize = 0.02\n[venue]\ntaker_fee_bps = 0'
    )
    summary = tapewise_json("run", "run.toml", cwd=folder)
    assert (summary["positions"], summary["fees"]) == ({"BTCUSDT": 0.02}, 0)


def test_a_daemon_collects_garbage_as_often_as_any_python_once_it_has_started(folder):
    with daemon(folder, strategy="mine:Threshold"):
        assert eventually(lambda: (folder / "threshold").read_text() == str(gc.get_threshold()))


def test_a_threshold_that_a_strategy_sets_for_the_collector_stays():
    script = """
import gc, threading
from tapewise.cli import _collect_less_at_the_start

_collect_less_at_the_start()
[restoring] = set(threading.enumerate()) - {threading.main_thread()}
gc.set_threshold(123_456)
restoring.join()
print(gc.get_threshold()[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "123456\n"


def test_the_demo_trades_passes_the_gate_and_writes_its_report_without_torch(tmp_path):
    command = [*without("torch", "stable_baselines3"), "demo", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary["fills"] == summary["gate"]["fills"] > 0
    assert summary["evaluation"]["warnings"] == []
    assert "<h2>Equity</h2>" in (tmp_path / summary["report"]).read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "no tape"),
        (["--tape", "tape"], "no strategy"),
        (["--tape", "nowhere", "--strategy", "hold"], "nowhere"),
        (["--tape", "tape", "--strategy", "moon"], "choose hold, momentum, market-maker"),
        (["--tape", "tape", "--strategy", "absent:Thing"], "cannot find the strategy's module 'absent'"),
        (["--tape", "tape", "--strategy", "mine:Absent"], "no class or function 'Absent'"),
        (["--tape", "tape", "--strategy", "hold", "--speed", "-1"], "speed"),
        (["absent.toml"], "cannot read absent.toml"),
    ],
)
def test_bad_input_gets_one_message(folder, flags, cause):
    assert cause in refusal("run", *flags, cwd=folder)


@pytest.mark.parametrize(
    ("params", "cause"), [("size = 1", "its params are: notional"), ("notional = -1", "greater than 0")]
)
def test_bad_params_are_named(folder, params, cause):
    (folder / "bad.toml").write_text(f'tape = "tape"\nstrategy = "momentum"\n[params]\n{params}')
    assert cause in refusal("run", "bad.toml", cwd=folder)


def test_a_cut_tape_gives_no_summary(folder, tmp_path):
    segment = max(
        shutil.copytree(folder / "tape", tmp_path / "cut").iterdir(), key=lambda path: path.stat().st_size
    )
    segment.write_bytes(segment.read_bytes()[:200_001])
    done = tapewise("run", "--tape", tmp_path / "cut", "--strategy", "hold")
    assert (done.returncode, done.stdout) == (2, "")
    assert segment.name in done.stderr


def test_a_strategy_that_raises_is_named_with_its_line(folder):
    flags = "run", "--tape", "tape", "--strategy", "mine:Broken"
    assert "ZeroDivisionError: division by zero (mine.py, line 16, in Broken.on_trade)" in refusal(
        *flags, code=1, cwd=folder
    )
    assert "return 1 / 0" in tapewise(*flags, "--log-level", "debug", cwd=folder).stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_a_summary(folder, stop):
    with daemon(folder, "--port", "0") as (process, started):
        eventually(lambda: "tapewise_fills_total 1.0" in fetch(started["metrics"]))
        process.send_signal(stop)
        summary = json.loads(process.stdout.read())
        assert process.wait() == 0
    assert (summary["stopped_by"], summary["positions"]) == (stop.name, {"BTCUSDT": 0.01})
    assert 0 < summary["trades"] < 5000


def test_a_port_in_use_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--tape", "tape", "--strategy", "hold", "--port", taken.getsockname()[1]
        assert "Choose another --port" in refusal("run", *flags, code=1, cwd=folder)


@pytest.mark.skipif(
    not all(map(shutil.which, ["prometheus", "promtool"])), reason="needs prometheus and promtool on PATH"
)
def test_prometheus_scrapes_it(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with daemon(folder, "--port", "0") as (_, started):
        lint = subprocess.run(
            ["promtool", "check", "metrics"], input=fetch(started["metrics"]), text=True, capture_output=True
        )
        assert lint.returncode == 0, lint.stderr
        job = {
            "job_name": "paper",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [started["metrics"].split("/")[2]]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = (
            f"--config.file={tmp_path}/prometheus.yml",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address={address}",
        )
        with subprocess.Popen(["prometheus", *flags], stderr=subprocess.DEVNULL) as prometheus:
            try:
                query = f"http://{address}/api/v1/query?query=tapewise_position%3E0"
                [series] = eventually(lambda: json.loads(fetch(query))["data"]["result"])
            finally:
                prometheus.kill()
    assert (series["metric"]["symbol"], series["value"][1]) == ("BTCUSDT", "0.01")


def test_momentum_trades_on_a_real_file(sample_data):
    path = sample_data / "market/trades/generic/BTCUSDT.trades.csv.gz"
    summary = tapewise_json("run", "--tape", path, "--strategy", "momentum")
    assert (summary["trades"], summary["rejects"]) == (99_294, 0)
    assert summary["fills"] > 0
