"""The one exception that is the user's to fix. Any other is a bug of ours."""

from typing import NoReturn


class AscdumpError(Exception):
    """Its message is one line that names the cause and the remedy."""


class NoOutput(AscdumpError):
    """The input could be read, and holds nothing that was asked for. To `check` that is a verdict."""


def stop(error: AscdumpError) -> NoReturn:
    """An `on_error` that goes no further."""
    raise error
