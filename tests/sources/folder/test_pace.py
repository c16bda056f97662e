from collector.sources.folder.pace import Pace, Patience
from collector.wire import Ending

PATIENCE = Patience(hold_s=1, max_hold_s=5, give_up_s=10)


def test_doubt_waits_for_a_quiet_moment_and_new_bytes_are_tried_first():
    pace = Pace(PATIENCE)
    assert (pace.begin_read(100, changed=True, grows=True), pace.hold(100, Ending.OPEN)) == (Ending.OPEN, 101)
    assert (pace.begin_read(101, changed=True, grows=True), pace.hold(101, Ending.OPEN)) == (Ending.OPEN, 102)
    assert pace.begin_read(102, changed=False, grows=True) is Ending.IDLE
    assert pace.hold(102, Ending.IDLE) == 105
    assert pace.begin_read(105, changed=False, grows=True) is Ending.OVERDUE


def test_doubt_in_a_file_that_is_never_quiet_ends_too():
    pace = Pace(PATIENCE)
    for now in range(100, 110):
        pace.begin_read(now, changed=True, grows=True)
        assert pace.hold(now, Ending.OPEN) == min(now + 1, 105)


def test_a_copy_is_given_up_only_long_after_its_last_change():
    pace = Pace(PATIENCE)
    looks = [(100, True), (109, True), (118, False), (119, False)]
    endings = [pace.begin_read(now, changed=changed, grows=False) for now, changed in looks]
    assert endings == [Ending.OPEN] * 3 + [Ending.FINAL]


def test_a_copy_that_never_rests_is_read_all_the_same():
    pace = Pace(PATIENCE)
    assert [pace.quiet_at(now, 1) for now in (100, 104, 108)] == [101, 105, 106]
