"""Files that commands write."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from collector.common.errors import AscdumpError


@contextmanager
def replacing(path: Path, head: bytes, flag: str) -> Iterator[BinaryIO]:
    """The file appears whole or not at all. It replaces only one that begins with `head`, so never an input."""
    part = path.parent / f".ascdump-{secrets.token_hex(8)}.part"  # a command may write several in one folder
    try:
        if os.path.lexists(path) and not _is_earlier(path, head):
            raise AscdumpError(f"{path} exists and is not a file of this kind; choose another {flag}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with part.open("xb") as file:
            try:
                yield file
                file.flush()
                part.replace(path)
            finally:
                part.unlink(missing_ok=True)
    except OSError as error:
        raise AscdumpError(f"cannot write {path}: {error.strerror}; choose another {flag}") from None


def _is_earlier(path: Path, head: bytes) -> bool:
    if not path.is_file() or path.is_symlink():
        return False
    with path.open("rb") as file:
        return file.read(len(head)) in (b"", head)
