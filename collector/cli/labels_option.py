"""`@labels_option` gives a command a `labels` argument."""

from pathlib import Path

import click

from collector.model.labels import Labels

labels_option = click.option(
    "--labels",
    type=click.Path(path_type=Path),
    metavar="FILE",
    envvar="ASCDUMP_LABELS",
    show_envvar=True,
    callback=lambda _context, _parameter, path: Labels.load(path) if path else Labels(),
    help="A TOML file that names descs, and gives tensors a layout, shape or record view.",
)
