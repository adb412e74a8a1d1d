"""Runs that are made up, for the figures that are worked out from them."""

import numpy as np

from tapewise.replay.row_file import RowFile
from tapewise.training.evaluation.steps import Rollout, add_steps, step_row
from tapewise.venue.simulator import REPORT_ROW


def rollout_of(equity, held=0.0, prices=1.0, ts_ns=None):
    """Each has a value for the start, and one for each step."""
    equity = np.asarray(equity, float)
    markets = np.column_stack([np.broadcast_to(column, equity.shape) for column in (held, prices)])
    times, steps = np.arange(len(equity)) * 10**9 if ts_ns is None else ts_ns, RowFile(step_row(1))
    add_steps(steps, times, equity, np.diff(equity, prepend=equity[0]), markets, np.nan)
    return Rollout(steps, RowFile(REPORT_ROW))
