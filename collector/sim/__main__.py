"""`python -m collector.sim SCENARIO DIR`"""

from pathlib import Path

import click

from collector.common.text import escape
from collector.sim.job import SCENARIOS, run_job

_LIST = "\b\n" + "\n".join(f"{name:<12}{scenario.about}" for name, scenario in SCENARIOS.items())


@click.command(epilog=_LIST)
@click.argument("scenario", type=click.Choice(list(SCENARIOS)), metavar="SCENARIO")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), metavar="[DIR]", envvar="ASCEND_DUMP_PATH")
@click.option("--seed", default=0, help="Decides which core runs which block, and the clock's jitter.")
@click.option("--launches", type=click.IntRange(min=1), help="How often to launch the kernel.")
@click.option("--pace", type=click.FloatRange(min=0), default=0.0, help="Seconds between stages, to watch it live.")
def main(scenario: str, folder: Path, seed: int, launches: int | None, pace: float) -> None:
    """Write the stream files of a simulated job, in DIR or else in $ASCEND_DUMP_PATH."""
    try:
        job = run_job(folder, scenario, pace=pace, launches=launches, seed=seed)
    except OSError as error:
        raise click.FileError(str(error.filename), error.strerror) from error
    click.echo(escape(f"simulated job in {job.folder}: {SCENARIOS[scenario].about}"))


if __name__ == "__main__":
    main()
