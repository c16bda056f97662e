"""An answer from the broker says when the history that it rests on has a hole."""

from collector.model.batch import Batch
from collector.model.records import loss
from collector.reading.holes import Holes
from collector.settings.config import StoreLimits
from tests.support.publishing import numbered, printf

MINUTE = 60_000_000


def stamp(n, cycle):
    where = {"core_type": "aiv", "core_id": 0, "n": n}
    return {"kind": "timestamp", **where, "desc": 1 + n % 2, "cycle": cycle, "pc": 0, "entry": 5}


def losses_of(*history):
    """Each of `history` is None for a hole, or a record's run, core, n and time."""
    holes, daemon, losses = Holes(), {"host": "h", "collector": "c"}, []
    for it in history:
        batch = Batch(daemon, [loss("retention", "gone")])
        if it:
            batch = Batch(
                daemon | {"source": "s", "run": it[0], "seq": 1, "time_us": it[3]}, [printf("", it[1], n=it[2])]
            )
        for origin, records in holes.place(batch):
            losses += [(origin["run"], record.get("core_id")) for record in records if record["kind"] == "loss"]
    return losses


def test_a_hole_goes_to_the_runs_before_it_and_just_after_it():
    history = ("before", 0, 0, 0), None, ("after", 0, 0, 9 * MINUTE), ("later", 0, 0, 11 * MINUTE)
    assert losses_of(*history) == [("before", None), ("after", None)]


def test_a_core_that_skips_has_lost_records_however_late_it_is_seen():
    history = None, ("other", 0, 0, 0), ("job", 0, 0, 5 * MINUTE), ("job", 3, 7, 5 * MINUTE), ("job", 3, 8, 6 * MINUTE)
    assert losses_of(*history) == [("other", None), ("job", 3)]


def test_a_named_run_whose_start_is_gone(cli, broker, collector):
    daemon = collector(broker.url).commit(numbered([0])).wait_sent()
    daemon.store.limits = StoreLimits(max_age=1e-6)
    daemon.upkeep()
    daemon.commit(numbered([1])).wait_sent()
    for source in (["run:job"], []):
        [run] = cli.json("where", *source, "--broker", broker.url)["runs"]
        known, doubt = run["warnings"]
        assert known == "records were lost (retention) on aiv 0"
        assert doubt.startswith("this run may be incomplete, as message 1 is missing from node/main")


def test_no_stage_spans_a_hole(cli, start_broker, collector):
    broker = start_broker("max_packet_size 8192")
    daemon = collector(broker.url)
    daemon.commit([stamp(0, 10), stamp(1, 20)], [printf("x" * 20_000, n=2)], [stamp(4, 9000), stamp(5, 9010)])
    daemon.wait_sent()
    [run] = cli.json("timing", "run:job", "--broker", broker.url)["runs"]
    assert [(stage["count"], stage["cycles"]["max"]) for stage in run["stages"]] == [(2, 10)]


def test_a_daemon_that_does_not_answer_is_named(cli, broker, collector):
    collector(broker.url, host="away").commit(numbered([0])).wait_sent().stop()
    cause = "the history of away/main cannot be read: the daemon does not answer"
    assert f"no run was found, and {cause}" in cli.error("where", "run:job", "--broker", broker.url)
    collector(broker.url).commit(numbered([0])).wait_sent()
    [run] = cli.json("where", "run:job", "--broker", broker.url)["runs"]
    assert run["warnings"] == [f"this run may be incomplete, as {cause}"]
