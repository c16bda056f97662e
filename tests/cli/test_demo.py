import os
import re
import signal
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

from tests.support.processes import ROOT, ascdump


def test_the_demo_shows_the_fault_serves_the_dashboard_and_leaves_nothing(start_ascdump, tmp_path):
    demo = start_ascdump("demo", env={"TMPDIR": tmp_path})
    demo.wait_for(lambda: "Ctrl-C ends the demo" in demo.stdout)
    live, summary = demo.stdout.split("The job has ended")
    assert "SIMULATED" in live.splitlines()[0]
    assert "row 3 sums to 0" in live
    assert "row 3 sums to 0" in summary
    [address] = re.findall(r"Dashboard: (http://127\.0\.0\.1:\S+)", live)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
        assert b"ascdump" in page.read()
    pasted = "\n".join(re.findall(r"^  (.*)", summary.split("paste:")[1], re.MULTILINE))
    answers = subprocess.run(["/bin/sh", "-c", pasted], env={"PATH": os.defpath}, capture_output=True, text=True)
    assert answers.stderr == ""
    for answer in (
        "train/rank-*",
        "nan 32",
        "First difference: desc 2 (y)",
        "First NaN: rank 13, launch 7",
        "last printed `tile 5: before CopyOut`",
        "Compute -> CopyOut is slow on aiv 17",
    ):
        assert answer in answers.stdout
    demo.signal(signal.SIGINT)
    assert demo.wait() == 0
    assert (demo.stderr, list(tmp_path.iterdir())) == ("", [])


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")  # the other tests run the optimised build
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    install = ["--python", python, "install", "--quiet", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    # It borrows our dependencies, but not the link to the checkout: .pth files are not read through another.
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    sources = {path.relative_to(ROOT) for path in (ROOT / "collector").rglob("*.*") if path.suffix != ".pyc"}
    assert {path for path in sources if not Path(site, path).exists()} == set()
    done = subprocess.run([python.with_name("ascdump"), "demo", "--once"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "row 3 sums to 0" in done.stdout


def test_help_lists_every_command():
    listed = re.findall(r"^  ([a-z-]+) ", ascdump("--help").stdout, re.MULTILINE)
    assert {"run", "exec", "push", "demo", "tail", "decode", "web", "diff", "check-sort", "doctor"} <= set(listed)
