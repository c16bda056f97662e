"""The compiled loop over ordinary records, whose source is in native/. Without it, decoding is only slower."""

try:
    from collector.wire import _loop as compiled
except ImportError:
    compiled = None  # type: ignore[assignment]

__all__ = ["MISSING", "REMEDY", "compiled"]

MISSING = "the compiled decoder is missing, so decoding is many times slower"
REMEDY = "install a C compiler and Python's headers (gcc and python3-dev), then install ascdump again"
