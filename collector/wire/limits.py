"""The most that we accept from a device. docs/formats.md lists these for users."""

MIN_BLOCK = 128
MAX_BLOCK = 128 << 20
MAX_BLOCKS = 4096
MAX_TENSOR = 256 << 20
MAX_DIMS = 8
MAX_ELEMENTS = (1 << 63) - 1
#: Of one printf as rendered, in bytes; it bounds widths and precisions too.
MAX_TEXT = 128 << 10
MAX_ARGUMENTS = 1024
#: How far we look for the first used slot of a linear workspace whose size does not show where its slots are.
MAX_LEADING_ZEROS = 128 << 20
MAX_OPERATOR_HEADER = 4 << 20

#: About how many bytes one batch of records comes from. A batch ends early if wide conversions make more text.
BATCH_BYTES = 256 << 10
BATCH_TEXT = 16 * BATCH_BYTES


class Malformed(Exception):
    """A record's fields contradict each other or pass a limit. It never leaves this package."""
