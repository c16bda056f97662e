import os
import time

import numpy as np

from collector.sim import tlv
from tests.analysis.runs import dump, write_run


def printing(*cores):
    """Each of `cores` is the lines that one prints, or other records."""
    return write_run(
        "a",
        *(
            [tlv.printf(it, block_idx=block, blocks=len(cores)) if isinstance(it, str) else it for it in core]
            for block, core in enumerate(cores)
        ),
    )


def test_the_odd_one_comes_first_with_its_age(cli):
    printing(*([f"after CopyOut {core} at {core:#x}, {core / 3}\n"] for core in range(3)), ["before CopyOut\n"])
    os.utime("a/asc_kernel_data_aiv_3.bin", (time.time() - 7300,) * 2)
    head, odd, rest = cli.text("where", "a").splitlines()
    assert (head, odd) == ("Last seen:", "    aiv 3 (block 3) last printed `before CopyOut`, 2 h ago")
    assert rest.startswith("    3 cores (aiv 0-2) last printed `after CopyOut 0 at 0x0, 0.0` (numbers vary)")


def test_a_core_that_differs_only_in_a_number_is_named(cli):
    report = cli.text("where", printing(["tile 7\n"], ["tile 5\n"], ["tile 7\n"]))
    assert "but aiv 1 (block 1): `tile 5`" in report
    assert "same place" not in report


def test_a_core_whose_last_line_differs_is_named_though_all_dumped_the_same_after_it(cli):
    cores = ([f"tile {tile}\n", dump(np.ones(2), 1, block)] for block, tile in enumerate([5, 7, 7]))
    assert cli.text("where", printing(*cores)).splitlines()[2:] == [
        "        after printing `tile 7`",
        "        but aiv 0 (block 0): `desc 1`, after printing `tile 5`",
    ]


def test_several_cores_that_differ_only_in_a_number_are_named_together(cli):
    report = cli.text("where", printing(*[["tile 7\n"]] * 9, *[["tile 5\n"]] * 3))
    assert "but aiv 9, aiv 10, aiv 11: `tile 5`" in report


def test_cores_whose_numbers_vary_are_not_said_to_be_at_the_same_place(cli):
    report = cli.text("where", printing(*[["tile 7\n"], ["tile 5\n"]] * 3))
    assert report.endswith("The cores differ only in their numbers; --format json has each core's own.\n")


def test_a_block_that_wrote_nothing_is_named(cli):
    printing(["done\n"], [], ["done\n"], ["done\n"])
    assert cli.text("where", "a").endswith("Never seen: aiv block 1 of 4.\n")
    assert cli.json("where", "a", "--core", "0-2")["runs"][0]["silent"] == []


def test_a_kernel_that_prints_from_one_block_has_no_silent_ones(cli):
    assert cli.json("where", printing(["done\n"], [], [], []))["runs"][0]["silent"] == []


def test_a_line_printed_in_pieces_and_a_tensor_after_it(cli):
    [group] = cli.json("where", printing(["first\nsum ", "= 3\n", "\n", dump(np.ones(2), 7)]))["runs"][0]["groups"]
    assert (group["kind"], group["text"], group["printed"]) == ("tensor", "desc 7", "sum = 3")


def test_asserts_and_first_nans_come_on_top_with_the_rarest_first(cli):
    nan, inf = np.float32([np.nan, 1]), np.float32([np.inf, 1])
    cores = [[dump(inf, 2, block), dump(nan, 3, block), "end\n"] for block in range(12)]
    cores[11] = [dump(nan, 1, 11), tlv.assertion("k.cpp", 9, "n > 0", block_idx=11, blocks=12)]
    assert cli.text("where", printing(*cores)).splitlines()[7:16] == [
        "Failed asserts, on 1 core:",
        "    aiv 11 (block 11): [ASSERT] k.cpp:9: void Process(): Assertion `n > 0' failed.",
        "",
        "First NaN or Inf, on 12 cores:",
        "    aiv 11 (block 11): desc 1 with 1 NaN and 0 Inf in 2 values",
        "    aiv 0 (block 0): desc 2 with 0 NaN and 1 Inf in 2 values",
        "        likewise aiv 1, aiv 2, aiv 3, aiv 4, aiv 5, aiv 6, aiv 7, aiv 8 and 2 more",
        "",
        "NaN after an Inf, on 11 cores:",
    ]


def test_jobs_are_answered_apart_and_text_stays_text(cli):
    write_run("job/a", [tlv.printf("\x1b[2J\n")]), write_run("job/b", [tlv.printf("fine\n")])
    report = cli.text("where", "job")
    assert report.index("Run a") < report.index(r"`\x1b[2J`") < report.index("Run b") < report.index("fine")


def failing(*rows):
    return [
        [tlv.assertion("k.cpp", 9, f"row {row} < 16", block_idx=block, blocks=len(rows)) for row in own]
        for block, own in enumerate(rows)
    ]


def test_asserts_keep_the_numbers_that_differ_and_count_their_repeats(cli):
    lines = cli.text("where", printing(*failing([16], [16, 16], [900], [16, 17]))).splitlines()
    assert [line.replace("[ASSERT] k.cpp:9: void Process(): Assertion ", "") for line in lines[2:7]] == [
        "Failed asserts, on 4 cores:",
        "    aiv 2 (block 2): `row 900 < 16' failed.",
        "    aiv 3 (block 3): `row 17 < 16' failed.",
        "    aiv 0 (block 0): `row 16 < 16' failed.",
        "        likewise aiv 1 (printed 2 times), aiv 3",
    ]
    assert [it["times"] for it in cli.json("where", "a")["runs"][0]["asserts"]] == [1, 2, 1, 1]


def test_of_many_asserts_that_differ_every_number_is_given(cli):
    report = cli.text("where", printing(*failing(*([row] for row in (20, 21, 22, 23, 24, 900, 26)))))
    assert "        with other numbers: aiv 4: 24; aiv 5: 900; aiv 6: 26\n" in report
