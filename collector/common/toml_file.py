"""Reads the TOML files that people write by hand, and explains their mistakes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct, structs

from collector.common.errors import AscdumpError

_TYPES = {"str": "a string", "int": "a whole number", "array": "a list in [ ]", "object": "a table"}


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """`what` names the file's purpose in errors, as in "labels file"."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AscdumpError(f"cannot read the {what} {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise AscdumpError(f"the {what} {path} is not UTF-8 (at byte {error.start}); save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise AscdumpError(f"the {what} {path} is not valid TOML: {error}; correct that line") from error


def explain(error: Exception, root: object) -> str:
    """msgspec's complaint at converting to the type `root`, in the words of a TOML file."""
    cause, _, where = str(error).partition(" - at `$")
    where = where.removesuffix("`").removeprefix(".")
    expected = root
    for key in re.findall(r"(?:^|\.)(\w+)", where):
        expected = _keys(expected).get(key)
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", cause, re.DOTALL):
        from difflib import get_close_matches

        close = get_close_matches(unknown[1], _keys(expected), 1)
        remedy = f"did you mean '{close[0]}'?" if close else f"the keys here are {', '.join(_keys(expected))}"
        cause = f"unknown key '{unknown[1]}'; {remedy}"
    elif cause == "Expected `array`, got `object`" and _keys(expected):
        cause = f"write [[{where}]], in double brackets"
    elif missing := re.fullmatch("Object missing required field `(.*)`", cause):
        cause = f"the key '{missing[1]}' is missing; add it"
    elif wrong := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", cause):
        cause = "expected {}, not {}".format(*(_TYPES.get(name, f"a {name}") for name in wrong.groups()))
    elif invalid := re.fullmatch("Invalid enum value (.*)", cause, re.DOTALL):
        choices = (choice for part in _parts(expected) if get_origin(part) is Literal for choice in get_args(part))
        cause = f"{invalid[1]} is not known; choose from {', '.join(map(str, choices))}"
    return f"{where}: {cause}" if where else cause


def _keys(annotation: object) -> dict[str, object]:
    """Of the table that `annotation` is or holds, with their types."""
    tables = (part for part in _parts(annotation) if isinstance(part, type) and issubclass(part, Struct))
    return {field.encode_name: field.type for table in tables for field in structs.fields(table)}


def _parts(annotation: object) -> Iterator[object]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
