"""Files as tables, and columns as times and numbers, with no market in sight."""

import gzip
import io
import zipfile
from datetime import date, datetime

import polars as pl
import pytest

from tapewise.replay.tables import delimited, json_rows
from tapewise.replay.tables.documents import documents
from tapewise.replay.tables.numbers import decimal_mark, to_floats
from tapewise.replay.tables.reading import read_table
from tapewise.replay.tables.table import PLACE
from tapewise.replay.tables.times import TimeReader
from tapewise.venue.errors import InputError

from support.tapes import T0_NS, write


def frame_of(path):
    return pl.concat(chunk for document in documents(path) for chunk in read_table(document).chunks())


def test_a_table_has_names_and_line_numbers(tmp_path):
    text = 'Daily bars\n\nDate, Close/Last,Note\n01/31/2024, $1.5,"a, b"\n\n02/01/2024, $2,\n'
    assert frame_of(write(tmp_path / "a.csv", text)).to_dict(as_series=False) == {
        PLACE: [4, 6],
        "Date": ["01/31/2024", "02/01/2024"],
        "Close/Last": [" $1.5", " $2"],
        "Note": ["a, b", None],
    }


def test_chunks_end_between_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 7)
    monkeypatch.setattr(json_rows, "_READ_CHARACTERS", 40)
    frame = pl.DataFrame({"a": map(str, range(30)), "b": "1.5", "c": ['two\n"lines"', "one"] * 15})
    for text in (frame.write_csv(), frame.write_json(), frame.write_ndjson()):
        assert frame_of(write(tmp_path / "a", text)).drop(PLACE).equals(frame)
    plain = frame_of(write(tmp_path / "a", "a,b\n" + "1,2\n\n" * 9))
    assert plain[PLACE].to_list() == list(range(2, 20, 2))


def spreadsheet():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("[Content_Types].xml", "")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"1,2")))), "packed more than 3 times"),
        ("[" * 100_000, "nested too deeply"),
        ("1," * 5_000, "the limit is 2,000"),
        ("a,b\n1,2\n".encode("utf-16"), "save it as UTF-8"),
        (spreadsheet(), "save its sheet as CSV"),
        ("a,b\n1,2\n3,4\n1,234,5\n", "line 4: it has more than"),
        ("a,b,c\n1,2,3\n1,2", "cut short, inside line 3"),
        ('a,b\n1,2\n"3,4\n' + "5,6\n" * 3_000_000, "never closed"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_is_no_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        frame_of(write(tmp_path / "a", content))


@pytest.mark.parametrize(
    "text",
    [
        "1718900000",
        "1718900000000.0",
        "1,718,900,000,000",
        "1718900000000000",
        "1718900000000000000",
        "1.718900000000E+12",
        "2024-06-20T16:13:20Z",
        "2024-06-20 16:13:20",
        "2024-06-20D16:13:20.000000000",
        "2024-06-20T21:43:20.000+05:30",
        "2024-06-20T11:13:20-0500",
        "2024/06/20 16:13:20 UTC",
        "20240620161320",
        "20240620T161320Z",
        "20.06.2024 16:13:20",
        "6/20/24 4:13:20 PM",
        "20-Jun-2024 16:13:20",
        "Thu, 20 Jun 2024 16:13:20 GMT",
        "June 20th, 2024 at 4:13:20 p.m.",
    ],
)
def test_spellings_of_one_time(text):
    assert TimeReader().read(pl.Series([text, None])).to_list() == [T0_NS, None]


def test_rows_may_differ_in_their_decimals_and_zones():
    for last, later_ns in (("20.123456", 123_456_000), ("20", 0), ("20.000-01:00", 3_600 * 10**9)):
        times = TimeReader().read(pl.Series(["2024-06-20T16:13:20.250", f"2024-06-20T16:13:{last}"]))
        assert times.to_list() == [T0_NS + 250_000_000, T0_NS + later_ns]


def test_fractions_of_a_second_are_exact():
    for text in ("1718900000.123456789", "2024-06-20T16:13:20.123456789Z", "20.06.2024 16:13:20,123456789"):
        assert TimeReader().read(pl.Series([text]))[0] == T0_NS + 123_456_789
    assert TimeReader().read(pl.Series([1718900000.123456]))[0] == T0_NS + 123_456_000


@pytest.mark.parametrize(
    "text", ["12", "soon", "2024-02-30 10:00:00", "2024-06-20 25:00", "9024-06-20 10:00:00"]
)
def test_what_is_no_time_is_null(text):
    assert TimeReader().read(pl.Series([text]))[0] is None


def test_settings_settle_what_a_time_leaves_open():
    with pytest.raises(InputError, match="--date-order"):
        TimeReader().read(pl.Series(["03/04/2024"]))
    with pytest.raises(InputError, match="lost their last digits"):
        TimeReader().read(pl.Series(["1.7189E+12"]))
    assert TimeReader(date_order="dmy").read(pl.Series(["03/04/2024"]))[0] == 1_712_102_400 * 10**9
    assert TimeReader().read(pl.Series([date(2024, 4, 3)]))[0] == 1_712_102_400 * 10**9
    assert TimeReader("ms").read(pl.Series([12]))[0] == 12_000_000
    assert TimeReader("days").read(pl.Series(["45463.6759259259"]))[0] == T0_NS
    for zone in ("Europe/Berlin", "+02:00", "UTC+2"):
        assert TimeReader(timezone=zone).read(pl.Series([datetime(2024, 6, 20, 18, 13, 20)]))[0] == T0_NS
    assert TimeReader(timezone="Europe/Berlin").read(pl.Series(["2024-10-27 02:30:00"]))[0] is None


@pytest.mark.parametrize(
    "text",
    ["-1234.5", "-1,234.50", "-1.234,5", "-1 234,5", "-$1,234.5", "(1234.5)", "\u22121'234.5", "-1.2345E+3"],
)
def test_spellings_of_one_number(text):
    column = pl.Series([text, "n/a", "inf", "1,2,3", None])
    assert to_floats(column, decimal_mark([column])).to_list() == [-1234.5, None, None, None, None]


def test_a_lone_comma_is_settled_by_the_other_columns():
    doubtful = pl.Series(["1,234"])
    with pytest.raises(InputError, match="--decimal"):
        decimal_mark([doubtful])
    assert [decimal_mark([doubtful, pl.Series([other])]) for other in ("0,5", "0.5")] == [",", "."]


def test_a_float32_gains_no_digits():
    assert to_floats(pl.Series([2500.1], dtype=pl.Float32))[0] == 2500.1
