"""`collector.assert_close`, and what a failed test shows of its kernels."""

import warnings
from collections.abc import Mapping
from typing import Any

from typing_extensions import Unpack

from collector.analysis.golden.arrays import desc_named
from collector.api.arguments import DiffOptions, Source
from collector.api.run import Golden, Run, open
from collector.common.errors import AscdumpError, NoOutput
from collector.model.batch import Batch
from collector.output.text import Text

_MOST_LINES = 60


def assert_close(run: Run | Source, golden: Run | Golden, /, **options: Unpack[DiffOptions]) -> None:
    """Raise `AssertionError`, with `diff`'s report, unless the run's dumps match `golden`.

    That is usually a dict of numpy arrays or torch tensors, by the descs' names or numbers: `{"y": expected}`. The
    keywords are `diff`'s flags, such as `rtol` and `atol`. What `diff` warns of becomes a Python warning.
    """
    __tracebackhide__ = True
    try:
        run = run if isinstance(run, Run) else open(run)
        answer = (_of_descs(run, golden) if isinstance(golden, Mapping) else run).diff(golden, **options)
    except NoOutput as error:
        raise AssertionError(str(error)) from None
    if not answer["equal"]:
        raise AssertionError(repr(answer))
    for text in answer["warnings"]:
        warnings.warn(text, stacklevel=2)


def _of_descs(run: Run, golden: Mapping[Any, object]) -> Run:
    """An array under a mistyped name must not pass for being left out. A lone one is for the run's only desc."""
    descs = {key: desc_named(str(key), run._labels) for key in golden}
    known = [desc for desc in descs.values() if desc is not None]
    if len(descs) > 1 and len(known) < len(descs):
        unknown = next(key for key, desc in descs.items() if desc is None)
        raise AscdumpError(f"no tensor is labelled {unknown!r}; give its desc's number, or name it in the labels")
    return run.filter(desc=known) if known else run


def output_in_brief(run: Run) -> str:
    """The first and last lines but timestamps, with those that many cores share folded, and then `where`'s report."""
    text = Text("none", run._labels, colour=False, collapse=True)
    try:
        batches = (
            Batch(origin, [it for it in records if it["kind"] != "timestamp"]) for origin, records in run._snapshot()
        )
        shown = b"".join(text.format(batch, 0) for batch in batches) + text.flush()
        lines = shown.decode().splitlines()
        if (more := len(lines) - _MOST_LINES) > 0:
            lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = [f"... {more} more lines ..."]
        return "\n".join([*lines, "", repr(run.where())])
    except AscdumpError as error:
        return str(error)
