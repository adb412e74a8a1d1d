"""Where a daemon listens, and the token that lets an operator change it."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapewise.service.system.keys import read_secret
from tapewise.venue.errors import InputError

VARIABLE = "TAPEWISE_CONTROL_TOKEN"
FILE_NAME = "control.json"


class NotListening(Exception):
    """No daemon takes commands there just now."""


class NotAdvertised(NotListening, InputError):
    pass


def stated_token() -> str | None:
    token = read_secret(VARIABLE)
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{VARIABLE} must be one line of plain text")
    return token or None


def new_token() -> str:
    return secrets.token_urlsafe(32)


@contextmanager
def advertising(folder: Path, url: str, token: str | None) -> Iterator[None]:
    """For whoever can read the state folder. `token` is None if the operator has one already."""
    path, draft = folder / FILE_NAME, folder / f".{FILE_NAME}"
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump({"url": url, "token": token}, file)
    draft.replace(path)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def advertised(folder: Path) -> tuple[str, str | None]:
    try:
        found = json.loads((folder / FILE_NAME).read_bytes())
        return found["url"], found["token"]
    except FileNotFoundError:
        raise NotAdvertised(
            f"no daemon is listening from {folder}: start one with --state and --port"
        ) from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"cannot read {folder / FILE_NAME}: {getattr(error, 'strerror', 'it is damaged')}"
        ) from None
