"""The `ascdump` command. Each subcommand is the `command` of the module of its name, imported only when it runs."""

import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import click

from collector.cli import debug
from collector.cli.shared import stdout
from collector.cli.shared.report import tell
from collector.common.errors import AscdumpError

_QUESTIONS = ("diff", "where", "timing", "show", "export", "check", "check-sort")
#: A module in debug/ is a command even if it is not named above.
_MODULES = (it.stem for it in Path(*debug.__path__).iterdir() if it.suffix == ".py")
_FOUND = {name.replace("_", "-") for name in _MODULES if name[0].isalpha()}
#: By title, in the order of the help. A section's folder is the first word of its title.
_SECTIONS = {
    "Collect": ("run", "exec", "push", "demo"),
    "Read": ("tail", "decode", "web", "runs", "pack"),
    "Debug a kernel": (*_QUESTIONS, *sorted(_FOUND - set(_QUESTIONS))),
    "Operate": ("status", "doctor", "config", "service", "prune"),
}
_FOLDERS = {name: title.split()[0].lower() for title, names in _SECTIONS.items() for name in names}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_FOLDERS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _FOLDERS:
            return None
        command: click.Command = import_module(f".{_FOLDERS[cmd_name]}.{cmd_name.replace('-', '_')}", __name__).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(name, command.get_short_help_str(90)) for name, command in commands.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="ascend-dump-collector", prog_name="ascdump")
def ascdump() -> None:
    """Collect and read the printf, asserts, tensor dumps and timestamps of Ascend NPU kernels."""


def main() -> None:
    # We do no linear algebra, and OpenBLAS would start a thread for each CPU of a host that belongs to the job.
    if sys.argv[1:2] != ["exec"] and "--" not in sys.argv:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # a message is thousands of objects without cycles; let it die before looking for any
    stdout.install()
    try:
        sys.exit(ascdump.main(prog_name="ascdump", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ascdump"
        _fail(f"{error.format_message().rstrip('.')}; see '{command} --help'")
    except AscdumpError as error:
        _fail(str(error))
    except stdout.ReaderLeft:
        sys.exit(128 + signal.SIGPIPE)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # or the exit searches all that was imported for cycles, several times


def _fail(message: str) -> None:
    tell(message)
    sys.exit(2)
