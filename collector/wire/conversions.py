"""One conversion of C's printf, as glibc renders it, but for the vendor's rules on integer width, `%p` and `%F`."""

import math
import re
import struct
from typing import NamedTuple

#: Flags, width, precision, length and conversion. What this does not match stays as typed.
PATTERN = re.compile(rb"%([-+ #0]*)(\*|[1-9]\d*)?(?:\.(\*|\d*))?(hh|h|ll|l|z|t|j)?([diuoxXfFeEgGaAcsp%])")
FLOATS = "fFeEgGaA"


class Conversion(NamedTuple):
    flags: str
    width: int
    precision: int | None
    bits: int
    letter: str

    def text(self, value: bytes) -> bytes:
        """For `%s`. Width and precision count bytes."""
        return self._pad(value[: self.precision])

    def number(self, slot: int) -> bytes:
        """For every other conversion, from the argument's slot as a u64."""
        if self.letter == "c":
            return self._pad(bytes([slot & 0xFF]))
        if self.letter == "p":
            return self._pad(b"%#x" % slot if slot else b"0")
        return self._float(_as_float(slot)) if self.letter in FLOATS else self._integer(slot % (1 << self.bits))

    def _integer(self, value: int) -> bytes:
        prefix = ""
        if self.letter in "di":
            negative = value >> (self.bits - 1) == 1
            prefix, value = self._sign(negative), (1 << self.bits) - value if negative else value
        digits = format(value, self.letter if self.letter in "oxX" else "d")
        if self.precision is not None:
            digits = digits.zfill(self.precision) if value or self.precision else ""
        if "#" in self.flags and self.letter == "o" and not digits.startswith("0"):
            digits = "0" + digits
        elif "#" in self.flags and self.letter in "xX" and value:
            prefix = "0" + self.letter
        return self._join(prefix, digits, zeros=self.precision is None)

    def _float(self, value: float) -> bytes:
        prefix, letter = self._sign(math.copysign(1, value) < 0), self.letter.replace("F", "f")
        if not math.isfinite(value):
            digits = "nan" if math.isnan(value) else "inf"
        elif letter in "aA":
            prefix, digits = prefix + "0x", self._hexadecimal(abs(value))
        else:
            precision = 6 if self.precision is None else self.precision
            digits = format(abs(value), f"{'#' * ('#' in self.flags)}.{precision}{letter}")
        if letter.isupper():
            prefix, digits = prefix.upper(), digits.upper()
        return self._join(prefix, digits, zeros=math.isfinite(value))

    def _hexadecimal(self, value: float) -> str:
        mantissa, exponent = value.hex()[2:].split("p")
        digits = mantissa.replace(".", "").ljust(14, "0")
        if self.precision is None:
            digits = digits[0] + digits[1:].rstrip("0")
        elif self.precision >= 13:
            digits = digits.ljust(self.precision + 1, "0")
        else:
            kept, rest = divmod(int(digits, 16), unit := 16 ** (13 - self.precision))
            round_up = 2 * rest > unit or (2 * rest == unit and kept % 2 == 1)
            digits = f"{kept + round_up:0{self.precision + 1}x}"
        point = "." if digits[1:] or "#" in self.flags else ""
        return f"{digits[0]}{point}{digits[1:]}p{exponent}"

    def _sign(self, negative: bool) -> str:
        return "-" if negative else "+" if "+" in self.flags else " " if " " in self.flags else ""

    def _join(self, prefix: str, digits: str, *, zeros: bool) -> bytes:
        if zeros and "0" in self.flags and "-" not in self.flags:
            digits = digits.rjust(self.width - len(prefix), "0")
        return self._pad((prefix + digits).encode())

    def _pad(self, body: bytes) -> bytes:
        return body.ljust(self.width) if "-" in self.flags else body.rjust(self.width)


def _as_float(slot: int) -> float:
    """The device stores float and the narrower types as a float32 with four zero bytes after it."""
    value: float = struct.unpack_from("<d" if slot >> 32 else "<f", slot.to_bytes(8, "little"))[0]
    return value if slot >> 32 else math.copysign(value, -(slot >> 31))
