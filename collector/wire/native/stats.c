/* Statistics of the common types of tensor, to the same last bit as tensors/stats.py. */
#include <math.h>

#include "loop.h"

/* Value i is added to sum i % LANES, and then the sums in order. The compiler can do that with vectors. */
enum { LANES = 32 };
enum { FLOAT32 = 0, FLOAT16, INT8, INT32, UINT8, INT16 = 6, UINT16, UINT32, BFLOAT16 = 27 };

#define FLOAT16_SCALE 0x1p112
#define FLOAT16_MAX 65504
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

static const DType DTYPES[] = {
    [FLOAT32] = {"float32", 4, true}, [FLOAT16] = {"float16", 2, true}, [BFLOAT16] = {"bfloat16", 2, true},
    [INT8] = {"int8", 1, false},      [INT16] = {"int16", 2, false},    [INT32] = {"int32", 4, false},
    [UINT8] = {"uint8", 1, false},    [UINT16] = {"uint16", 2, false},  [UINT32] = {"uint32", 4, false},
};

const DType *dtype_of(uint32_t code) { return code < COUNT(DTYPES) && DTYPES[code].name ? &DTYPES[code] : NULL; }

static inline float from_bits(uint32_t bits) { return ((union { uint32_t bits; float value; }){bits}).value; }

static inline float from_bfloat16(uint32_t bits) { return from_bits(bits << 16); }

/* The same fields in a float, whose exponent has a greater bias: it is the value / FLOAT16_SCALE, even if subnormal. */
static inline float from_float16(uint32_t bits) { return from_bits((uint32_t)(int16_t)bits << 13 & 0x8fffffff); }

/* `wide` holds any value of `type` exactly. Adding 0 turns -0 into 0. */
#define STATS_OF(type, wide, widen) ({                                                         \
    size_t count = data.size / sizeof(type);                                                   \
    double sums[LANES] = {0};                                                                  \
    uint32_t zeros[LANES] = {0};                                                               \
    wide lows[LANES], highs[LANES], start = widen(FIELD(type, data, 0));                       \
    for (size_t lane = 0; lane < LANES; lane++) lows[lane] = highs[lane] = start;              \
    for (size_t first = 0; first < count; first += LANES) {                                    \
        size_t lanes = LEAST(count - first, LANES);                                            \
        for (size_t lane = 0; lane < lanes; lane++) {                                          \
            wide value = widen(FIELD(type, data, (first + lane) * sizeof(type)));              \
            sums[lane] += value, zeros[lane] += value == 0;                                    \
            lows[lane] = LEAST(lows[lane], value), highs[lane] = MOST(highs[lane], value);     \
        }                                                                                      \
    }                                                                                          \
    for (size_t lane = 1; lane < LANES; lane++) {                                              \
        sums[0] += sums[lane], zeros[0] += zeros[lane];                                        \
        lows[0] = LEAST(lows[0], lows[lane]), highs[0] = MOST(highs[0], highs[lane]);          \
    }                                                                                          \
    (Stats){lows[0] + 0.0, highs[0] + 0.0, sums[0] / count, zeros[0]};                         \
})

/* A NaN or an infinity reads as a number beyond FLOAT16_MAX. Scaling by a power of two changes no rounding. */
static bool float16_stats(Span data, Stats *stats) {
    static volatile float subnormal = 0x1p-140f;
    if (subnormal == 0) return false; /* another library has set the CPU to take subnormals for 0 */
    Stats small = STATS_OF(uint16_t, float, from_float16);
    *stats = (Stats){small.min * FLOAT16_SCALE, small.max * FLOAT16_SCALE, small.mean * FLOAT16_SCALE, small.zeros};
    return stats->min >= -FLOAT16_MAX && stats->max <= FLOAT16_MAX;
}

bool tensor_stats(uint32_t code, Span data, Stats *stats) {
    switch (code) {
    case FLOAT32: *stats = STATS_OF(float, float, ); break;
    case FLOAT16: return float16_stats(data, stats);
    case BFLOAT16: *stats = STATS_OF(uint16_t, float, from_bfloat16); break;
    case INT8: *stats = STATS_OF(int8_t, float, ); break;
    case INT16: *stats = STATS_OF(int16_t, float, ); break;
    case INT32: *stats = STATS_OF(int32_t, int32_t, ); break;
    case UINT8: *stats = STATS_OF(uint8_t, float, ); break;
    case UINT16: *stats = STATS_OF(uint16_t, float, ); break;
    case UINT32: *stats = STATS_OF(uint32_t, uint32_t, ); break;
    default: return false;
    }
    return isfinite(stats->mean); /* no sum of finite values this narrow overflows */
}
