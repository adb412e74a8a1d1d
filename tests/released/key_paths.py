"""The keys of a JSON value at every depth, as in `holdings[].symbol`."""

# Their own keys are data: symbols, currencies, or reasons that happened to occur.
_TABLES_OF_DATA = {"positions", "reject_reasons", "other_fees", "balances", "age_seconds", "drift"}


def key_paths(*values):
    return sorted({path for value in values for path in _paths(value, "")})


def _paths(value, path):
    if isinstance(value, list):
        for each in value:
            yield from _paths(each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield (own := f"{path}.{key}" if path else key)
            if key not in _TABLES_OF_DATA:
                yield from _paths(each, own)
