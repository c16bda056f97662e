"""Builds the stand-ins for CANN's libraries."""

import subprocess

from tests.support.processes import ROOT, needs

SOURCES = ROOT / "tests/injob/standin"


def build_cann(folder, *flags, compiler="cc"):
    def build(source, output, *options):
        command = [needs(compiler), *flags, "-pthread", SOURCES / source, "-o", folder / output, "-Wl,--no-as-needed"]
        subprocess.run([*command, f"-L{folder}", f"-Wl,-rpath,{folder}", *options], check=True)

    build("driver.c", "libascend_hal.so", "-shared", "-fPIC")
    build("runtime.c", "libruntime.so", "-shared", "-fPIC", "-lascend_hal")
    build("dump.c", "libascend_dump.so", "-shared", "-fPIC", "-lruntime")
    build("job.c", "job", "-lascend_dump", "-lruntime")
    return folder
