"""How the stream decoder does on seeded files: `python -m tests.sweep [FILES [FIRST_SEED]]`."""

import sys
from collections import Counter, defaultdict

from tests.support.streams import HONEST, READERS, case_of, whole

#: Each file also goes to one of the readers that follow it as it grows. They are slow on large files, and take few.
_LARGE, _LARGE_EVERY = 32 << 10, 10


def readers_of(case):
    turn, live = divmod(case.seed, len(READERS) - 1)
    return [whole, READERS[1 + live]] if len(case.stream.data) < _LARGE or turn % _LARGE_EVERY == 0 else [whole]


def main(files=10_000, first_seed=0):
    rows, wrong = defaultdict(Counter), 0
    for seed in range(first_seed, first_seed + files):
        case = case_of(seed)
        for read in readers_of(case):
            verdict = case.verdict(read)
            rows[read.__name__, case.kind][verdict if verdict in HONEST else "wrong"] += 1
            wrong += verdict not in HONEST
            if verdict not in HONEST or verdict == "torn":
                print(f"seed {seed}, {read.__name__}, {case.kind}: {verdict}", flush=True)
    columns = [*HONEST, "wrong"]
    print(f"{'reader':14}{'files':24}", *(f"{column:>9}" for column in columns))
    for (reader, kind), counts in sorted(rows.items()):
        print(f"{reader:14}{kind:24}", *(f"{counts[column]:9}" for column in columns))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
