"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from tapewise.venue.errors import RunError, missing_extra

LOCAL = "local"
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connected_to_ray(address: str) -> Iterator[Any]:
    """Yields the `ray` module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # despite its name: listen on loopback only
    with missing_extra("cluster", "--ray"):
        import ray

    try:
        if address == LOCAL:
            # Even with the dashboard and usage statistics off, Ray's API server would start, only to ask
            # the cloud providers' metadata addresses where it is. No option leaves it out.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(LOCAL, include_dashboard=False, **_QUIET)
        else:
            ray.init(address, **_QUIET)
    except (ConnectionError, ValueError) as error:
        raise RunError(f"cannot reach a Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()
