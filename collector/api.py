"""The functions behind `import collector`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, cast

from collector.errors import AscdumpError
from collector.records import Record
from collector.sources.offline import Reader, list_inputs


def read(*paths: str | os.PathLike[str]) -> Iterator[Record]:
    """The records in these files and folders, in order within each core, as `ascdump decode` finds them.

    Damage in a file is a `loss` record. A file that cannot be read at all raises `AscdumpError`.
    """
    for origin, records in Reader(list_inputs([Path(path) for path in paths]), _raise):
        for record in records:
            record.update(cast("Record", origin))
            yield record


def _raise(error: AscdumpError) -> NoReturn:
    raise error
