"""Commands run as the user, and follow links."""

from pathlib import Path

import numpy as np

import collector
from tests.analysis.runs import write_blocks


def test_the_rank_that_differs_is_a_link(cli):
    for folder in ("a/rank-0", "b/rank-0", "one"):
        write_blocks(folder, [np.ones(2)])
    write_blocks("other", [np.zeros(2)])
    Path("a/rank-1").symlink_to("../one")
    Path("b/rank-1").symlink_to("../other")
    assert cli.json("diff", "a", "b", status=1)["first"]["rank"] == 1


def test_each_folder_is_read_once_and_under_its_own_name(cli):
    for folder in ("job/rank-10", "job/rank-2", "far/away", "beside"):
        write_blocks(folder, [np.ones(2)])
    links = {"job/latest": "rank-2", "job/up": "..", "job/rank-2/top": "..", "job/self": "self", "job/gone": "nowhere"}
    for link, target in (links | {"job/rank-3": "../far/away", "far/away/back": "../../job"}).items():
        Path(link).symlink_to(target)
    assert [record["run"] for record in collector.read("job")] == ["rank-2", "rank-3", "rank-10"]


def test_a_rank_whose_link_is_broken_is_an_error(cli):
    write_blocks("job/rank-0", [np.ones(2)])
    Path("job/rank-1").symlink_to("unmounted")
    assert "cannot read job/rank-1 (No such file" in cli.error("where", "job")
