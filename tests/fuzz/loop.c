/* The compiled loop under libFuzzer. The first byte of an input chooses the options, as in targets.py. */
#include <assert.h>
#include <stdlib.h>

#include "../../collector/model/native/passages.h"
#include "../../collector/wire/native/loop.h"

/* Each buffer is an allocation of just its size, so that AddressSanitizer sees one byte too many. */
static Out out_of(size_t room) { return (Out){.bytes = malloc(room), .room = room}; }

static Span copy_of(const uint8_t *bytes, size_t size) { return (Span){memcpy(malloc(size), bytes, size), size}; }

static void try_records(uint8_t options, Span buf) {
    static const uint32_t types[] = {1, 2, 3, 4, 6, 11, 12, 13, 0xF0F00F0F};
    Out bounds = out_of(BOUNDS_ROOM(buf.size));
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
    free(bounds.bytes), free(run.records.bytes), free(run.pieces.bytes);
}

/* Four u16 give the ring's length and the limits. The lap before follows, and then the lap. */
static void try_lap(bool resends, Span input) {
    size_t ring = input.size < 8 ? SIZE_MAX : FIELD(uint16_t, input, 0);
    if (input.size < 8 || ring > input.size - 8) return;
    Limits limits = {FIELD(uint16_t, input, 2), FIELD(uint16_t, input, 4), FIELD(uint16_t, input, 6), resends};
    Span old = copy_of(input.bytes + 8, ring), buf = copy_of(input.bytes + 8 + ring, input.size - 8 - ring);
    Resend it;
    Finding finding = find_resend(buf, old, limits, &it);
    assert(finding == UNUSUAL || it.before < buf.size);
    assert(finding != ONE_READING || (it.before < it.w && it.w < it.r && it.r <= it.until && it.until <= buf.size));
    free((void *)old.bytes), free((void *)buf.bytes);
}

/* A u16 gives the size of the records, and their pieces follow. */
static void try_passages(bool has_pieces, Span input) {
    size_t size = input.size < 2 ? SIZE_MAX : FIELD(uint16_t, input, 0);
    if (input.size < 2 || size > input.size - 2) return;
    Span pieces = copy_of(input.bytes + 2 + size, has_pieces ? input.size - 2 - size : 0);
    Message message = {copy_of(input.bytes + 2, size), pieces, has_pieces};
    Passage it = {0};
    Out *columns[] = {&it.text, &it.line_ns, &it.descs, &it.cycles, &it.figures};
    for (size_t at = 0; at < COUNT(columns); at++) *columns[at] = out_of(size);
    for (Place at = {0}, before = at; find_passage(&message, &at, &it) == FOUND; before = at)
        assert(before.record < it.start.record && it.end.record == at.record && at.record < size);
    for (size_t at = 0; at < COUNT(columns); at++) assert(!columns[at]->overflowed), free(columns[at]->bytes);
    free((void *)message.records.bytes), free((void *)pieces.bytes);
}

/* A tap's file, of which cores 0 and 1 of each flag have begun. */
static void try_entries(bool is_cramped, Span buf) {
    TappedCore cores[8];
    for (size_t at = 0; at < COUNT(cores); at++) cores[at] = (TappedCore){at / 2 << 32 | at % 2, at != 3, at, 0, -1};
    Run run = {.records = out_of(is_cramped ? 300 : 16384), .pieces = out_of(is_cramped ? 300 : 16384)};
    for (size_t at = 0; at <= buf.size + 8; at++) {
        run.records.size = run.pieces.size = 0;
        size_t end = pack_entries(&run, buf, at, 0, cores, COUNT(cores));
        assert(!run.records.overflowed && !run.pieces.overflowed);
        assert(end == at ? !run.records.size && !run.pieces.size : end > at && end <= buf.size);
        at = end - (end > at);
    }
    free(run.records.bytes), free(run.pieces.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    Span input = copy_of(data + 1, size - 1);
    if (data[0] >= 0xfe) try_lap(data[0] & 1, input);
    else if (data[0] >= 0xfc) try_passages(data[0] & 1, input);
    else if (data[0] >= 0xfa) try_entries(data[0] & 1, input);
    else try_records(data[0], input);
    free((void *)input.bytes);
    return 0;
}
