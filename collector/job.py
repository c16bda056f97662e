"""What a job's command line and environment say about it. The hook uses this, so it needs only the standard library."""

import os
import re
from collections.abc import Sequence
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
    """That of its script, or else of its program."""
    script = next((word for word in command if word.endswith((".py", ".sh"))), command[0] if command else "")
    return re.sub(r"[^A-Za-z0-9_.-]", "_", PurePath(script).stem).lstrip(".-")[:64] or "job"


def launcher_in(command: Sequence[str]) -> str | None:
    """The word of `command` that starts several ranks, if one does."""
    return next((name for word in command if _LAUNCHER.fullmatch(name := PurePath(word).name)), None)
