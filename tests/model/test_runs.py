from collector.model.runs import origin_of


def test_a_run_whose_path_is_not_utf8_is_spelled_out():
    assert origin_of("a\udcffb") == {"run": "a\\xffb"}
