"""What a job's command line and environment say about it. The hook uses this, so it needs only the standard library."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

#: Ranks within the whole job come before ranks within a host, and a launcher before the scheduler that starts it.
RANK_VARIABLES = (
    "RANK",
    "RANK_ID",
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
)
_LAUNCHER = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|(mpirun|mpiexec)(\.(hydra|openmpi|mpich))?|orterun|srun|msrun"
    r"|deepspeed|accelerate|horovodrun"
)


def with_rank(name: str) -> str:
    """`name/rank-N` if a launcher gave this process a rank."""
    for variable in RANK_VARIABLES:
        if re.fullmatch("[0-9]{1,9}", rank := os.environ.get(variable, "")):
            return f"{name}/rank-{int(rank)}"
    return name


def name_of(command: Sequence[str]) -> str:
    """That of its script or Python module, or else of its program."""
    if len(command) > 2 and PurePath(command[0]).name.startswith("python") and command[1] == "-m":
        name = command[2]
    else:
        name = PurePath(next(filter(_is_script, command), command[0] if command else "")).stem
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name).lstrip(".-")[:64] or "job"


def launcher_in(command: Sequence[str]) -> str | None:
    """The word of `command` that starts several ranks, if one does. A script's own arguments start nothing."""
    names = (PurePath(word).name for word in takewhile(lambda word: not _is_script(word), command))
    return next(filter(_LAUNCHER.fullmatch, names), None)


def _is_script(word: str) -> bool:
    return word.endswith((".py", ".sh"))
