"""Loads what `--builder` names. That code may print, and stdout is for the result."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapewise.strategies.bundles.builders import BuilderFactory


def builder_named(name: str | None) -> "BuilderFactory | None":
    if name is None:
        return None
    from tapewise.service.engine.loading import load_builder

    with redirect_stdout(sys.stderr):
        return load_builder(name)
