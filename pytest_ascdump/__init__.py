"""The fixture `kernel_output`.

pytest loads this in every session, also of a project that has a `collector` of its own. So it lies outside our package,
and imports that only when a test asks for the fixture.
"""

import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collector.api.captured import Captured
    from collector.api.run import Run

_LOADED = time.time()
_OUTPUT = "_ascdump_output"


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers", "kernel_output(labels=None, fail_on=()): how the kernel_output fixture reads and judges a test"
    )


@pytest.fixture(scope="session")
def _kernel_folders(tmp_path_factory: Any) -> "tuple[Path, Captured]":
    from collector.api.captured import Captured
    from collector.settings.watched import dump_path

    root, given = tmp_path_factory.mktemp("kernel-output"), dump_path()
    return root, Captured([root, given] if given and not root.is_relative_to(given) else [root], _LOADED)


@pytest.fixture
def kernel_output(request: Any, monkeypatch: Any, _kernel_folders: "tuple[Path, Captured]") -> "Iterator[Run]":
    """What this test's kernels have written so far, as a `collector.Run`.

    The test fails on what `ascdump check` fails on, and a failure's report has the output.
    """
    from tempfile import mkdtemp

    from collector.api.arguments import load_labels, parse_filters
    from collector.api.run import Run
    from collector.injob.job import name_of
    from collector.settings.watched import VARIABLE

    options: dict[str, Any] = {"labels": None, "fail_on": ()}
    for marker in reversed(list(request.node.iter_markers("kernel_output"))):
        if marker.args or marker.kwargs.keys() - options.keys():
            pytest.fail("the mark kernel_output takes only labels= and fail_on=", pytrace=False)
        options |= marker.kwargs
    root, captured = _kernel_folders
    captured.begin_test()
    folder = mkdtemp(prefix=f"{name_of([request.function.__name__])}-", dir=root)
    monkeypatch.setenv(VARIABLE, folder)
    labels = load_labels(options["labels"], ())
    run = Run(captured.snapshot, labels, parse_filters({}, labels))
    setattr(request.node, _OUTPUT, (run, options["fail_on"], folder))
    yield run
    delattr(request.node, _OUTPUT)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: Any) -> None:
    """Reached only if the test itself has passed. Failing here, and not in teardown, makes it a failure of the test."""
    if hasattr(item, _OUTPUT):
        run, fail_on, _ = getattr(item, _OUTPUT)
        if not (verdict := run.check(fail_on))["passed"]:
            pytest.fail(repr(verdict), pytrace=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "call" and report.failed and hasattr(item, _OUTPUT):
        from collector.api.testing import output_in_brief

        run, _, folder = getattr(item, _OUTPUT)
        report.sections.append(("Captured kernel output call", f"{output_in_brief(run)}\nThe test's folder: {folder}"))
