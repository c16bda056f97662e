"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from collector.model.filters import Filter
from collector.model.labels import Labels, LayoutName
from collector.model.search import Search

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_FILTERS = {
    "host": ("NAME", "Only this host; * matches anything."),
    "run": ("NAME", "Only runs with this in their path, such as myjob or 'myjob/rank-*'."),
    "rank": ("RANKS", "Only these ranks, such as 13 or 0-7."),
    "launch": ("LAUNCHES", "Only these launches, counted from 0, such as 37, 30-40 or 1-."),
    "core": ("CORES", "Only these cores, such as aiv:0-7, aic or 17."),
    "block": ("BLOCKS", "Only these logical blocks, such as 2 or 0-7."),
    "kind": ("KINDS", "Only printf, assert, tensor, timestamp or meta. Losses and notices always show."),
    "desc": ("IDS", "Only tensors and timestamps with these descs, such as 7, 0x30, 100-110 or a label's name."),
}


def stacked(*decorators: Decorator) -> Decorator:
    """As if they stood one above the other."""
    return lambda command: reduce(lambda decorated, decorate: decorate(decorated), reversed(decorators), command)


def path_option(*names: str, metavar: str = "FILE", **settings: Any) -> Decorator:
    return click.option(*names, type=click.Path(path_type=Path), metavar=metavar, **settings)


def config_option(help_: str = "A configuration file.") -> Decorator:
    return path_option("--config", "config_path", help=help_)


def broker_option(last_resort: str) -> Decorator:
    default = f"Default: $ASCDUMP_BROKER, the configuration file's, or {last_resort}."
    help_ = f"Such as mqtt://HOST:1883; repeat it to fail over. {default}"
    return click.option("--broker", "brokers", metavar="URL", multiple=True, help=help_)


broker_options = stacked(
    broker_option("the embedded broker"), config_option("A configuration file, for its broker settings.")
)
no_host_lines_option = click.option(
    "--no-host-lines", is_flag=True, help="Leave out lines that name no core and no block, as the host's own do."
)


def _load_labels(context: click.Context, _parameter: click.Parameter, path: Path | None) -> Labels:
    from collector.reading.inputs import labels_for

    named = [*(context.params.get("sources") or ()), *filter(None, map(context.params.get, "ab"))]
    return labels_for(named, None if context.get_parameter_source("labels") is ParameterSource.ENVIRONMENT else path)


labels_option = path_option(
    "--labels",
    envvar="ASCDUMP_LABELS",
    show_envvar=True,
    callback=_load_labels,
    help="A TOML file that names descs, and gives tensors a layout, shape or record view.",
)


def filter_options(command: Command) -> Command:
    """Gives the command a `record_filter` argument."""

    @wraps(command)
    def with_filter(*args: Any, **kwargs: Any) -> Any:
        chosen = {name: kwargs.pop(name) for name in (*_FILTERS, "grep", "no_host_lines", "launch_pattern")}
        labels = click.get_current_context().params.get("labels")
        return command(*args, record_filter=Filter.parse(**chosen, labels=labels), **kwargs)

    return stacked(
        *(click.option(f"--{name}", metavar=it, multiple=True, help=help_) for name, (it, help_) in _FILTERS.items()),
        click.option("--grep", metavar="REGEX", help="Only text that matches this regular expression."),
        click.option(
            "--launch-pattern",
            metavar="REGEX",
            help=r"Your own line that numbers the launches, such as 'step (\d+)', for output with no timestamps or "
            "heads.",
        ),
        no_host_lines_option,
    )(with_filter)


def search_options(command: Command) -> Command:
    """Gives the command a `search` argument, made of the filters and the context."""

    @wraps(command)
    def with_search(record_filter: Filter, after: int | None, before: int | None, context: int, **rest: Any) -> Any:
        around = (context if count is None else count for count in (before, after))
        return command(search=Search(record_filter, *around), **rest)

    def option(*names: str, help_: str, default: int | None = None) -> Decorator:
        return click.option(*names, metavar="N", type=click.IntRange(0, 10_000), default=default, help=help_)

    after = option("-A", "--after-context", "after", help_="Also N records of the same core after each match.")
    before = option("-B", "--before-context", "before", help_="Also N records of the same core before each match.")
    both = option("-C", "--context", default=0, help_="Both. A match is of --grep, --kind and --desc.")
    return filter_options(after(before(both(with_search))))


def parse_shape(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sizes = text.strip("[]() ").replace("x", ",").split(",")
    if len(sizes) > 8 or not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise click.BadParameter(f"{text!r} is not a list of up to 8 sizes, such as 1,32,4,4")
    return tuple(map(int, sizes))


layout_options = stacked(
    click.option(
        "--layout",
        type=click.Choice(get_args(LayoutName), case_sensitive=False),
        metavar="NAME",
        help="How the tensor is stored: NC1HWC0, FRACTAL_Z, NZ, ZZ or ZN.",
    ),
    click.option("--shape", callback=parse_shape, metavar="N,N,...", help="The logical shape."),
)
