"""The verdict of `check`, for people and as JUnit XML."""

import signal
from contextlib import suppress
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from collector.analysis.check import CheckResult, Example, FaultFound
from collector.common.text import escape
from collector.model.cores import counted, name_numbered
from collector.output.reports.parts import Report, told, warnings

XML_HEAD = b"<?xml"
_NAMES = {"assert": "failed assert", "nan": "NaN", "inf": "Inf", "loss": "loss", "empty": "output"}


def report(result: CheckResult) -> Report:
    """The first line is the answer."""
    jobs = result["jobs"]
    if result["passed"]:
        absent = [_NAMES[fault] for fault in result["fail_on"] if fault != "empty"]
        records = counted(sum(job["records"] for job in jobs), "record") + f" of {counted(len(jobs), 'job')}"
        yield f"PASSED: {records}" + (f", with no {' or '.join(absent)}" if absent else ""), "green"
    else:
        failing = [describe(it["examples"][0], it) for job in jobs for it in job["faults"] if it["fails"]]
        yield f"FAILED: {[*failing, *filter(None, _failures_of_all(result).values())][0]}", "red"
    for job in jobs:
        if job["faults"]:
            yield ""
            yield f"Job {job['job']}", "cyan"
        for fault in job["faults"]:
            yield f"  {_headline(fault)}{'' if fault['fails'] else ' (allowed)'}"
            yield from (f"    {describe(example)}" for example in fault["examples"])
    if not all(job["passed"] for job in jobs) and (ending := _failures_of_all(result).get("exit status")):
        yield f"Also, {ending}."
    yield from warnings(result["warnings"])


def failed_asserts(result: CheckResult, side: str) -> list[str]:
    """For an answer that compares what was dumped, which a kernel that stopped makes less than it seems."""
    faults = [fault for job in result["jobs"] for fault in job["faults"] if fault["kind"] == "assert"]
    return [f"{side} has {_headline(fault)}: {describe(fault['examples'][0])}" for fault in faults]


def describe(example: Example, fault: FaultFound | None = None) -> str:
    """Such as `rank 13, launch 37, aiv 5: desc 2 (probs) has 4 NaN`."""
    place = ", ".join(filter(None, [*told(rank=example["rank"], launch=example["launch"]), example["core"]]))
    word = " in " if place.startswith("launch") else " on "
    what = word.join(filter(None, [fault and _NAMES[fault["kind"]], place]))
    return ": ".join(filter(None, [what, " ".join(example["text"].split())]))


def _headline(fault: FaultFound) -> str:
    count, kind, ranks = fault["count"], fault["kind"], fault["ranks"]
    what = f"{counted(count, 'tensor')} with {_NAMES[kind]}" if kind in ("nan", "inf") else counted(count, _NAMES[kind])
    return f"{what} on {name_numbered('rank', ranks)}" if ranks else what


def _failures_of_all(result: CheckResult) -> dict[str, str | None]:
    """The checks that are of no one job, each with why it failed, if it did."""
    checks: dict[str, str | None] = {}
    if (status := result["exit_status"]) is not None:
        checks["exit status"] = f"the command exited with {status}" if status else None
        with suppress(ValueError):
            checks["exit status"] = f"the command was ended by {signal.Signals(-status).name}"
    if "empty" in result["fail_on"]:
        checks["output"] = result["empty"] and f"no output: {result['empty']}"
    return checks


def junit(result: CheckResult) -> bytes:
    """A suite for each job, with a case for each thing that it must not have."""
    suites = Element("testsuites", name="ascdump check")
    for job in result["jobs"]:
        suite, found = _element(suites, "testsuite", name=job["job"]), {it["kind"]: it for it in job["faults"]}
        for kind in [kind for kind in result["fail_on"] if kind != "empty"]:
            case = _element(suite, "testcase", classname=job["job"], name=f"no {_NAMES[kind]}")
            if fault := found.get(kind):
                lines = [_headline(fault), *map(describe, fault["examples"])]
                _element(case, "failure", *lines, type=kind, message=describe(fault["examples"][0], fault))
    if checks := _failures_of_all(result):
        suite = _element(suites, "testsuite", name="ascdump")
        for name, failure in checks.items():
            case = _element(suite, "testcase", classname="ascdump", name=name)
            if failure:
                _element(case, "failure", failure, type=name, message=failure)
    return _document(suites)


def junit_error(message: str) -> bytes:
    """For a check that could not be made, so that no earlier verdict stands."""
    suites = Element("testsuites", name="ascdump check")
    case = _element(_element(suites, "testsuite", name="ascdump"), "testcase", classname="ascdump", name="input")
    _element(case, "error", message, message=message)
    return _document(suites)


def _element(parent: Element, tag: str, *lines: str, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: _as_xml(value) for name, value in attributes.items()})
    element.text = "\n".join(map(_as_xml, lines)) or None
    return element


def _as_xml(text: str) -> str:
    """XML cannot hold these characters, even escaped."""
    return escape(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def _document(suites: Element) -> bytes:
    for element in (suites, *suites):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(suites)
    return bytes(tostring(suites, "utf-8", xml_declaration=True)) + b"\n"
