"""A tile's origin as the user gives it: a formula of whole numbers, or the numbers in one of the kernel's printfs."""

import ast
import operator
import re
from collections.abc import Callable, Mapping

from collector.common.errors import AscdumpError

_MOST_CHARACTERS, _LARGEST = 400, 1 << 62
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda value, by: value << min(by, 64),
    ast.RShift: operator.rshift,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max}
_FIELD = re.compile(r"\{(\w*)\}|%[-+ #0-9]*(?:hh|h|ll|l|z)?([diuxX])|(\s+)|(%[-+ #0-9.]*l?[fegsp])")
_Value = Callable[[Mapping[str, int]], int]


class Formula:
    """Such as `block % 4 * 64, i * 32`. It is parsed into arithmetic, and never run as code."""

    def __init__(self, text: str, names: list[str]) -> None:
        self.text, self._names = " ".join(text.split()), names
        if len(self.text) > _MOST_CHARACTERS:
            raise AscdumpError(f"the origin has more than {_MOST_CHARACTERS} characters; print it from the kernel")
        try:
            tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise self._error("is no formula") from None
        self._axes = [self._compile(part) for part in (tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])]

    def __call__(self, values: Mapping[str, int]) -> list[int]:
        try:
            return [max(-_LARGEST, min(axis(values), _LARGEST)) for axis in self._axes]
        except (ZeroDivisionError, ValueError):
            where = ", ".join(f"{name} = {value}" for name, value in values.items())
            raise self._error(f"divides by zero or shifts backwards for {where}") from None

    def _compile(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=int(number)):
                return lambda _: number
            case ast.Name(id=name) if name in self._names:
                return operator.itemgetter(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._combine(operator.sub, ast.Constant(0), operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._combine(_OPERATORS[type(op)], left, right)
            case ast.Call(func=ast.Name(id=name), args=[left, right], keywords=[]) if name in _FUNCTIONS:
                return self._combine(_FUNCTIONS[name], left, right)
        raise self._error(f"cannot use {ast.get_source_segment(self.text, node)!r}")

    def _combine(self, function: Callable[[int, int], int], *operands: ast.expr) -> _Value:
        left, right = map(self._compile, operands)
        return lambda values: function(left(values), right(values))

    def _error(self, problem: str) -> AscdumpError:
        return AscdumpError(
            f"the origin {self.text!r} {problem}; write whole numbers, + - * / %, min, max and "
            f"{', '.join(self._names)}, with a comma between axes"
        )


class PrintedNumbers:
    """Such as `tile m={m} n={n}`, or the kernel's own format, `tile m=%d n=%d`, whose numbers are p0, p1 and so on."""

    def __init__(self, text: str) -> None:
        self.text = text = text.strip().removesuffix("\\n").strip()
        self.names: list[str] = []
        self._bases: list[int] = []
        pattern, end = "", 0
        for field in _FIELD.finditer(text):
            name, conversion, space, other = field.groups()
            pattern, end = pattern + re.escape(text[end : field.start()]), field.end()
            if space or other:
                pattern += r"\s+" if space else r"\S{1,64}"
                continue
            self.names.append(name or f"p{len(self.names)}")
            self._bases.append(16 if conversion in ("x", "X") else 10)
            digits = r"(?:0x)?[0-9a-fA-F]{1,16}" if self._bases[-1] == 16 else r"0x[0-9a-fA-F]{1,16}|-?\d{1,20}"
            pattern += rf" {{0,20}}(?<![1-9])({digits})(?!\d)"
        if not self.names or len(text) > _MOST_CHARACTERS:
            raise AscdumpError(f"{text[:80]!r} is no short text with numbers in it; write it as in 'm={{m}} n={{n}}'")
        self._pattern = re.compile(r"\b" * text[0].isalnum() + pattern + re.escape(text[end:]), re.ASCII)

    def read(self, printed: str) -> list[int] | None:
        match = self._pattern.search(printed)
        if not match:
            return None
        return [int(text, 16 if "x" in text else base) for text, base in zip(match.groups(), self._bases, strict=True)]
