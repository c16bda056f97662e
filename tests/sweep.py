"""How the stream decoder does on seeded files: `python -m tests.sweep [FILES [FIRST_SEED]]`."""

import sys
from collections import Counter, defaultdict

from tests.support.streams import HONEST, READERS, case_of, whole

#: The readers that follow a file as it grows are far slower, so they take only one file in so many.
_LIVE_EVERY = 100


def main(files=10_000, first_seed=0):
    rows, wrong = defaultdict(Counter), 0
    for seed in range(first_seed, first_seed + files):
        case = case_of(seed)
        for read in READERS if seed % _LIVE_EVERY == 0 else [whole]:
            verdict = case.verdict(read)
            rows[read.__name__, case.kind][verdict if verdict in HONEST else "wrong"] += 1
            if verdict not in HONEST:
                wrong += 1
                print(f"seed {seed}, {read.__name__}, {case.kind}: {verdict}", flush=True)
    columns = [*HONEST, "wrong"]
    print(f"{'reader':14}{'files':24}", *(f"{column:>9}" for column in columns))
    for (reader, kind), counts in sorted(rows.items()):
        print(f"{reader:14}{kind:24}", *(f"{counts[column]:9}" for column in columns))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
