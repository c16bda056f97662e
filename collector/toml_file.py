"""Reads the TOML files that people write by hand."""

import tomllib
from pathlib import Path
from typing import Any

from collector.errors import AscdumpError


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """`what` names the file's purpose in errors, as in "labels file"."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AscdumpError(f"cannot read the {what} {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise AscdumpError(f"the {what} {path} is not UTF-8 (at byte {error.start}); save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise AscdumpError(f"the {what} {path} is not valid TOML: {error}; correct that line") from error
