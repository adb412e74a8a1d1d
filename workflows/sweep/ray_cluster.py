"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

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

    with ExitStack() as started:
        try:
            ray.init(start_head(started) if address == LOCAL else address, **_QUIET)
        except (ConnectionError, ValueError) as error:
            raise RunError(f"cannot reach a Ray cluster at {address}: {error}") from None
        started.callback(ray.shutdown)
        yield ray


def start_head(started: ExitStack, **params: Any) -> str:
    """Return its address. `params` are Ray's."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Head(Node):  # type: ignore[misc]
        def start_api_server(self, **options: Any) -> None:
            """With no dashboard, it would only ask the clouds' metadata addresses where it is."""

    if not hasattr(Node, "start_api_server"):
        raise RunError("this Ray might call outside this machine: install the version that tapewise asks for")
    ensure_token_if_auth_enabled()
    options = {"shutdown_at_exit": False, "spawn_reaper": True, "ray_init_cluster": True}
    head = Head(RayParams(include_dashboard=False, **params), head=True, **options)
    started.callback(head.kill_all_processes, check_alive=False, allow_graceful=True)
    return str(head.gcs_address)
