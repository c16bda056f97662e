"""Runs each target in a process of its own, since libFuzzer ends the one that it runs in.

Corpora and failing inputs are kept under .fuzz/<target>/. To replay one: `TARGETS[target].run(path.read_bytes())`.
"""

import multiprocessing
import sys

from tests.fuzz.engine import ROOT, fuzz
from tests.fuzz.targets import TARGETS


def main():
    seconds, *names = sys.argv[1:] or [""]
    if not seconds.isdigit() or not int(seconds) or not set(names) <= TARGETS.keys():
        sys.exit(f"usage: python -m tests.fuzz SECONDS [{' | '.join(TARGETS)}]...")
    failed = []
    for name in names or TARGETS:
        print(f"== {name}", flush=True)
        process = multiprocessing.get_context("spawn").Process(target=fuzz, args=(name, seconds))
        process.start()
        process.join()
        failed += [name] * (process.exitcode != 0)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}; the inputs are under {ROOT}")


if __name__ == "__main__":
    main()
