/* The types of record that the loop takes. tlv.py and bodies.py say what their bytes mean. */
#include "msgpack.h"
#include "tlv.h"

enum { MAX_TEXT = 4096 };
#define SIMT_PRINTF 0xF0F00F0Fu
/* With this many unused bytes, a record's length may have taken in the next. */
enum { SUSPECT_PADDING = 32 };

#define UINT_FIELD(out, key, value) (PACK_WORD(out, key), pack_uint(out, value))

static const char *const POSITIONS[] = {"GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF", "REG"};

static void put_identity(const Run *run, Out *out) {
    put(out, run->core.packed.bytes, run->core.packed.size);
    UINT_FIELD(out, "n", run->n);
}

__attribute__((always_inline)) static inline Out *begin(Run *run, const char *kind, size_t own_fields) {
    Out *out = &run->records;
    pack_map(out, 2 + run->core.count + own_fields + run->marks.count);
    PACK_WORD(out, "kind");
    pack_name(out, kind);
    put_identity(run, out);
    return out;
}

static bool pack_printf(Run *run, Span record) {
    uint8_t room[MAX_TEXT];
    Out rendered = {.bytes = room, .room = sizeof room};
    size_t field = run->simt ? 48 : 16;
    if (record.size < field + 16) return false;
    size_t used = render_printf(part(record, field, record.size - field), &rendered);
    Span text = {room, rendered.size};
    if (!used || rendered.overflowed || record.size - field - used >= SUSPECT_PADDING || !is_utf8(text)) return false;

    Out *out = begin(run, "printf", run->simt ? 3 : 2);
    if (!run->simt) UINT_FIELD(out, "block_idx", FIELD(uint32_t, record, 8));
    PACK_WORD(out, "text"), pack_text(out, text);
    if (run->simt) {
        PACK_WORD(out, "block"), pack_u32s(out, part(record, 8, 12));
        PACK_WORD(out, "thread"), pack_u32s(out, part(record, 20, 12));
    }
    return true;
}

static bool pack_timestamp(Run *run, Span record) {
    if (record.size != 48) return false;
    Out *out = begin(run, "timestamp", 5);
    UINT_FIELD(out, "block_idx", FIELD(uint16_t, record, 12));
    UINT_FIELD(out, "desc", FIELD(uint32_t, record, 8));
    UINT_FIELD(out, "cycle", FIELD(uint64_t, record, 16));
    UINT_FIELD(out, "pc", FIELD(uint64_t, record, 24));
    UINT_FIELD(out, "entry", FIELD(uint64_t, record, 32));
    return true;
}

/* At `at` stand a count and MAX_DIMS sizes. If the count is not 0, they replace `dims`. */
static bool read_dims(Span record, size_t at, Span *dims) {
    size_t count = FIELD(uint32_t, record, at);
    int64_t elements = 1;
    if (count > MAX_DIMS) return false;
    for (size_t index = 1; index <= count; index++)
        if (__builtin_mul_overflow(elements, FIELD(uint32_t, record, at + 4 * index), &elements)) return false;
    if (count) *dims = part(record, at + 4, 4 * count);
    return true;
}

static void pack_stats(Out *out, const DType *dtype, const Stats *stats) {
    pack_map(out, 6);
    PACK_WORD(out, "min"), dtype->is_float ? pack_double(out, stats->min) : pack_int(out, stats->min);
    PACK_WORD(out, "max"), dtype->is_float ? pack_double(out, stats->max) : pack_int(out, stats->max);
    PACK_WORD(out, "mean"), pack_double(out, stats->mean);
    UINT_FIELD(out, "nan", 0);
    UINT_FIELD(out, "inf", 0);
    UINT_FIELD(out, "zero", stats->zeros);
}

/* `shape` is the record that came just before, or is empty. */
static bool pack_tensor(Run *run, Span shape, Span record) {
    if (!run->takes_tensors || type_of(record) != TENSOR || record.size < 72) return false;
    uint32_t code = FIELD(uint32_t, record, 12), size = FIELD(uint32_t, record, 68);
    uint16_t position = FIELD(uint16_t, record, 24);
    const DType *dtype = dtype_of(code);
    if (!dtype || position >= COUNT(POSITIONS) || !size || size % dtype->width) return false;
    if (size > record.size - 72 || record.size - 72 - size >= SUSPECT_PADDING) return false;
    Span dims = part(record, 0, 0), data = part(record, 72, size);
    if (shape.size && (shape.size != 48 || !read_dims(shape, 8, &dims))) return false;
    if (!read_dims(record, 28, &dims)) return false;
    Stats stats;
    if (size > run->pieces.room - run->pieces.size || !tensor_stats(code, data, &stats)) return false;

    Out *out = begin(run, "tensor", dims.size ? 8 : 7);
    UINT_FIELD(out, "desc", FIELD(uint32_t, record, 16));
    PACK_WORD(out, "dtype"), pack_name(out, dtype->name);
    PACK_WORD(out, "position"), pack_name(out, POSITIONS[position]);
    UINT_FIELD(out, "addr", FIELD(uint32_t, record, 8));
    UINT_FIELD(out, "count", size / dtype->width);
    UINT_FIELD(out, "block_idx", FIELD(uint16_t, record, 26));
    if (dims.size) PACK_WORD(out, "shape"), pack_u32s(out, dims);
    PACK_WORD(out, "stats"), pack_stats(out, dtype, &stats);

    out = &run->pieces;
    pack_map(out, 4 + run->core.count);
    UINT_FIELD(out, "offset", 0);
    UINT_FIELD(out, "total", size);
    PACK_WORD(out, "data"), pack_bytes(out, data);
    put_identity(run, out);
    return true;
}

size_t pack_records(Run *run, Span buf, size_t at, size_t stop) {
    while (at < stop) {
        size_t records_size = run->records.size, pieces_size = run->pieces.size, *count = NULL;
        Span record = record_at(buf, at), shape = part(buf, 0, 0);
        uint32_t type = type_of(record);
        if (type == (run->simt ? SIMT_PRINTF : PRINTF)) {
            if (pack_printf(run, record)) count = &run->printfs;
        } else if (type == TIMESTAMP && !run->simt) {
            if (pack_timestamp(run, record)) count = &run->timestamps;
        } else if (!run->simt) {
            if (type == SHAPE) shape = record, record = record_at(buf, at + shape.size);
            if (pack_tensor(run, shape, record)) count = &run->tensors;
        }
        put(&run->records, run->marks.packed.bytes, run->marks.packed.size);
        if (!count || run->records.overflowed || run->pieces.overflowed) {
            run->records.size = records_size, run->pieces.size = pieces_size;
            break;
        }
        ++*count, run->n++;
        at += shape.size + record.size;
    }
    return at;
}

static bool is_among(uint32_t type, Span types) {
    for (size_t at = 0; at + 4 <= types.size; at += 4)
        if (FIELD(uint32_t, types, at) == type) return true;
    return false;
}

void walk_records(Span buf, size_t at, Span types, Out *bounds) {
    for (;;) {
        int64_t bound = at;
        put(bounds, &bound, sizeof bound);
        Span record = record_at(buf, at);
        if (!record.size || !is_among(type_of(record), types)) return;
        at += record.size;
    }
}
