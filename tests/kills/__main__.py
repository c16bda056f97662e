"""`make test-kills`: the daemon and the broker are killed again and again, and `tail` prints each record once."""

import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path

from collector.wire import loop
from tests.kills.daemons import Daemons
from tests.kills.jobs import KINDS
from tests.kills.printed import Printed
from tests.support.broker import Mosquitto
from tests.support.processes import ASCDUMP, PATIENCE_S, Process

_BROKERS_SHARE = 0.2
#: So often, all is left to recover, or the kills would only ever meet a growing backlog.
_REST_EVERY = 10


def main(kills, folder):
    assert loop.compiled, loop.MISSING
    (folder / "empty.toml").touch()
    os.environ["ASCDUMP_CONFIG"] = str(folder / "empty.toml")
    jobs = [kind(folder) for kind in KINDS]
    with ExitStack() as cleanup:
        broker = cleanup.enter_context(Mosquitto(folder)).start()
        flags = [flag for job in jobs for flag in job.flags]
        flags += ["--broker", broker.url, "--state-dir", folder / "state", "--http", "off"]
        daemons = cleanup.enter_context(Daemons(flags, folder / "daemons.log"))
        command = [ASCDUMP, "tail", "--broker", broker.url, "--from-start", "--format", "jsonl", "--data", "hex"]

        def start_tail(name, *flags):
            out, back = (cleanup.enter_context((folder / name).open(mode)) for mode in ("wb", "rb"))
            return cleanup.enter_context(Process([*command, *flags], folder, stdout=out)), Printed(back, jobs)

        tail, live = start_tail("live.jsonl")
        tail.wait_for_log("connected to the broker")
        killer = Killer(daemons, broker, folder / "state/mark", live)
        with ExitStack() as running:
            for job in jobs:
                running.enter_context(job)
            killer.kill(kills)
        tail.wait_for(live.has_all, "the last records")
        late, history = start_tail("history.jsonl", "--no-follow")
        assert late.popen.wait() == 0
        goodbyes = tail.stderr.count("is offline")  # the last comes after anything that would be sent twice
        daemons.stop()
        tail.wait_for_log("is offline", goodbyes + 1)
        notices, _ = live.check(), history.check()
    say(f"passed: kills {dict(killer.counts)}; records { {job.run: job.records for job in jobs} }; notices {notices}")


class Killer:
    """A daemon is idle most of the time, so it is killed just after the moments at which it has most to lose."""

    def __init__(self, daemons, broker, mark, printed):
        self._daemons, self._broker, self._mark, self._printed = daemons, broker, mark, printed
        self._chance = random.Random(0)
        self.counts = Counter()
        daemons.start()
        self._wait_until_ready()

    def kill(self, kills):
        moments = {"starting": lambda: None, "catching up": self._wait_until_ready, "committing": self._wait_for_commit}
        moments["publishing"] = self._wait_until_connected
        self._wait_until_printed()
        for done in range(1, kills + 1):
            if self._chance.random() < _BROKERS_SHARE:
                self._wait_for_commit()
                self._broker.kill()
                self.counts["broker"] += 1
                time.sleep(self._chance.uniform(0, 0.2))
                self._broker.start()
            else:
                moments[moment := self._chance.choice(list(moments))]()
                time.sleep(self._chance.uniform(0, 0.003 if moment == "committing" else 0.1))
                self._daemons.kill()
                self.counts[f"daemon {moment}"] += 1
                self._daemons.start()
            if done % _REST_EVERY == 0 or done == kills:
                began = time.monotonic()
                self._wait_until_printed()
                say(f"{done} kills, and tail caught up in {time.monotonic() - began:.1f} s")

    def _wait_until_ready(self):
        _spin(lambda: self._daemons.has_said("ready as"), "the daemon to be ready")

    def _wait_until_connected(self):
        _spin(lambda: self._daemons.has_said("connected to the broker"), "the daemon to connect")

    def _wait_for_commit(self):
        self._wait_until_ready()
        before = self._mark.read_bytes()
        _spin(lambda: self._mark.read_bytes() != before, "a commit")

    def _wait_until_printed(self):
        now_us = time.time() * 1e6
        _spin(lambda: self._daemons.has_said("ready as") and self._printed.has_all_since(now_us), "tail to catch up")


def _spin(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}"
        time.sleep(0.005)


def say(text):
    print(time.strftime("%X"), text, file=sys.stderr)


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp(prefix="ascdump-"))
    try:
        with redirect_stdout(StringIO()):  # each process prints its log when it ends
            main(int(sys.argv[1]), scratch)
    except BaseException:
        say(f"the logs, the inputs and what was printed are in {scratch}")
        raise
    shutil.rmtree(scratch)
