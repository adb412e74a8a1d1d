"""What counts as a break of the public surface."""


def breaks(released, now, path=""):
    """In words. Anything may be added, but a new parameter needs a default. A list is a set of names."""
    if isinstance(released, dict) and isinstance(now, dict):
        for key, value in released.items():
            if key in now:
                yield from breaks(value, now[key], f"{path}/{key}")
            else:
                yield f"{path}/{key} is gone"
        if path.endswith("/parameters"):
            added = (key for key in now if key not in released)
            yield from (f"{path}/{key} is new, and required" for key in added if "default" not in now[key])
    elif isinstance(released, list) and isinstance(now, list):
        yield from (f"{path}/{name} is gone" for name in released if name not in now)
    elif released != now:
        yield f"{path} was {released!r}, and is now {now!r}"
