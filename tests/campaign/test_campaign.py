import asyncio
from collections import Counter

from campaign.run import run_seed
from campaign.trader import KILL_POINTS


async def test_journal_and_venue_agree_after_faults_and_kills(tmp_path):
    outcomes = await asyncio.gather(*(run_seed(seed, tmp_path / str(seed)) for seed in range(4)))
    assert [outcome.violations for outcome in outcomes] == [[]] * 4
    counts = sum((outcome.counts for outcome in outcomes), Counter())
    assert counts["orders"] >= 4
    assert counts["faults"] > 0
    assert counts["stops"] > 0


async def test_a_kill_at_each_point_between_intent_and_commit_loses_nothing(tmp_path):
    calm = {"script": lambda exchange: None, "points": KILL_POINTS}
    for outcome in await asyncio.gather(*(run_seed(seed, tmp_path / str(seed), **calm) for seed in (0, 1))):
        assert outcome.violations == []
        assert [outcome.counts[f"killed {point}"] for point in KILL_POINTS] == [1] * len(KILL_POINTS)


async def test_it_catches_a_planted_blind_resend(tmp_path):
    def lose_replies(exchange):
        exchange.inject("reply_503", times=10**6)

    options = {"script": lose_replies, "points": ["after fill commit"] * 2}
    sound, planted = await asyncio.gather(
        run_seed(0, tmp_path / "sound", **options),
        run_seed(0, tmp_path / "planted", **options, resends_blindly=True),
    )
    assert sound.violations == []
    assert any("was placed 2 times" in violation for violation in planted.violations)
