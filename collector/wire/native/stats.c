/* Statistics of the common types of tensor, to the same last bit as tensors/stats.py. */
#include <math.h>

#include "loop.h"

/* Value i is added to sum i % LANES, and then the sums in order. The compiler can do that with vectors. */
enum { LANES = 32 };
enum { FLOAT32 = 0, FLOAT16, INT8, INT32, UINT8, INT16 = 6, UINT16, UINT32, BFLOAT16 = 27 };

static const DType DTYPES[] = {
    [FLOAT32] = {"float32", 4, true}, [FLOAT16] = {"float16", 2, true}, [BFLOAT16] = {"bfloat16", 2, true},
    [INT8] = {"int8", 1, false},      [INT16] = {"int16", 2, false},    [INT32] = {"int32", 4, false},
    [UINT8] = {"uint8", 1, false},    [UINT16] = {"uint16", 2, false},  [UINT32] = {"uint32", 4, false},
};

const DType *dtype_of(uint32_t code) { return code < COUNT(DTYPES) && DTYPES[code].name ? &DTYPES[code] : NULL; }

static inline float from_bits(uint32_t bits) { return ((union { uint32_t bits; float value; }){bits}).value; }

static inline float from_bfloat16(uint32_t bits) { return from_bits(bits << 16); }

/* Without a branch. A subnormal is read as if it had a leading 1, which is then subtracted; a NaN stays non-finite. */
static inline float from_float16(uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    uint32_t subnormal = -(uint32_t)(magnitude < 0x400), special = -(uint32_t)(magnitude >= 0x7c00);
    uint32_t wide = ((magnitude << 13) + (112u << 23) + (subnormal & 1u << 23)) | (special & 255u << 23);
    return from_bits(sign | wide) - from_bits(sign | (subnormal & 113u << 23));
}

static inline void widen(uint32_t code, Span data, size_t first, size_t count, double values[LANES]) {
#define EACH(type, convert) \
    for (size_t lane = 0; lane < count; lane++) values[lane] = convert(FIELD(type, data, (first + lane) * sizeof(type)))
    switch (code) {
    case FLOAT32: EACH(float, ); break;
    case FLOAT16: EACH(uint16_t, from_float16); break;
    case BFLOAT16: EACH(uint16_t, from_bfloat16); break;
    case INT8: EACH(int8_t, ); break;
    case INT16: EACH(int16_t, ); break;
    case INT32: EACH(int32_t, ); break;
    case UINT8: EACH(uint8_t, ); break;
    case UINT16: EACH(uint16_t, ); break;
    default: EACH(uint32_t, ); break;
    }
}

bool tensor_stats(uint32_t code, Span data, Stats *stats) {
    size_t count = data.size / DTYPES[code].width;
    double values[LANES], sums[LANES] = {0}, zeros[LANES] = {0}, lows[LANES], highs[LANES];
    for (size_t lane = 0; lane < LANES; lane++) lows[lane] = INFINITY, highs[lane] = -INFINITY;
    for (size_t first = 0; first < count; first += LANES) {
        size_t lanes = count - first < LANES ? count - first : LANES;
        widen(code, data, first, lanes, values);
        for (size_t lane = 0; lane < lanes; lane++) {
            double value = values[lane];
            sums[lane] += value;
            zeros[lane] += value == 0 ? 1.0 : 0.0;
            lows[lane] = lows[lane] < value ? lows[lane] : value;
            highs[lane] = highs[lane] > value ? highs[lane] : value;
        }
    }
    for (size_t lane = 1; lane < LANES; lane++) {
        sums[0] += sums[lane], zeros[0] += zeros[lane];
        lows[0] = lows[0] < lows[lane] ? lows[0] : lows[lane];
        highs[0] = highs[0] > highs[lane] ? highs[0] : highs[lane];
    }
    /* Adding 0 turns -0 into 0. No sum of finite values this narrow overflows. */
    *stats = (Stats){lows[0] + 0.0, highs[0] + 0.0, sums[0] / count, zeros[0]};
    return isfinite(sums[0]);
}
