from datetime import date

import pytest

from tapewise.replay.download import archive_paths, download
from tapewise.venue.errors import InputError, RunError

from support.tape_archive import serving_archive
from support.tapes import PLAIN_CSV, write

DAY = date(2024, 6, 20)
PATH = "data/futures/um/daily/trades/ETHUSDT/ETHUSDT-trades-2024-06-20.zip"


@pytest.fixture
def archive():
    with serving_archive() as server:
        server.publish(PATH, PLAIN_CSV)
        yield server


def fetches_it(archive, cache):
    (file,) = download([PATH], cache, archive.url)
    return file.read_bytes() == archive.files[f"/{PATH}"] and list(file.parent.iterdir()) == [file]


def test_names_follow_the_archive():
    assert archive_paths(["eth/usdt"], DAY, DAY, "um", ["trades"]) == [PATH]
    assert archive_paths(["BTCUSD_PERP"], date(2024, 1, 30), date(2024, 2, 1), "cm", ["fundingrate"]) == [
        f"data/futures/cm/monthly/fundingRate/BTCUSD_PERP/BTCUSD_PERP-fundingRate-2024-0{month}.zip"
        for month in (1, 2)
    ]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ((["../x"], DAY, DAY, "um", ["trades"]), "not a Binance symbol"),
        ((["A1"], DAY, date(2024, 1, 1), "um", ["trades"]), "before --start"),
        ((["A1"], DAY, date(2999, 1, 1), "um", ["trades"]), "yesterday"),
        ((["A1"], DAY, DAY, "options", ["trades"]), "--market"),
        ((["A1"], DAY, DAY, "um", ["klines"]), "--data"),
        ((["A1"], DAY, DAY, "spot", ["fundingRate"]), "only futures"),
        ((["A1"], DAY, DAY, "um", ["trades", "aggTrades"]), "choose one"),
    ],
)
def test_a_bad_request_is_refused(request_, message):
    with pytest.raises(InputError, match=message):
        archive_paths(*request_)


def test_a_cached_file_is_fetched_again_only_if_it_changed(archive, tmp_path):
    shares = []
    download([PATH], tmp_path, archive.url, lambda done, total: shares.append(done / total))
    assert shares[-1] == 1
    assert fetches_it(archive, tmp_path)
    assert archive.requests == [0]
    archive.publish(PATH, PLAIN_CSV * 2)
    assert fetches_it(archive, tmp_path)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_cut_transfer_resumes(archive, tmp_path, honours_ranges):
    archive.faults, archive.honours_ranges = ["cut"], honours_ranges
    assert fetches_it(archive, tmp_path)
    assert archive.requests == [0, len(archive.files[f"/{PATH}"]) // 2 * honours_ranges]


def test_a_later_run_resumes_after_giving_up(archive, tmp_path):
    archive.faults = ["cut", 503, 503, 503]
    with pytest.raises(RunError, match="goes on from where"):
        download([PATH], tmp_path, archive.url)
    assert fetches_it(archive, tmp_path)
    assert archive.requests[-1] > 0


@pytest.mark.parametrize("leftover", [b"of another version", b"x" * 10_000])
def test_a_wrong_partial_file_is_replaced(archive, tmp_path, leftover):
    write(tmp_path / f"{PATH}.part", leftover)
    assert fetches_it(archive, tmp_path)


def test_a_file_that_fails_its_checksum_is_not_kept(archive, tmp_path):
    archive.faults = ["corrupt"] * 2
    with pytest.raises(RunError, match="checksum"):
        download([PATH], tmp_path, archive.url)
    assert not list(tmp_path.rglob("*.zip*"))


def test_a_missing_day_shows_before_anything_is_fetched(archive, tmp_path):
    with pytest.raises(InputError, match=r"no ETHUSDT-trades-2024-06-21\.zip"):
        download([PATH, PATH.replace("06-20", "06-21")], tmp_path, archive.url)
    assert not archive.requests
