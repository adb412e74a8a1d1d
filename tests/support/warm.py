"""Imported once by the process that others are forked from, so that each starts in milliseconds."""

import gc
import tempfile
from pathlib import Path

import ccxt.pro  # noqa: F401
import pytest  # noqa: F401  (each fork imports the main module again)
import rich.progress  # noqa: F401

import tapewise as tw
import tapewise.cli
import tapewise.service.assembly.exchange
import tapewise.service.daemon
import tapewise.service.doctor.examination
import tapewise.service.monitoring.server
from tapewise.service.engine.compiling import load_engine

import campaign.trader  # noqa: F401

load_engine()
with tempfile.TemporaryDirectory() as folder:  # this loads the compiled reader
    list(tw.synthesize(trades=10, seed=0).save(Path(folder, "tape")).batches())
gc.freeze()  # or each fork would copy every page that a collection touches
