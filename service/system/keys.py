"""Secrets, from the environment or from a file that it names. An API key comes from no flag or config."""

import os
from pathlib import Path

from tapewise.venue.errors import InputError

_VARIABLES = {
    "apiKey": "TAPEWISE_API_KEY",
    "secret": "TAPEWISE_API_SECRET",
    "password": "TAPEWISE_API_PASSWORD",
}
ADDRESS_VARIABLES = {"notify": "TAPEWISE_NOTIFY", "heartbeat": "TAPEWISE_HEARTBEAT"}  # by config key


def read_keys(needs_password: bool = False) -> dict[str, str]:
    """Under ccxt's names. No message repeats a value, since a misplaced one may be a secret."""
    keys = {name: value for name, variable in _VARIABLES.items() if (value := read_secret(variable))}
    if not {"apiKey", "secret"} <= keys.keys():
        raise InputError(
            "live trading needs keys: set TAPEWISE_API_KEY and TAPEWISE_API_SECRET, "
            "or name their files in TAPEWISE_API_KEY_FILE and TAPEWISE_API_SECRET_FILE"
        )
    if needs_password and "password" not in keys:
        raise InputError("this exchange's keys have a passphrase: set TAPEWISE_API_PASSWORD")
    if not (keys["apiKey"].isascii() and keys["apiKey"].isprintable()):
        raise InputError("the API key must be one line of plain text")
    return keys


def read_secret(variable: str) -> str:
    value, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if value and path:
        raise InputError(f"set {variable} or {variable}_FILE, not both")
    try:
        return (Path(path).read_text(encoding="utf-8-sig") if path else value or "").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise InputError(f"cannot read the file that {variable}_FILE names: {cause}") from None
