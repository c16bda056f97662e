import pytest

from collector.model.batch import Batch
from collector.model.labels import Labels
from collector.output.text import Text
from tests.support.publishing import Collector, printf, tensor

HINT = "desc 4 was dumped from UB by a cube core (aic 0), which has none on A2 and A3"


@pytest.mark.parametrize("command", [["where"], ["show"], ["diff", "run:job", "run:job"], ["export", "--out", "out"]])
def test_ub_dumped_by_a_cube_core_gets_a_hint(cli, broker, scratch, command):
    with Collector(scratch, broker.url) as daemon:
        dumps = [tensor(b"x", 4, core, core_type="aic") for core in (0, 1)]
        daemon.commit([*dumps, tensor(b"x", 5, 2, core_type="aic", position="L1")], [printf("a\n", 1, n=1)]).wait_sent()
        report = cli.text(*command, "--broker", broker.url)
    assert (HINT in report, report.count("by a cube core")) == (True, 1)


@pytest.mark.parametrize(("later", "hints"), [([], 1), ([printf("a scalar write\n")], 0)])
def test_text_gives_the_hint_once_when_no_record_has_withdrawn_it(later, hints):
    text, dump = Text("none", Labels(), colour=False), tensor(b"x", 4, core_type="aic")
    output = (
        text.format(Batch({}, [dump, dump]), 0) + text.flush(0.1) + text.format(Batch({}, later), 0.2) + text.flush(1)
    )
    assert (output + text.flush()).decode().count(HINT) == hints
