"""A command's answer in Python: its JSON document to look things up in, and its report to look at."""

import html
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from collector.common.text import escape
from collector.output.reports.parts import Report, with_colours

#: Legible on a notebook's light theme and on its dark one.
_COLOURS = {"red": "#e5484d", "yellow": "#b8860b", "green": "#2e9e5b", "cyan": "#1a93b0"}


class Answer(Mapping[str, Any]):
    """It has the keys of the command's `--format json`, and prints as the command's report."""

    def __init__(self, document: Mapping[str, Any], report: Report) -> None:
        self._document = document
        self._lines = [(escape(text), colour) for text, colour in with_colours(report)]

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __bool__(self) -> NoReturn:
        """Or `assert run.check()` could never fail."""
        key = next((key for key in ("equal", "passed", "first") if key in self), next(iter(self)))
        raise TypeError(f'an answer is neither true nor false; test one of its keys, as in answer["{key}"]')

    def __repr__(self) -> str:
        return "\n".join(text for text, _ in self._lines)

    def _repr_html_(self) -> str:
        lines = (
            f'<b style="color: {_COLOURS.get(colour, "inherit")}">{html.escape(text)}</b>'
            if colour
            else html.escape(text)
            for text, colour in self._lines
        )
        # The classes keep MathJax from taking a kernel's dollar signs for formulas.
        return '<pre class="tex2jax_ignore mathjax_ignore">' + "\n".join(lines) + "</pre>"
