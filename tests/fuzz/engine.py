"""Hands one target to atheris. Nothing of ours may be imported before this instruments it."""

import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / ".fuzz"


def fuzz(name, seconds):
    import atheris
    import numpy  # noqa: F401 (loaded first, so that it is not instrumented)

    with atheris.instrument_imports(include=["collector"]):
        import collector.tensors.stats  # noqa: F401 (the parser would load it later, uninstrumented)
        from tests.fuzz.targets import TARGETS

    warnings.simplefilter("error")
    atheris.Setup([name, *flags_for(seeded_corpus(name, TARGETS[name].seeds), seconds)], TARGETS[name].run)
    atheris.Fuzz()


def seeded_corpus(name, seeds):
    corpus = ROOT / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    return corpus


def flags_for(corpus, seconds):
    flags = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=8192", "-verbosity=0", "-print_final_stats=1"]
    return [str(corpus), f"-artifact_prefix={corpus.parent}/", *flags]
