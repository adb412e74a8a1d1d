"""Tells one model from another."""

import hashlib

from tapewise.strategies.bundles.bundle import Bundle


def weights_digest(bundle: Bundle) -> str:
    """The manifest is left out, since a later release may spell the same one differently."""
    whole = hashlib.sha256()
    for name, array in sorted(bundle._arrays.items()):
        whole.update(name.encode() + array.tobytes())
    return whole.hexdigest()
