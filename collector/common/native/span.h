/* Bytes to read, and room to write, each with its bounds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Span;

/* The caller has checked that the field lies in the span. */
#define FIELD(type, span, at) ({ type field_; memcpy(&field_, (span).bytes + (at), sizeof field_); field_; })

typedef struct {
    uint8_t *bytes;
    size_t size, room;
    bool overflowed; /* something was left out, so what is here must not be used */
} Out;

/* Most pieces are shorter than a call to libc is worth. Two moves that overlap copy from `step` to twice as much. */
#define COPY_BOTH_ENDS(step) (memcpy(to, from, step), memcpy(to + size - step, from + size - step, step))

__attribute__((always_inline)) static inline void put(Out *out, const void *bytes, size_t size) {
    if (size > out->room - out->size) {
        out->overflowed = true;
        return;
    }
    const uint8_t *from = bytes;
    uint8_t *to = out->bytes + out->size;
    out->size += size;
    if (__builtin_constant_p(size) || size > 32) memcpy(to, from, size);
    else if (size >= 16) COPY_BOTH_ENDS(16);
    else if (size >= 8) COPY_BOTH_ENDS(8);
    else if (size >= 4) COPY_BOTH_ENDS(4);
    else if (size) to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
}

static inline void put_byte(Out *out, uint8_t byte) { put(out, &byte, 1); }

static inline bool is_utf8(Span text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint8_t all = 0;
    for (size_t at = 0; at < text.size; at++) all |= text.bytes[at];
    for (size_t at = 0; all >= 0x80 && at < text.size;) {
        uint32_t point = text.bytes[at++];
        if (point < 0x80) continue;
        size_t more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
        if (point < 0xc0 || point >= 0xf8 || more > text.size - at) return false;
        point &= 0x3f >> more;
        for (size_t end = at + more; at < end; at++) {
            if (text.bytes[at] >> 6 != 2) return false;
            point = point << 6 | (text.bytes[at] & 0x3f);
        }
        if (point < least[more] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) return false;
    }
    return true;
}
