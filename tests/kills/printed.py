"""What a `tail` has printed to a file, by job."""

import json
import os
from collections import Counter, defaultdict
from pathlib import Path


class Printed:
    def __init__(self, file, jobs):
        self._file, self._jobs = file, {job.run: job for job in jobs}
        #: Kept as text, which takes a fraction of the memory.
        self._lines = defaultdict(list)
        self._latest_us, self._kinds = dict.fromkeys(self._jobs, 0), Counter()

    def has_all_since(self, time_us):
        """Whether it has a record of each job that was collected since then."""
        self._read()
        return min(self._latest_us.values()) >= time_us

    def has_all(self):
        self._read()
        return self._kinds.total() - self._kinds["notice"] >= sum(job.records for job in self._jobs.values())

    def check(self):
        """Returns how many notices there are. Only a stream file may give any, and even then nothing may repeat."""
        self._read()
        for run, job in self._jobs.items():
            job.check(list(map(json.loads, self._lines[run])))
        return self._kinds["notice"]

    def _read(self):
        *lines, rest = self._file.read().split(b"\n")
        self._file.seek(-len(rest), os.SEEK_CUR)
        for line, record in zip(lines, map(json.loads, lines), strict=True):
            path = record.get("run", "")
            run = path.partition("/")[0] or Path(path).name  # a ring's is its path
            assert run in self._jobs and record["kind"] != "loss", record
            self._lines[run].append(line)
            self._latest_us[run] = record["time_us"]
            self._kinds[record["kind"]] += 1
