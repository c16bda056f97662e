"""Runs each target in a process of its own, since libFuzzer ends the one that it runs in.

Corpora and failing inputs are kept under .fuzz/<target>/. To replay one: `TARGETS[target].run(path.read_bytes())`.
"""

import multiprocessing
import sys

from tests.fuzz import engine, sanitized
from tests.fuzz.targets import TARGETS

FUZZERS = dict.fromkeys(TARGETS, engine.fuzz) | {"sanitized": sanitized.fuzz}


def main():
    seconds, *names = sys.argv[1:] or [""]
    if not seconds.isdigit() or not int(seconds) or not set(names) <= FUZZERS.keys():
        sys.exit(f"usage: python -m tests.fuzz SECONDS [{' | '.join(FUZZERS)}]...")
    failed = []
    for name in names or FUZZERS:
        print(f"== {name}", flush=True)
        process = multiprocessing.get_context("spawn").Process(target=FUZZERS[name], args=(name, seconds))
        process.start()
        process.join()
        failed += [name] * (process.exitcode != 0)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}; the inputs are under {engine.ROOT}")


if __name__ == "__main__":
    main()
