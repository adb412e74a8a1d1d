"""Loads what `--builder` names. That code may print, and stdout is for the result."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tapewise.strategies.bundles.builders import BuilderFactory
    from tapewise.strategies.bundles.bundle import Bundle


def builder_named(name: str | None) -> "BuilderFactory | None":
    if name is None:
        return None
    from tapewise.service.engine.loading import load_builder

    with redirect_stdout(sys.stderr):
        return load_builder(name)


def bundle_at(path: Path, builder: str | None) -> "Bundle":
    from tapewise.service.engine.loading import load_bundle

    with redirect_stdout(sys.stderr):
        return load_bundle(path, builder_named(builder))
