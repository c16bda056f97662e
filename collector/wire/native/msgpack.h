/* Writes msgpack in its shortest form, as msgspec does. */
#pragma once

#include "loop.h"

/* A string literal of under 32 bytes. */
#define PACK_WORD(out, word) (put_byte(out, 0xa0 | (sizeof word - 1)), put(out, word, sizeof word - 1))

static inline void pack_tagged(Out *out, uint8_t tag, uint64_t value, size_t width) {
    uint64_t big_endian = __builtin_bswap64(value << (64 - 8 * width));
    put_byte(out, tag);
    put(out, &big_endian, width);
}

static inline void pack_uint(Out *out, uint64_t value) {
    if (value < 0x80) put_byte(out, value);
    else if (value <= UINT8_MAX) pack_tagged(out, 0xcc, value, 1);
    else if (value <= UINT16_MAX) pack_tagged(out, 0xcd, value, 2);
    else if (value <= UINT32_MAX) pack_tagged(out, 0xce, value, 4);
    else pack_tagged(out, 0xcf, value, 8);
}

/* `value` is at least INT32_MIN. */
static inline void pack_int(Out *out, int64_t value) {
    if (value >= 0) pack_uint(out, value);
    else if (value >= -32) put_byte(out, value);
    else if (value >= INT8_MIN) pack_tagged(out, 0xd0, value, 1);
    else if (value >= INT16_MIN) pack_tagged(out, 0xd1, value, 2);
    else pack_tagged(out, 0xd2, value, 4);
}

static inline void pack_double(Out *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    pack_tagged(out, 0xcb, bits, 8);
}

/* `tag` is that of the form with one byte of length. The two wider forms follow it. */
static inline void pack_sized(Out *out, uint8_t tag, Span content) {
    if (content.size <= UINT8_MAX) pack_tagged(out, tag, content.size, 1);
    else if (content.size <= UINT16_MAX) pack_tagged(out, tag + 1, content.size, 2);
    else pack_tagged(out, tag + 2, content.size, 4);
    put(out, content.bytes, content.size);
}

static inline void pack_bytes(Out *out, Span bytes) { pack_sized(out, 0xc4, bytes); }

static inline void pack_text(Out *out, Span text) {
    if (text.size >= 32) {
        pack_sized(out, 0xd9, text);
    } else {
        put_byte(out, 0xa0 | text.size);
        put(out, text.bytes, text.size);
    }
}

static inline void pack_name(Out *out, const char *name) {
    pack_text(out, (Span){(const uint8_t *)name, strlen(name)});
}

static inline void pack_map(Out *out, size_t count) {
    if (count < 16) put_byte(out, 0x80 | count);
    else pack_tagged(out, 0xde, count, 2);
}

/* An array of fewer than 16. */
static inline void pack_u32s(Out *out, Span values) {
    put_byte(out, 0x90 | values.size / 4);
    for (size_t at = 0; at + 4 <= values.size; at += 4) pack_uint(out, FIELD(uint32_t, values, at));
}
