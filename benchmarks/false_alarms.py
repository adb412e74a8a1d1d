"""How often a challenger that is no better passes, and how soon a better one does.

python benchmarks/false_alarms.py

Each pair is looked at every hour for 30 days, and counts as soon as one look finds enough evidence.
"""

from collections.abc import Callable

import numpy as np

from tapewise.service.challenges.evidence import Evidence

PAIRS, MINUTES, LOOK_EVERY = 1_000, 30 * 1_440, 60
SIZE = 1e-4  # of a minute's difference, as a share of equity
rng = np.random.default_rng(0)


def clustered() -> np.ndarray:
    """Heavy tails, and a volatility that drifts by the hour."""
    level = np.convolve(rng.standard_normal(MINUTES), 0.995 ** np.arange(1_000))[:MINUTES] / 15
    return rng.standard_t(3, MINUTES) * np.exp(level)


def holding_at_random() -> np.ndarray:
    """Two policies that each take a side, and keep it for half an hour."""
    sides = np.repeat(rng.choice([-1, 1], (2, MINUTES // 30)), 30, axis=1)
    return (sides[0] - sides[1]) * clustered()


def rare_losses(one_in: int) -> Callable[[], np.ndarray]:
    """A small steady gain, which a rare loss takes back in full."""
    return lambda: rng.standard_normal(MINUTES) + 0.05 * (1 - one_in * (rng.random(MINUTES) < 1 / one_in))


def first_pass_days(differences: np.ndarray) -> float:
    totals, squares = (
        np.cumsum(each)[LOOK_EVERY - 1 :: LOOK_EVERY] for each in (differences, differences**2)
    )
    looks = (Evidence(0, *each).is_enough for each in zip(totals.tolist(), squares.tolist(), strict=True))
    return next((count * LOOK_EVERY / 1_440 for count, passes in enumerate(looks, 1) if passes), np.inf)


def main() -> None:
    cases: dict[str, Callable[[], np.ndarray]] = {
        "no better: normal": lambda: rng.standard_normal(MINUTES),
        "no better: heavy tails, clustered": clustered,
        "no better: random positions": holding_at_random,
        "no better: gives all back each hour": rare_losses(60),
        "no better: gives all back each week": rare_losses(7 * 1_440),
    }
    for sharpe in (0.5, 1, 2):
        cases[f"better, by a daily Sharpe ratio of {sharpe}"] = lambda s=sharpe: rng.normal(
            s / 1_440**0.5, 1, MINUTES
        )
    for name, make in cases.items():
        runs = [SIZE * make() for _ in range(PAIRS)]
        days = np.array(list(map(first_pass_days, runs)))
        scores = (np.cumsum(run)[59::60] / np.sqrt(np.cumsum(run**2)[59::60] + 1e-30) for run in runs)
        by_t_test = np.mean([(each > 1.645).any() for each in scores])
        half = f", half within {np.median(days):.1f} days" * bool(np.isfinite(np.median(days)))
        print(
            f"{name:42}{np.isfinite(days).mean():7.1%} pass{half}; by a 5% t-test {by_t_test:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
