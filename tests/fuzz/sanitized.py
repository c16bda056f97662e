"""Fuzzes the compiled loop alone, under AddressSanitizer and UBSan. Python then judges every input that was kept."""

import subprocess

from tests.fuzz.engine import ROOT, flags_for, seeded_corpus

_SANITIZERS = ("-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all")


def fuzz(name, seconds):
    from tests.fuzz.targets import TARGETS

    target, program = TARGETS["loop"], ROOT / name / "loop"
    corpus = seeded_corpus(name, target.seeds)
    sources = [path for part in ("wire", "model") for path in ROOT.parent.glob(f"collector/{part}/native/*.c")]
    sources = [path for path in sources if path.name != "module.c"]
    harness = ROOT.parent / "tests/fuzz/loop.c"
    subprocess.run(["clang", "-std=gnu11", "-O1", "-g", *_SANITIZERS, "-o", program, harness, *sources], check=True)
    subprocess.run([program, *flags_for(corpus, seconds), "-use_value_profile=1"], check=True)
    for path in corpus.iterdir():
        try:
            target.run(path.read_bytes())
        except AssertionError as error:
            raise AssertionError(f"Python disagrees on {path}") from error
