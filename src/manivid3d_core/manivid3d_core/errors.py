"""Errors whose message is meant for the user, and is shown without a traceback."""

import difflib
from collections.abc import Iterable


class ManividError(Exception):
    """Base of every error that the project raises on purpose."""

    exit_status = 2


class InputError(ManividError, ValueError):
    """A file, argument, setting or message cannot be used; the text says why."""


class MissingDependencyError(ManividError):
    """An optional part is not installed; the text says what supplies it."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """An error that names the nearest valid choice, or else all of them."""
    valid = sorted(choices)
    close = difflib.get_close_matches(name, valid, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(valid)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")
