"""Errors, classed by the response that they need."""


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names the cause, and the remedy if there is one."""


class RunError(RuntimeError):
    """Good input, but the job could not be finished."""
