"""Flags that several commands share, written once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees a flag for each field of a parameter that is a dataclass. The command gets an instance."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }

    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]
    functools.update_wrapper(call, command, assigned=("__name__", "__doc__"))
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def ungrouped(flags: Mapping[str, Any]) -> dict[str, Any]:
    """A command's arguments, with each group's flags among the others."""
    groups = [vars(value) for value in flags.values() if dataclasses.is_dataclass(value)]
    plain = {name: value for name, value in flags.items() if not dataclasses.is_dataclass(value)}
    return functools.reduce(dict.__or__, groups, plain)
