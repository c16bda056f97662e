import pytest

from collector.model.jobs import jobs_of
from collector.model.runs import origin_of


def run(rank, time="093000", name="train", **origin):
    return origin_of(f"{name}/rank-{rank}/printf/20260114{time}") | origin


def grouped(*origins):
    return [sorted(origins.index(origin) for origin in job.runs.values()) for job in jobs_of(origins)]


@pytest.mark.parametrize(
    ("origins", "expected"),
    [
        ([run(0), run(1, "093040"), run(2, "092959")], [[0, 1, 2]]),
        ([run(0), run(0, "093002"), run(1, "093001"), run(1, "093003")], [[0, 2], [1, 3]]),
        # Rank 1 wrote nothing the first time, and was the quicker the second.
        ([run(0), run(0, "093101"), run(1, "093100")], [[0], [1, 2]]),
        ([origin_of("rank-0/worker0.log"), origin_of("rank-1/worker1.log")], [[0, 1]]),
        ([run(3), run(5, "153000")], [[0], [1]]),
        ([run(0), run(1, name="eval")], [[0], [1]]),
        ([run(0, host="a"), run(8, "093005", host="b"), run(8, "093300", host="b")], [[0, 1], [2]]),
        ([run(0, host="a"), run(1, host="a"), run(0, host="b"), run(1, host="b")], [[0, 1], [2, 3]]),
        ([run(0, name="node0/train"), run(1, name="node1/train")], [[0, 1]]),
        ([run(0, name="good/train"), run(0, name="bad/train")], [[0], [1]]),
        ([run(0), origin_of("train/rank-1/pid-77/printf/20260114093000")], [[0, 1]]),
        ([origin_of("printf/20260114093000"), origin_of("printf/20260114093001")], [[0], [1]]),
        ([origin_of(f"job.log/rank-{rank}", start) for rank, start in [(0, 1), (0, 2), (1, 2)]], [[0], [1, 2]]),
        ([origin_of("rank-0/printf/99999999999999"), origin_of("rank-1/printf/99999999999999")], [[0, 1]]),
    ],
)
def test_a_job_is_one_start_of_a_program(origins, expected):
    assert grouped(*origins) == expected


def test_a_job_is_named_after_its_lowest_rank():
    [job] = jobs_of([run(1, "093001"), run(0)])
    assert job.name == "train/rank-*/printf/20260114093000"
    assert [origin["rank"] for origin in job.runs.values()] == [0, 1]


@pytest.mark.parametrize("name", ["dump/rank_*/printf", "rank*/printf", "logs/rank-*.log", "rank_*.txt.gz#2"])
def test_a_users_own_names_for_ranks(name):
    path, _, generation = name.partition("#")
    [job] = jobs_of(origin_of(path.replace("*", rank), int(generation or 1)) for rank in ("10", "02"))
    assert (job.name, [origin["rank"] for origin in job.runs.values()]) == (name, [2, 10])


@pytest.mark.parametrize("name", ["lowrank_3", "rank-3x", "rank3.bin", "rank--3"])
def test_names_that_only_resemble_a_ranks(name):
    assert "rank" not in origin_of(name)
