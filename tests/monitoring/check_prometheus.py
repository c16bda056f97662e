"""`make test-monitoring`: a real Prometheus scrapes a real daemon, and runs the alert rules and the dashboard."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from collector.sim.job import run_job
from collector.sim.ring import Workspace
from tests.support.processes import ROOT, free_port, needs, wait_until

DASHBOARD = json.loads((ROOT / "config/grafana-dashboard.json").read_text())
#: What Grafana puts in their place.
VARIABLES = {"$job": "ascdump", "$instance": ".+", "$__rate_interval": "1m"}


@pytest.fixture
def watch(tmp_path, broker, start_daemon, spawn):
    """Starts a daemon, lets it count `backlog` asserts, and only then starts Prometheus. Gives a way to ask that."""

    def start(backlog):
        (tmp_path / "workspace").write_bytes(Workspace(bytearray(2 * 1104), 2).memory)
        target, port = f"127.0.0.1:{free_port()}", free_port()
        sources = ("--watch", tmp_path / "dump", "--observe-ring", tmp_path / "workspace")
        daemon = start_daemon(*sources, "--broker", broker.url, "--http", target)
        wait_until(lambda: daemon.metric("ascdump_asserts_total") == backlog)
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ROOT / "config/alerts.yml")],
            "scrape_configs": [{"job_name": "ascdump", "static_configs": [{"targets": [target]}]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        flags = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}")
        prometheus = spawn(needs("prometheus"), *flags, cwd=tmp_path)
        prometheus.wait_for_log("Server is ready")

        def ask(path, **query):
            with build_opener(ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(query)}"
            ) as page:
                return json.load(page)["data"]

        return ask

    return start


def firing(ask):
    return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"] if alert["state"] == "firing"}


def filled_in(expression):
    return re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], expression)


def test_a_faulty_job_fires_two_alerts_and_every_panel_has_data(watch, tmp_path):
    ask = watch(backlog=0)
    run_job(tmp_path / "dump/good", "clean", launches=1)
    wait_until(lambda: ask("query", query="count_over_time((ascdump_records_total > 0)[1m:1s]) > 3")["result"])
    assert firing(ask) == set()

    run_job(tmp_path / "dump/bad", "demo")
    wait_until(lambda: firing(ask) == {"AscdumpAssertFailed", "AscdumpNaN"})
    assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}
    figures = {}
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            series = ask("query", query=filled_in(target["expr"]))["result"]
            assert series, panel["title"]
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= series[0]["metric"].keys()
            if panel["type"] == "stat":
                figures[panel["title"]] = int(series[0]["value"][1])
    assert {title: count for title, count in figures.items() if count} == {"Failed asserts": 1, "Tensors with NaN": 1}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert len(ask(f"label/{label}/values", **{"match[]": filled_in(selector)})) == 1


def test_faults_from_before_the_first_scrape_fire_too(watch, tmp_path):
    run_job(tmp_path / "dump/bad", "demo")
    ask = watch(backlog=1)
    wait_until(lambda: firing(ask) == {"AscdumpAssertFailed", "AscdumpNaN"})


def test_every_rule_fires_and_ends_in_simulated_time():
    cases = Path(__file__).with_name("rules.yml")
    done = subprocess.run([needs("promtool"), "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rules = re.findall(r"alert: (\w+)", (ROOT / "config/alerts.yml").read_text())
    assert set(re.findall(r"Ascdump\w+", cases.read_text())) == set(rules)
