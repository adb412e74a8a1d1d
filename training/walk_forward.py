"""Train on the past, test on what came next, and move on."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tapewise.replay.tape import Tape, TapeLike
from tapewise.strategies.models import Model
from tapewise.training.carrying import bare_env
from tapewise.training.envs.rebuilding import history_option, tape_options
from tapewise.training.envs.single import FloxTradingEnv
from tapewise.training.evaluation.rollout import roll_out
from tapewise.training.evaluation.scores import aggregate
from tapewise.training.policies import for_bare_env
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import DAY_NS, whole_number

MAX_FOLDS = 10_000


class Fold(NamedTuple):
    """Each window includes its start and leaves out its end. Training ends where the test starts."""

    train_start_ns: int
    test_start_ns: int
    test_end_ns: int


def default_windows(
    tape: Tape, train_days: float | None, test_days: float | None, n_folds: int
) -> tuple[float, float]:
    """Fill in a window that is None, so that the folds use the whole tape."""
    times = tape.trades["ts_ns"]
    # A hair less, so that rounding cannot push the last fold off the end.
    days = (int(times.max() - times.min()) if len(times) else 0) / DAY_NS * (1 - 1e-9)
    n_folds = whole_number(n_folds, "the number of folds", 1, MAX_FOLDS)
    if train_days is None:
        train_days = days / 2 if test_days is None else max(days - n_folds * test_days, days / 10)
    if test_days is None and train_days >= days:
        raise InputError(
            f"the tape has {days:.6g} days, so no fold fits after {train_days:.6g} days of training"
        )
    return train_days, (days - train_days) / n_folds if test_days is None else test_days


def plan_folds(tape: Tape, train_days: float, test_days: float, n_folds: int, mode: str) -> list[Fold]:
    n_folds = whole_number(n_folds, "the number of folds", 1, MAX_FOLDS)
    if mode not in ("anchored", "sliding"):
        raise InputError(f"mode must be 'anchored' or 'sliding', not {mode!r}")
    if not (1 / DAY_NS <= train_days < math.inf and 1 / DAY_NS <= test_days < math.inf):
        raise InputError(f"the windows must be a number of days above 0, not {train_days} and {test_days}")
    times = np.sort(tape.trades["ts_ns"])
    if not len(times):
        raise InputError("the tape has no trades")
    first_ns, span_ns = int(times[0]), int(times[-1] - times[0])
    train_ns, test_ns = round(train_days * DAY_NS), round(test_days * DAY_NS)
    fitting = max((span_ns + 1 - train_ns) // test_ns, 0)
    if fitting < n_folds:
        raise InputError(
            f"{n_folds} folds need {train_days + n_folds * test_days:.6g} days, but the tape has "
            f"{span_ns / DAY_NS:.6g}: only {fitting} fit"
        )
    folds = []
    for index in range(n_folds):
        test_start_ns = first_ns + train_ns + index * test_ns
        fold = Fold(
            first_ns + (index * test_ns if mode == "sliding" else 0), test_start_ns, test_start_ns + test_ns
        )
        for window, count in zip(("training", "test"), np.diff(np.searchsorted(times, fold)), strict=True):
            if count < 2:
                raise InputError(
                    f"the {window} window of fold {index} has {count} trades: make the windows longer"
                )
        folds.append(fold)
    return folds


class WalkForwardRL:
    """Iterate over it for `(train_env, test_env)` pairs, each on a fresh stack.

    `symbol_id` may be a list, for envs of several symbols with flat actions.
    """

    def __init__(
        self,
        *,
        venue_stack_factory: Callable[[], VenueStack],
        tape: TapeLike,
        train_window_days: float,
        test_window_days: float,
        n_folds: int,
        mode: Literal["anchored", "sliding"] = "anchored",
        env_kwargs: Mapping[str, Any] | None = None,
        symbol_id: int | Sequence[int] = 1,
    ) -> None:
        self.venue_stack_factory, self.env_kwargs = venue_stack_factory, dict(env_kwargs or {})
        self.train_window_days, self.test_window_days = train_window_days, test_window_days
        self.n_folds, self.mode = n_folds, mode
        self.symbol_id = self.env_kwargs.pop("symbol_id", symbol_id)
        self.results: list[dict[str, Any]] = []
        traded = self._tape = Tape.open(tape)  # the envs get it whole, as formulas may watch other symbols
        if isinstance(self.symbol_id, int) and len(traded.symbols) > 1:
            traded = traded.select(self.symbol_id)
        self._folds = plan_folds(traded, train_window_days, test_window_days, n_folds, mode)
        self._fold_of: WeakKeyDictionary[FloxTradingEnv, int] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self._folds)

    def __iter__(self) -> Iterator[tuple[FloxTradingEnv, FloxTradingEnv]]:
        for index, fold in enumerate(self._folds):
            train_env = self._env(fold.train_start_ns, fold.test_start_ns)
            history = history_option(self.env_kwargs, self._tape.slice(*fold[:2]))
            test_env = self._env(fold.test_start_ns, fold.test_end_ns, episode_steps=None, **history)
            self._fold_of[test_env] = index
            yield train_env, test_env

    def evaluate(self, model: Model, test_env: FloxTradingEnv) -> dict[str, Any]:
        """Run the model, in its wrappers, over the whole test window. The result is kept in `results`."""
        bare = bare_env(test_env)
        rollout = roll_out(bare, for_bare_env(model, test_env))
        self.results.append(rollout.scores(self._fold_of.get(bare, len(self.results))))
        return self.results[-1]

    def aggregate(self) -> dict[str, float]:
        if not self.results:
            raise RunError(
                "there is nothing to aggregate: call evaluate(model, test_env) for each fold first"
            )
        return aggregate(self.results)

    def _env(self, start_ns: int, end_ns: int, **changes: Any) -> FloxTradingEnv:
        symbol_ids, is_keyed = np.ravel(self.symbol_id).tolist(), isinstance(self.symbol_id, Sequence)
        source = tape_options(self._tape.slice(start_ns, end_ns), symbol_ids, is_keyed)
        return FloxTradingEnv.from_venue_stack(
            self.venue_stack_factory(), **source | self.env_kwargs | changes
        )
