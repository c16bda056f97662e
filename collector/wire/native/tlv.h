/* Framing, as in tlv.py. */
#pragma once

#include "loop.h"

enum { PRINTF = 1, TENSOR = 2, SHAPE = 3, ASSERT = 4, TIMESTAMP = 6, SKIP = 10, LAST_FRAGMENT = 13, MAX_DIMS = 8 };

static inline Span part(Span whole, size_t at, size_t size) { return (Span){whole.bytes + at, size}; }

/* The whole record at `at`, with its head. It is empty if there is none. */
static inline Span record_at(Span buf, size_t at) {
    if (at > buf.size || buf.size - at < 8) return part(buf, 0, 0);
    size_t length = FIELD(uint32_t, buf, at + 4);
    return part(buf, at, length && length % 8 == 0 && length <= buf.size - at - 8 ? 8 + length : 0);
}

static inline uint32_t type_of(Span record) { return record.size ? FIELD(uint32_t, record, 0) : 0; }
