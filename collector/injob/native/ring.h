/* The layout of one core's block, and the walk over its records.
 *
 *     0: head | 56: read info | 80: the ring, L bytes | 80 + L: write info
 *
 * An AIC or AIV ring keeps r and w in 0..L. A SIMT or AICPU ring has slots: r and w only grow, and records straddle its
 * end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum { FLAG_AIV = 1, FLAG_SIMT = 2, FLAG_AICPU = 3, BLOCK_OVERHEAD = 104 };
enum { TYPE_SHAPE = 3, TYPE_WRITE_INFO = 8, TYPE_READ_INFO = 9, TYPE_SKIP = 10 };
#define TYPE_WAIT 0xF0A55A0Fu

typedef struct {
    uint32_t block_length, core_id, cores, ring_length;
    uint16_t magic, flag;
    uint8_t rest[36];
} Head;

typedef struct {
    uint32_t type, length;
} Tlv;

typedef struct {
    Tlv tlv;
    uint64_t offset, pack_idx;
} Info;

typedef struct {
    Head head;
    Info read_info;
    uint8_t ring[];
} Block;

/* What the runtime gives to the callback of rtRegisterParseDfxInfoFunc. */
typedef struct {
    const Block *block;
    uint64_t length, read, write;
    uint32_t core_type, core_id, device;
} Param;

typedef void (*Parser)(const Param *, uint64_t *consumed);

/* A stretch of one ring. Offsets are taken modulo its length, which is a multiple of 8 as they are. */
typedef struct {
    const uint8_t *ring;
    uint64_t length, start, end;
} Span;

static inline bool has_slots(const Block *block) {
    return block->head.flag == FLAG_SIMT || block->head.flag == FLAG_AICPU;
}

static inline Tlv tlv_at(Span span, uint64_t offset) {
    Tlv tlv;
    memcpy(&tlv, span.ring + offset % span.length, sizeof tlv);
    return tlv;
}

/* How much of `span` lies before the ring's end. The rest is at offset 0. */
static inline uint64_t before_end(Span span) {
    return MIN(span.end - span.start, span.length - span.start % span.length);
}

static inline bool is_record(Tlv tlv) { return tlv.type != TYPE_SHAPE && tlv.type != TYPE_SKIP; }
