/* The compiled loop under libFuzzer. The first byte of an input chooses the options, as in targets.py. */
#include <assert.h>
#include <stdlib.h>

#include "../../collector/wire/native/loop.h"

/* Each buffer is an allocation of just its size, so that AddressSanitizer sees one byte too many. */
static Out out_of(size_t room) { return (Out){.bytes = malloc(room), .room = room}; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint32_t types[] = {1, 2, 3, 4, 6, 11, 12, 13, 0xF0F00F0F};
    if (!size) return 0;
    uint8_t options = data[0];
    Out input = out_of(size - 1), bounds = out_of(BOUNDS_ROOM(size - 1));
    put(&input, data + 1, size - 1);
    Span buf = {input.bytes, input.size};
    Fields fields = {{(const uint8_t *)"\xa1x\x01", options & 4 ? 3 : 0}, options & 4 ? 1 : 0};
    size_t room = options >> 3 ? 13 * (options >> 3) : 16384;
    Run run = {.simt = options & 1, .takes_tensors = !(options & 2), .core = fields, .marks = fields,
               .n = (uint64_t)options << options % 57, .records = out_of(room), .pieces = out_of(room)};

    /* Python may go on from anywhere after a record that was handed back, even from past the end. */
    for (size_t at = 0; at <= buf.size + 8; at += options & 2 ? 1 : 8) {
        run.records.size = run.pieces.size = run.records.overflowed = run.pieces.overflowed = 0;
        size_t end = pack_records(&run, buf, at, SIZE_MAX);
        assert(end == at ? !run.records.size && !run.pieces.size : end > at && end <= buf.size && run.records.size);
        at = end;
    }
    walk_records(buf, options >> 3, (Span){(const uint8_t *)types, sizeof types}, &bounds);
    assert(!bounds.overflowed);
    free(input.bytes), free(bounds.bytes), free(run.records.bytes), free(run.pieces.bytes);
    return 0;
}
