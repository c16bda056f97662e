"""systemd-analyze, of whatever version is on the PATH."""

import subprocess

from tests.support.processes import needs


def analyze(*args):
    return subprocess.run([needs("systemd-analyze"), *args], capture_output=True, text=True)


def assert_loads(unit):
    """What it says of the host's own units, or of a missing bus, is not about ours."""
    done = analyze("--user" if unit.parent.name == "user" else "--system", "verify", unit)
    assert done.returncode == 0 and "ascdump" not in done.stdout + done.stderr, done.stderr
