"""Compiles the package's C with the host's compiler, $CC or else `cc`.

Hatch runs this for every wheel and editable install. What does not compile is left out, since the package works
without it. In a checkout:

    python hatch_build.py            rebuilds, in place, what has changed
    python hatch_build.py --strict   only checks that everything compiles without a warning
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
_FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-shared", "-fPIC", "-fvisibility=hidden")
#: For an extension module, whose `output` ends in .abi3.so.
STABLE_ABI = ("-DPy_LIMITED_API=0x030A0000", "-isystem", sysconfig.get_path("include"))


class Target(NamedTuple):
    output: str
    #: Glob patterns. Every header counts as an input too.
    sources: Sequence[str]
    flags: Sequence[str] = ()

    def files(self) -> list[Path]:
        return sorted(path for pattern in self.sources for path in ROOT.glob(pattern))

    def is_current(self) -> bool:
        output, sources = ROOT / self.output, self.files()
        inputs = [Path(__file__), *sources, *ROOT.glob("collector/**/*.h")]
        return output.exists() and all(path.stat().st_mtime <= output.stat().st_mtime for path in inputs)


_NATIVE = "collector/injob/native"
TARGETS = [
    Target(f"{_NATIVE}/libascdump_tap.so", [f"{_NATIVE}/tap_*.c"], ["-pthread", "-ldl"]),
    Target(f"{_NATIVE}/libascdump_hook.so", [f"{_NATIVE}/hook.c"], ["-pthread"]),
    Target("collector/model/_passages.abi3.so", ["collector/model/native/*.c"], [*STABLE_ABI, "-O3"]),
    Target("collector/wire/_loop.abi3.so", ["collector/wire/native/*.c"], [*STABLE_ABI, "-O3"]),
]


def compile_into(root: Path, targets: Sequence[Target], *flags: str) -> list[Target]:
    """Returns those that compiled. The others leave no older build behind."""
    built = []
    for target in targets:
        output = root / target.output
        output.parent.mkdir(parents=True, exist_ok=True)
        draft = output.with_name(f".{os.getpid()}.{output.name}")  # a running process may have the old one mapped
        own = shlex.split(os.environ.get("CFLAGS", ""))
        try:
            subprocess.run(
                [*_compiler(), *_FLAGS, "-o", draft, *target.files(), *target.flags, *own, *flags], check=True
            )
            draft.replace(output)
            built.append(target)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "strerror", "it failed")
            print(f"warning: {target.output} is not built ({_compiler()[0]}: {cause})", file=sys.stderr)
            output.unlink(missing_ok=True)
    return built


def build_in_place() -> bool:
    """Whether everything is now built."""
    stale = [target for target in TARGETS if not target.is_current()]
    return compile_into(ROOT, stale) == stale


def check_strictly() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return compile_into(Path(folder), TARGETS, "-Werror") == TARGETS


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


class CompileHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        root = Path(self._folder.name)
        if version == "editable":
            build_in_place()
        elif built := compile_into(root, TARGETS):
            # The compiler names the machine, so that a cross compiler's wheel is tagged for its target.
            machine = subprocess.check_output([*_compiler(), "-dumpmachine"], text=True).partition("-")[0]
            build_data["force_include"] |= {str(root / target.output): target.output for target in built}
            build_data.update(pure_python=False, tag=f"cp310-abi3-linux_{machine}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


if __name__ == "__main__":
    sys.exit(not (check_strictly() if sys.argv[1:] == ["--strict"] else build_in_place()))
