import gzip
import os

import pytest
from typer.main import get_command

from tapewise.cli.tape import app
from tapewise.replay.synth import synthesize

from support.cli import refusal, tapewise, tapewise_json
from support.tape_archive import serving_archive
from support.tapes import PLAIN_CSV, T0_MS, T0_NS, lines, write

FIGURES = {
    "trades": 4,
    "first_ts_ns": T0_NS,
    "last_ts_ns": T0_NS + 61 * 10**9,
    "quantity": 1203.75,
    "taker_buys": 2,
    "min_price": 2500.0,
    "max_price": 2501.0,
    "book_updates": 0,
}


def test_every_command_and_flag_has_help():
    commands = get_command(app).commands
    assert set(commands) == {"import", "download", "info", "verify", "slice", "synth"}
    for command in commands.values():
        assert command.help
        assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_import_then_verify_then_slice(tmp_path):
    source = write(tmp_path / "a.csv", PLAIN_CSV.replace("price", "Kurs"))
    made = tapewise_json("tape", "import", source, tmp_path / "tape", "--columns=price=Kurs", "--symbol=ETH")
    assert made.items() >= FIGURES.items()
    assert made["symbols"][0]["name"] == "ETH"
    assert tapewise_json("tape", "verify", tmp_path / "tape") == made
    span = ["--start", "+250ms", "--end", "2024-06-20T16:14"]
    assert tapewise_json("tape", "slice", tmp_path / "tape", tmp_path / "part", *span)["quantity"] == 1203
    assert "runs from 2024-06-20 16:13:20" in refusal(
        "tape", "slice", tmp_path / "tape", tmp_path / "no", "--start=+1h"
    )


def test_info_takes_a_file_and_speaks_to_people(tmp_path):
    shown = tapewise("tape", "info", write(tmp_path / "ETHUSDT.csv", PLAIN_CSV)).stdout
    for fact in ("50.0% taker buys", "2024-06-20 16:13:20.000 UTC", "ETHUSDT", "times are milliseconds"):
        assert fact in shown


def test_synth_writes_the_tape_that_python_makes(tmp_path):
    flags = ["--trades=300", "--seed=4", "--signal=0.5", "--symbols=2", "--book", "--compress"]
    expected = synthesize(trades=300, seed=4, signal=0.5, symbols=2, book=True).info()
    assert tapewise_json("tape", "synth", tmp_path / "tape", *flags) == expected


def test_download_makes_a_tape(tmp_path):
    trades = lines("", lambda i, t, p, q, sold: f"{i},{p},{q},{p * q},{t},{sold}")
    funding = f"calc_time,funding_interval_hours,last_funding_rate\n{T0_MS - 800_000},8,0.0001\n"
    with serving_archive() as archive:
        archive.publish("data/futures/um/daily/trades/ETHUSDT/ETHUSDT-trades-2024-06-20.zip", trades)
        archive.publish(
            "data/futures/um/monthly/fundingRate/ETHUSDT/ETHUSDT-fundingRate-2024-06.zip", funding
        )
        flags = ["--start=2024-06-20", "--data=trades,fundingRate", "--base-url", archive.url]
        flags += ["--cache", tmp_path / "cache"]
        made = tapewise_json("tape", "download", "ethusdt", tmp_path / "tape", *flags)
    assert made.items() >= (FIGURES | {"funding_rates": 1, "prints": "raw"}).items()
    assert [symbol["name"] for symbol in made["symbols"]] == ["ETHUSDT"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (gzip.compress(PLAIN_CSV.encode())[:-12], "cut short"),
        (PLAIN_CSV + "1,2,3,buy\n", "line 6"),
        (b"PAR1" + bytes(99), "damaged Parquet"),
    ],
    ids=["missing", "empty", "cut", "bad row", "corrupt"],
)
def test_a_bad_file_gives_one_line_and_leaves_nothing(tmp_path, content, cause):
    source = tmp_path / "source" if content is None else write(tmp_path / "source", content)
    (message,) = refusal("tape", "import", source, tmp_path / "tape").splitlines()
    assert str(source) in message
    assert cause in message
    assert set(os.listdir(tmp_path)) <= {"source"}


@pytest.mark.parametrize(("command", "code"), [("info", 2), ("verify", 1)])
def test_a_damaged_tape_gives_its_file_and_offset(tmp_path, command, code):
    synthesize(trades=100, seed=0).save(tmp_path / "tape")
    segment = next(tmp_path.glob("tape/*.floxlog"))
    data = segment.read_bytes()
    for damaged, cause in (
        (data[:999], "999: the file is cut"),
        (data[:150] + b"!" + data[151:], "124: a frame"),
    ):
        segment.write_bytes(damaged)
        (message,) = refusal("tape", command, tmp_path / "tape", code=code).splitlines()
        assert message.startswith(f"error: {segment} is damaged at byte {cause}")


def test_a_forgotten_out_is_pointed_out():
    assert "tape import a.csv my-tape" in refusal("tape", "import", "a.csv")


def test_names_that_the_terminal_cannot_show_do_not_stop_the_report(tmp_path):
    source = write(tmp_path / "é.csv", PLAIN_CSV.replace("price", "price/价格"))
    done = tapewise("tape", "info", source, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "'price/??'" in done.stdout
