"""`ascdump demo`: the real daemon, broker, dashboard and tail, around a simulated device."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import click

import collector
from collector.cli.shared.printing import wants_colour
from collector.common.errors import AscdumpError

_PACE_S = 0.35
_PATIENCE_S = 30
_SHOWN = ("printf", "assert", "tensor")
_LABELS = """\
tensors = { 1 = "x", 2 = "y", 3 = "grads" }
timestamps = { 0x10001 = "CopyIn", 0x10002 = "Compute", 0x10003 = "CopyOut", 0x10004 = "TileDone" }
"""
#: The kernel's jobs that ran before the live one, with their scenarios. Each has its own seed, as real runs differ.
_EARLIER = {"good": "clean", "wrong": "stale-tile", "stuck": "stuck", "slow": "slow"}
_QUESTIONS = {
    "Which values are NaN?": "show live --first-nan --slice 2:5,0:6",
    "Where is it wrong?": "diff wrong good",
    "Which rank broke first?": "where train",
    "Where is it stuck?": "where stuck",
    "Where is it slow?": "timing slow --soc a2",
}


@click.command("demo")
@click.option("--once", is_flag=True, help="End with the job, rather than keep the dashboard up.")
def command(once: bool) -> None:
    """Watch a simulated kernel with a planted fault, live.

    It needs no NPU, uses free ports on loopback, and leaves nothing behind.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        _Demo(stack).show(once)


class _Demo:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ascdump-demo-")))
        self._dumps = self._folder / "dumps"
        self._dumps.mkdir()
        self._port = _free_port()
        self._broker = f"mqtt://127.0.0.1:{self._port}"
        (self._folder / "ascdump.toml").touch()
        (self._dumps / "labels.toml").write_text(_LABELS)
        # The user's own settings, and a service manager above us, have no part in this.
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("ASCDUMP_", "NOTIFY_"))},
            "ASCDUMP_CONFIG": str(self._folder / "ascdump.toml"),
            "ASCDUMP_LABELS": str(self._dumps / "labels.toml"),
        }

    def show(self, once: bool) -> None:
        from collector.sim.job import SCENARIOS, run_job
        from collector.sim.training import Training

        _say("The device is SIMULATED. The daemon, the broker, the dashboard and tail are the real ones.")
        _say("Collecting some earlier jobs first...")
        for seed, (name, scenario) in enumerate(_EARLIER.items()):
            run_job(self._dumps / name, scenario, launches=1, seed=seed)
        Training("nan", cores=6, steps=10, faulty_step=7).run(self._dumps / "train", time.strftime("%Y%m%d%H%M%S"))

        flags: tuple[object, ...] = ("--watch", self._dumps, "--state-dir", self._folder / "state", "--http", "off")
        daemon = self._start("run", *flags, "--embedded-port", self._port, stderr=subprocess.PIPE)
        _wait_for(daemon.stderr, "connected to the broker")
        web = self._start("web", "--broker", self._broker, "--http", "127.0.0.1:0", stdout=subprocess.PIPE)
        # Waits until the earlier jobs are stored, so that the page, which follows the newest, shows the live one.
        flags = ("--broker", self._broker, "--no-follow", "-n", 1)
        self._start("tail", *flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait()
        flags = ("--broker", self._broker, "--from-start", "--color", "always" if wants_colour() else "never")
        tail = self._start(
            "tail", "--run", "live", "--kind", ",".join(_SHOWN), *flags, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        shown = _relay(tail.stdout)
        _wait_for(tail.stderr, "connected to the broker")
        dashboard = _wait_for(web.stdout, "http://")
        _say(f"Dashboard: {dashboard}")
        _say(f"A kernel normalises rows on {SCENARIOS['demo'].cores} cores, and one of them will go wrong.\n")

        run_job(self._dumps / "live", "demo", pace=_PACE_S)
        for record in collector.read(self._dumps / "live"):  # each record is one line
            if record["kind"] in _SHOWN and not shown.acquire(timeout=_PATIENCE_S):
                raise AscdumpError("tail did not show all of the simulated job; please report this")
        _say("\nThe job has ended. 'ascdump where' sums it up:\n")
        self._start("where", self._dumps / "live").wait()
        if not once:
            self._suggest(dashboard)
            daemon.wait()

    def _suggest(self, dashboard: str) -> None:
        _say(f"\nEarlier jobs have other faults. Look around at {dashboard} or, in another terminal, paste:")
        click.echo(f"  cd {shlex.quote(str(self._dumps))} && PATH={shlex.quote(_scripts())}:$PATH")
        _say("What ran, and what failed?")
        click.echo(f"  ascdump runs --broker {self._broker}")
        for question, command in _QUESTIONS.items():
            _say(question)
            click.echo(f"  ascdump {command} --labels labels.toml")
        _say("\nCtrl-C ends the demo, and removes its files.")

    def _start(self, *arguments: object, **streams: Any) -> "subprocess.Popen[str]":
        command = [sys.executable, "-m", "collector", *map(str, arguments)]
        process = subprocess.Popen(command, env=self._environment, text=True, **streams)
        self._stack.callback(_stop, process)
        return process


def _wait_for(stream: IO[str] | None, text: str) -> str:
    """The first line with `text`. Later ones are discarded, so that the pipe never fills."""
    assert stream
    line = ""
    for line in stream:
        if text in line:
            threading.Thread(target=stream.read, daemon=True).start()
            return line.strip()
    raise AscdumpError(f"the demo could not start: {line.strip().removeprefix('ascdump: ') or 'see the error above'}")


def _relay(stream: IO[str] | None) -> threading.Semaphore:
    """Copies lines to our output, and counts them."""
    shown = threading.Semaphore(0)

    def copy() -> None:
        for line in stream or ():
            with suppress(BrokenPipeError):
                click.echo(line, nl=False)
            shown.release()

    threading.Thread(target=copy, daemon=True).start()
    return shown


def _stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _scripts() -> str:
    """The folder of the `ascdump` command, since the environment may not be active in another terminal."""
    called = Path(sys.argv[0])
    return str(called.absolute().parent) if called.name == "ascdump" else sysconfig.get_path("scripts")


def _say(text: str) -> None:
    click.secho(text, bold=True)
