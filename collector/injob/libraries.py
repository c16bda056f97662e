"""Where the build puts the compiled parts. They are missing if the package was installed without a compiler."""

import ctypes
from functools import cache
from pathlib import Path

TAP = Path(__file__).with_name("native") / "libascdump_tap.so"
HOOK = TAP.with_name("libascdump_hook.so")


def why_no_tap() -> str | None:
    """The cause and the remedy, if the tap cannot be preloaded."""
    if not TAP.exists():
        remedy = "install one, such as gcc, and then ascdump again with 'pip install --force-reinstall --no-cache-dir'"
        return f"the tap is not built, since ascdump was installed without a working C compiler; {remedy}"
    if {" ", ":"} & set(str(TAP)):
        return f"LD_PRELOAD cannot name {TAP}; install ascdump in a folder with no space or colon in its path"
    if cause := why_unloadable(TAP):  # preloaded, it would keep the job from starting
        return f"the tap does not load on this host ({cause}); install ascdump from its source, on this host"
    return None


@cache
def why_unloadable(library: Path) -> str | None:
    """A wheel may have been built for a newer glibc, and a folder may be mounted noexec."""
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        return str(error)
    return None
