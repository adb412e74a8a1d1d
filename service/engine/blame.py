"""Tells a user's mistake from ours."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapewise.venue.errors import InputError, RunError


@contextmanager
def blaming_strategy(kind: type[Exception] = RunError) -> Iterator[None]:
    """Say in one line what users' code raised, and where."""
    try:
        yield
    except Exception as error:
        frames = [
            f"{Path(frame.f_code.co_filename).name}, line {line}, in {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0]
            not in ("tapewise", "contextlib", "importlib")
        ]
        if not frames and isinstance(error, InputError | RunError):
            raise
        place = f" ({'; called from '.join(dict.fromkeys([frames[-1], frames[0]]))})" if frames else ""
        raise kind(f"the strategy raised {type(error).__name__}: {error}{place}") from error


def blamed(error: BaseException) -> Exception:
    """For an error that was caught where no caller could hear of it."""
    try:
        with blaming_strategy():
            raise error
    except (InputError, RunError) as explained:
        return explained
    except BaseException:
        return RunError(f"the strategy raised {type(error).__name__}")
