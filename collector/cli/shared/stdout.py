"""Standard output, whose failure must never look like a verdict: click and Python would both exit with 1."""

import io
import os
import select
import sys
from typing import Any

from collector.common.errors import AscdumpError

_FD = 1


class ReaderLeft(Exception):
    """Standard output is a pipe that nobody reads any more."""


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        write_all(_FD, data)
        return len(data)


def install() -> None:
    if sys.stdout is None:  # closed by the caller
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    elif sys.__stdout__ and sys.stdout is sys.__stdout__:
        output = _Output(_FD, "w", closefd=False)
        sys.stdout = io.TextIOWrapper(output, sys.stdout.encoding, "backslashreplace", write_through=True)


def write_all(fd: int, data: bytes) -> None:
    """Unbuffered, so that a pipe sees each line as soon as a terminal would."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except BrokenPipeError:
            raise ReaderLeft from None
        except OSError as error:
            raise AscdumpError(f"cannot write the output ({error.strerror}): send it somewhere with room") from None
