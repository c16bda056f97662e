"""Keeps other people's text from acting on a terminal."""

import re

#: DEL and the C1 controls, line separators, and the marks that reorder text; as the inside of a character class.
UNSAFE_BEYOND_ASCII = "\x7f-\x9f\u2028-\u202e\u2066-\u2069"
# With them, the C0 controls but tab, and the surrogates of a path that is not UTF-8.
_UNSAFE = re.compile(f"[\x00-\x08\x0a-\x1f{UNSAFE_BEYOND_ASCII}\ud800-\udfff]")


def escape(text: str) -> str:
    """`text` on one line, with each character that a terminal would act on spelled out, as in `\\x1b`."""
    return text if text.isprintable() else _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_lines(text: str) -> str:
    """As `escape`, but its newlines stay."""
    return "\n".join(map(escape, text.split("\n")))
