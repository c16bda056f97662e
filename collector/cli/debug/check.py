"""`ascdump check`"""

from contextlib import ExitStack
from pathlib import Path

import click

from collector.analysis.check import BY_DEFAULT, FAULTS, CheckResult, parse_faults
from collector.analysis.nonfinite import needs_bytes
from collector.answers.check import check
from collector.cli.shared.files import replacing
from collector.cli.shared.options import path_option
from collector.cli.shared.report import answer
from collector.cli.shared.sources import answer_options, select
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.output.reports.check import XML_HEAD, junit, junit_error, report
from collector.reading.inputs import Storage

_WORDS = "ascdump.check.words"


class _WithCommand(click.Command):
    """Click drops the `--`, which here tells a command from sources."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[_WORDS] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


@click.command(cls=_WithCommand)
@click.argument("sources", metavar="SOURCE... | -- COMMAND...", nargs=-1)
@click.option(
    "--fail-on",
    metavar="LIST",
    multiple=True,
    help=f"Of {', '.join(FAULTS)}. Default: {','.join(BY_DEFAULT)}. +inf adds to that, and -loss takes from it.",
)
@path_option("--junit", "--junit-xml", "junit_path", help="Write JUnit XML too.")
@path_option("--html", "html_path", help="Write a report too, with the evidence, as one file for CI to attach.")
@click.option("--console", is_flag=True, help="With a COMMAND: judge its stdout, as 'exec --console' collects it.")
@click.option("--tap", is_flag=True, help="With a COMMAND: collect as 'exec --tap' does.")
@path_option("--keep", metavar="DIR", help="With a COMMAND: keep its dumps in a folder in DIR.")
@answer_options
def command(
    sources: tuple[str, ...],
    fail_on: tuple[str, ...],
    junit_path: Path | None,
    html_path: Path | None,
    console: bool,
    tap: bool,
    keep: Path | None,
    record_filter: Filter,
    storage: Storage,
    labels: Labels,
    output_format: str,
) -> int:
    """Give the verdict for CI: exit 1 on an assert, NaN, loss or no output.

    SOURCE is a dump file or folder, a log, a pack, an archive, or run:NAME. With -- COMMAND, the job is run and judged
    with no daemon, and it also fails if its exit status is not 0.

    \b
        ascdump check --junit kernels.xml -- python test_kernel.py
    """
    words = click.get_current_context().meta.get(_WORDS)
    if words == [] or bool(words) == bool(sources or storage.state_dir or storage.brokers):
        raise click.UsageError("give either a SOURCE, such as a folder or run:latest, or -- COMMAND")
    route = ["--console"] * console + ["--tap"] * tap
    if (route or keep) and not words:
        raise click.UsageError("--console, --tap and --keep are for -- COMMAND")
    if len(route) > 1:
        raise click.UsageError("--tap and --console would each collect the same output; choose one")
    if html_path and junit_path and html_path.resolve() == junit_path.resolve():
        raise click.UsageError("--html and --junit name the same file; give each its own")
    faults = parse_faults(fail_on)
    result: CheckResult | AscdumpError
    with ExitStack() as stack:
        xml = stack.enter_context(replacing(junit_path, XML_HEAD, "--junit")) if junit_path else None
        html, evidence = None, []
        if html_path:
            from collector.web.report import HTML_HEAD, HtmlReport, error_report

            html = stack.enter_context(replacing(html_path, HTML_HEAD, "--html"))
            evidence.append(HtmlReport(labels, record_filter))
        try:
            status = None
            if words:
                from collector.cli.shared.running import run_job

                folder, status = stack.enter_context(run_job(words, route, keep, quiet=output_format == "json"))
                sources = (str(folder),)
            selection = select(sources, record_filter, storage, data=bool(html) or needs_bytes(labels))
            if words:
                selection.reader.name = f"the dump folder of {Path(words[0]).name}"
                selection.reader.why_empty = "did its kernels print? Some need --console; 'ascdump doctor' can tell"
            result = check(selection, labels, faults, status, evidence)
        except AscdumpError as error:
            result = error
        if xml:
            xml.write(junit_error(str(result)) if isinstance(result, AscdumpError) else junit(result))
        if html:
            html.write(error_report(str(result)) if isinstance(result, AscdumpError) else evidence[0].file(result))
    if isinstance(result, AscdumpError):
        raise result
    answer(output_format, result, report(result))
    return 0 if result["passed"] else 1
