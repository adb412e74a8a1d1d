import pytest

from support.exchange import VENUES
from support.live import stage_of


@pytest.fixture(params=VENUES)
async def stage(request, tmp_path):
    async with stage_of(request.param, tmp_path / "state") as stage:
        yield stage


@pytest.fixture
async def binance(tmp_path):
    async with stage_of("binanceusdm", tmp_path / "state") as stage:
        yield stage


@pytest.fixture
async def rig(stage):
    async with stage.rig(limits={"max_position": 0.05}) as rig:
        yield rig
