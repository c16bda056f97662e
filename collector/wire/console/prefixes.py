"""Parts a log by the process that wrote each line, going by the prefix that a launcher or a log collector gave it.

A kernel can print `3: ` or `[3] ` itself, and a host its own times of day. So such a form counts as a prefix only once
it has stood before one of the runtime's markers. The forms that nothing else prints always count.
"""

import re
from collections import defaultdict
from functools import lru_cache

from collector.common.patterns import lazy
from collector.wire.console.markers import CANN_LOG, MARKER, VERSION_LINE, possible_in

_COLOUR = r"(?:\x1b\[[\d;]{0,16}[mK]){0,4}"
_RANK = r"\d{1,9}"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_DAY = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )"
#: Cursors hold these names.
_FORMS = {
    "journal": rf"{_DAY}{_CLOCK} \S{{1,64}} [\w.@-]{{1,64}}\[\d+\]: ",
    # Docker, Kubernetes, GitHub, GitLab, Jenkins, ts and the logs that terminals keep
    "time": rf"\[?{_DAY}?{_CLOCK}\]? (?:std(?:out|err) F |\d\d[OE][ +])?",
    "tight_time": rf"\[{_DAY}?{_CLOCK}\]",
    "step": rf"[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t\ufeff?(?={_DAY})",  # gh run view --log
    # A script that passes its job's lines to Python's logging. CANN's own log opens with a level too.
    "level": rf"(?!{CANN_LOG.pattern})(?:\[INFO\] |INFO:[\w.]{{1,64}}:|- (?:[\w.]{{1,64}} - )?INFO - )",
    "buildkit": r"#\d+ \d+\.\d+ ",
    "srun": rf" {{0,8}}{_RANK}: ",
    "mpich": rf"\[{_RANK}\] ",
    "compose": r"[\w.-]{1,64} +\| ",
    "pdsh": r"(?:[a-z][a-z\d-]{0,62}-\d{1,9}|\d{1,3}(?:\.\d{1,3}){3}): ",
    "pod": r"\[pod/[\w./-]{1,200}\] ",
    "role": rf"\[[A-Za-z_]{{0,32}}{_RANK}\]:",
}
_ALWAYS = {
    "torchrun": rf"\[default{_RANK}\]:|\[rank{_RANK}\]: ?",
    "openmpi": rf"\[\d+,{_RANK}\]<std(?:out|err)>:|\[[\w.-]{{1,128}}@\d+,{_RANK}\]<std(?:out|err)>: ",
    "worker": rf"\((?:[\w.]{{1,64}} )?(?:rank={_RANK} )?pid=\d+(?:, ip=[\d.]+)?\){_COLOUR} ",  # vLLM and Ray
}
_ALWAYS_HOLDS = ("[default", "[rank", "]<std", " pid=", "(pid=")
_NAMELESS = ("time", "tight_time", "step", "level", "buildkit")
_ANY = lazy(
    _COLOUR + f"(?:{'|'.join(f'(?P<{name}>{form})' for name, form in (_ALWAYS | _FORMS).items())}){_COLOUR}", re.ASCII
)
_MOST_PREFIXES = 6


def learn(text: str, marked: list[tuple[int, int]], known: list[str]) -> list[str]:
    """The forms that open the lines, in order: `known`, unless a marked line shows more."""
    for start, end in marked:
        if (prefixes := _prefixes(text, start)) and len(forms := _doubtful(prefixes)) > len(known):
            line = text[prefixes[-1].end() : end]
            # What a printf left on its line before a marker does not open the next line too.
            goes_on = end == len(text) or _doubtful(_prefixes(text, end))[:1] == forms[:1]
            if goes_on and (MARKER.match(line) or VERSION_LINE.match(line)):
                known = forms
    return known


def by_process(text: str, forms: list[str]) -> dict[str, str] | None:
    """Each process's lines without their prefixes, by a name that may be empty. None if no line has any."""
    if not forms and not any(literal in text for literal in possible_in(text, _ALWAYS_HOLDS)):
        return None
    lines = defaultdict(list)
    for prefix, line in _line_pattern(tuple(forms)).findall(text):
        lines[_name(prefix)].append(line)
    return {name: joined for name, its_lines in lines.items() if (joined := "".join(its_lines))}


def _prefixes(text: str, at: int) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while len(found) < _MOST_PREFIXES and (prefix := _ANY.match(text, at)):
        found.append(prefix)
        at = prefix.end()
    return found


def _doubtful(prefixes: list[re.Match[str]]) -> list[str]:
    return [prefix.lastgroup for prefix in prefixes if prefix.lastgroup in _FORMS]


@lru_cache(maxsize=64)
def _line_pattern(forms: tuple[str, ...]) -> re.Pattern[str]:
    """Its groups are the prefixes from the first that names a process on, and the rest of the line."""
    always = f"(?:{_COLOUR}(?:{'|'.join(_ALWAYS.values())}))*"
    parts = [f"(?:{_COLOUR}{_FORMS[form]}{_COLOUR})?" for form in forms]
    named = next((index for index, form in enumerate(forms) if form not in _NAMELESS), len(forms))
    naming = always + "".join(part + always for part in parts[named:])
    return re.compile(f"^{''.join(parts[:named])}({naming})(.*\n?)", re.MULTILINE | re.ASCII)


@lru_cache(maxsize=8192)
def _name(prefix: str) -> str:
    """Such as `rank-3`, or `trainer-1/rank-3` where one prefix stands behind another."""
    names = (_name_of(it.lastgroup, it[it.lastgroup]) for it in _prefixes(prefix, 0) if it.lastgroup)
    return "/".join(dict.fromkeys(filter(None, names)))


def _name_of(form: str, prefix: str) -> str:
    if form in _NAMELESS:
        return ""
    if form in ("compose", "pdsh", "pod", "journal"):
        words = prefix.split()
        return re.sub(r"[^\w-]+", "-", words[-1] if form == "journal" else words[0].removeprefix("[pod/")).strip("-")
    if form != "worker":
        return f"rank-{int(re.findall(r'[0-9]+', prefix)[-1])}"
    if rank := re.search(r"(?: rank=|^\(Worker_TP)([0-9]{1,9})(?:_EP[0-9]+)? ", prefix):
        return f"rank-{int(rank[1])}"
    return re.sub(r"[^\w]+", "-", prefix[: prefix.index(")")].replace("pid=", "").partition(",")[0]).strip("-")
