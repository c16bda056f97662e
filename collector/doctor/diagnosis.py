"""What a check says."""

from typing import Literal, NamedTuple

#: The remedy wherever stream files cannot serve.
USE_THE_CONSOLE = (
    "collect the console instead: start the job with 'ascdump exec --console -- COMMAND', or read a saved log with "
    "'ascdump decode job.log'"
)


class Diagnosis(NamedTuple):
    #: A note is something that could not be checked, or that matters only to some routes.
    level: Literal["ok", "note", "problem"]
    text: str
    remedy: str = ""
