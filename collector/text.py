"""Keeps other people's text from acting on a terminal."""

import re

# C0 and C1 controls but tab, line separators, the marks that reorder text, and the surrogates of a non-UTF-8 path.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str) -> str:
    """`text` on one line, with each character that a terminal would act on spelled out, as in `\\x1b`."""
    return text if text.isprintable() else _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
