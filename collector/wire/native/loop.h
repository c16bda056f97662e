/* The loop over ordinary records: walk, render, pack.
 *
 * It is only a short cut. Python is the complete decoder, and the loop stops before any record that is damaged, rare,
 * a finding, or dependent on an earlier one. What it does take, it packs to the very bytes that Python would.
 *
 * The input is another user's. Every read is checked against a Span, and every write goes through `put`. Nothing is
 * kept between calls, and only module.c knows of Python. */
#pragma once

#include "../../common/native/span.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "fields are read as the device wrote them"
#endif
#if __FINITE_MATH_ONLY__
#error "-ffast-math would hide every NaN"
#endif

/* Some keys and values of a msgpack map. */
typedef struct {
    Span packed;
    uint8_t count;
} Fields;

/* The loop's task, and what it has done of it. */
typedef struct {
    bool simt, takes_tensors;
    Fields core, marks; /* what stands before each record's `n`, and at its end */
    uint64_t n;
    Out records, pieces;
    size_t printfs, timestamps, tensors;
} Run;

/* Packs the records that start from `at` and before `stop`, while they are ordinary and fit. Returns where they end. */
size_t pack_records(Run *run, Span buf, size_t at, size_t stop);

/* Where one core of a tap's file stands. */
typedef struct {
    uint64_t name; /* its flag << 32 | its id */
    uint64_t takes_tensors, n, expected;
    int64_t latest; /* where the last of its entries that was taken starts */
} TappedCore;

/* Packs the tap's entries from `at`, while each goes on where its core left off and is all ordinary records. It begins
 * none once a third of the room is used. `cores` are in order of name. Returns where the entries end. */
size_t pack_entries(Run *run, Span buf, size_t at, uint32_t life, TappedCore *cores, size_t count);

/* Puts, as int64, the boundaries of the whole records of these u32 `types` that follow one another from `at`. */
void walk_records(Span buf, size_t at, Span types, Out *bounds);
/* Enough for any `size` bytes, since a record has 16 or more. */
#define BOUNDS_ROOM(size) (((size) / 16 + 1) * sizeof(int64_t))

/* What is known of a lap's re-send from outside its bytes, and a reading of it, as in stream/lap.py. */
typedef struct {
    size_t last_w, first_r, last_r;
    bool resends;
} Limits;

typedef struct {
    size_t before, w, r, until, end; /* `before` starts the record before w. `end` is 0 while the lap goes on */
} Resend;

/* stream/usual.py says what each means. */
typedef enum { UNUSUAL, ONE_READING, ENDS_IN_RESEND, UNDECIDED } Finding;

/* `buf` is the file from a lap's start, and `old` the ring as the lap before left it. */
Finding find_resend(Span buf, Span old, Limits limits, Resend *found);

/* `body` runs from a printf's offset field to its end. Returns how much of it the format uses, or 0 to hand it back. */
size_t render_printf(Span body, Out *text);

typedef struct {
    const char *name;
    uint8_t width;
    bool is_float;
} DType;

typedef struct {
    double min, max, mean;
    size_t zeros;
} Stats;

/* NULL for a type that is left to Python. */
const DType *dtype_of(uint32_t code);

/* Of `data`, which holds one or more whole values. False if any is NaN or infinite. */
bool tensor_stats(uint32_t code, Span data, Stats *stats);
