"""Reads the TOML files that people write by hand."""

import re
import tomllib
from pathlib import Path
from typing import Any, get_args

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


def with_choices(error: Exception, **literals: object) -> str:
    """msgspec's message, with the values that the key at fault can have, given each such key's `Literal`."""
    key = re.search(r"Invalid enum value .*\.(\w+)`$", str(error))
    choices = get_args(literals.get(key[1])) if key else ()
    return f"{error}, which can be {', '.join(map(str, choices))}" if choices else str(error)
