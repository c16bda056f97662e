#include "passages.h"

/* Each `take` reads from the front of `in`, and is false if that is not what stands there. */
#define INLINE __attribute__((always_inline)) static inline

INLINE bool take(Span *in, uint64_t size, Span *taken) {
    if (size > in->size) return false;
    *taken = (Span){in->bytes, size};
    *in = (Span){in->bytes + size, in->size - size};
    return true;
}

INLINE bool take_if(Span *in, const char *bytes, size_t size) {
    Span taken;
    return size <= in->size && !memcmp(in->bytes, bytes, size) && take(in, size, &taken);
}

/* A string literal of under 32 bytes. */
#define WORD(in, word) \
    ((in)->size >= sizeof word && (in)->bytes[0] == 0xa0 + sizeof word - 1 && \
     !memcmp((in)->bytes + 1, word, sizeof word - 1) && take(in, sizeof word, &(Span){0}))

INLINE bool take_big_endian(Span *in, size_t width, uint64_t *value) {
    Span field;
    if (!take(in, width, &field)) return false;
    *value = 0;
    for (size_t at = 0; at < width; at++) *value = *value << 8 | field.bytes[at];
    return true;
}

/* A tag from `first` to `last`, as its distance from `first`. */
INLINE bool take_tag(Span *in, uint8_t first, uint8_t last, uint64_t *distance) {
    if (!in->size || in->bytes[0] < first || in->bytes[0] > last) return false;
    *distance = in->bytes[0] - first;
    return take(in, 1, &(Span){0});
}

INLINE bool take_uint(Span *in, uint64_t *value) {
    return take_tag(in, 0, 0x7f, value) || (take_tag(in, 0xcc, 0xcf, value) && take_big_endian(in, 1 << *value, value));
}

static bool take_double(Span *in, double *value) {
    uint64_t bits;
    return take_if(in, "\xcb", 1) && take_big_endian(in, 8, &bits) && memcpy(value, &bits, sizeof bits);
}

static bool take_number(Span *in, double *value) {
    uint64_t bits, form;
    if (!in->size || in->bytes[0] == 0xcb) return take_double(in, value);
    if (take_tag(in, 0xe0, 0xff, &bits)) return *value = (double)bits - 32, true;
    if (!take_tag(in, 0xd0, 0xd3, &form)) return take_uint(in, &bits) && (*value = bits, true);
    int unused = 64 - (8 << form);
    return take_big_endian(in, 1 << form, &bits) && (*value = (int64_t)(bits << unused) >> unused, true);
}

/* `tag` is that of the form with one byte of length. The two wider forms follow it. */
INLINE bool take_sized(Span *in, uint8_t tag, Span *content) {
    uint64_t size;
    return take_tag(in, tag, tag + 2, &size) && take_big_endian(in, 1 << size, &size) && take(in, size, content);
}

INLINE bool take_text(Span *in, Span *text) {
    uint64_t size;
    return (take_tag(in, 0xa0, 0xbf, &size) ? take(in, size, text) : take_sized(in, 0xd9, text)) && is_utf8(*text);
}

#define UINT(in, key, value) (WORD(in, key) && take_uint(in, value))

static Span from_to(Span from, Span to) { return (Span){from.bytes, from.size - to.size}; }

static bool same(Span a, Span b) { return a.size == b.size && !memcmp(a.bytes, b.bytes, a.size); }

typedef struct {
    enum { PRINTF, STAMP, TENSOR } kind;
    Place start, end;
    /* Its fields as they are packed. `poll` is empty if it has no `poll_us`. */
    Span core, poll, text;
    uint64_t n, block, desc, cycle, entry;
    Form form;
    double figures[5];
} Plain;

/* Returns how many fields it took, or 0. */
static uint64_t take_tensor(Span *in, Plain *it) {
    uint64_t unused, nan, inf, dims;
    Span from = *in, name;
    if (!(UINT(in, "desc", &unused) && WORD(in, "dtype") && take_text(in, &name))) return 0;
    if (!(WORD(in, "position") && take_text(in, &name))) return 0;
    it->form.kind = from_to(from, *in);
    if (!UINT(in, "addr", &unused)) return 0;
    from = *in;
    if (!(UINT(in, "count", &unused) && UINT(in, "block_idx", &it->block))) return 0;
    bool has_shape = WORD(in, "shape");
    if (has_shape && !take_tag(in, 0x90, 0x9f, &dims)) return 0;
    while (has_shape && dims--)
        if (!take_uint(in, &unused)) return 0;
    it->form.layout = from_to(from, *in);
    if (!(WORD(in, "stats") && take_if(in, "\x86", 1) && WORD(in, "min") && take_number(in, &it->figures[2]) &&
          WORD(in, "max") && take_number(in, &it->figures[3]) && WORD(in, "mean") && take_double(in, &it->figures[4]) &&
          UINT(in, "nan", &nan) && UINT(in, "inf", &inf) && UINT(in, "zero", &unused) && !nan && !inf))
        return 0;
    it->figures[1] = it->n;
    return 7 + has_shape;
}

/* It must hold all of this tensor's bytes. */
static bool take_piece(Span *in, const Plain *it) {
    uint64_t offset, total, n;
    Span data, core;
    return take_if(in, "\x86", 1) && UINT(in, "offset", &offset) && UINT(in, "total", &total) && WORD(in, "data") &&
           take_sized(in, 0xc4, &data) && take(in, it->core.size, &core) && UINT(in, "n", &n) && !offset &&
           total == data.size && same(core, it->core) && n == it->n;
}

static bool read_plain(const Message *message, Place at, Plain *it) {
    Span whole = {message->records.bytes + at.record, message->records.size - at.record}, rest = whole, *in = &rest;
    uint64_t fields, own, unused;
    if (!(take_tag(in, 0x80, 0x8f, &fields) && WORD(in, "kind"))) return false;
    if (WORD(in, "printf")) it->kind = PRINTF;
    else if (WORD(in, "timestamp")) it->kind = STAMP;
    else if (WORD(in, "tensor")) it->kind = TENSOR;
    else return false;
    Span from = rest;
    if (!(WORD(in, "core_type") && (WORD(in, "aiv") || WORD(in, "aic")) && UINT(in, "core_id", &unused))) return false;
    it->core = from_to(from, rest);
    if (!UINT(in, "n", &it->n)) return false;
    if (it->kind == TENSOR) own = take_tensor(in, it);
    else if (!UINT(in, "block_idx", &it->block)) return false;
    else if (it->kind == PRINTF) own = 2 * (WORD(in, "text") && take_text(in, &it->text));
    else own = 5 * (UINT(in, "desc", &it->desc) && UINT(in, "cycle", &it->cycle) && UINT(in, "pc", &unused) &&
                    UINT(in, "entry", &it->entry));
    from = rest;
    if (!own || !(fields == 4 + own || (fields == 5 + own && UINT(in, "poll_us", &unused)))) return false;
    it->poll = from_to(from, rest), it->form.example = from_to(whole, rest);
    it->start = at;
    it->end = (Place){message->records.size - rest.size, at.piece, at.count + 1, at.tensors + (it->kind == TENSOR)};
    if (it->kind != TENSOR || !message->has_pieces) return true;
    rest = (Span){message->pieces.bytes + at.piece, message->pieces.size - at.piece};
    if (!take_piece(in, it)) return false;
    it->end.piece = message->pieces.size - rest.size;
    return true;
}

static bool add_line(Passage *passage, const Plain *it) {
    Span text = it->text;
    if (!text.size || memchr(text.bytes, '\n', text.size) != text.bytes + text.size - 1) return false;
    bool has_head = take_if(&text, "[AIV Block", 10) || take_if(&text, "[AIC Block", 10);
    if (passage->text.size && has_head != passage->has_heads) return false;
    passage->has_heads = has_head;
    put(&passage->text, it->text.bytes, it->text.size);
    put(&passage->line_ns, &it->n, sizeof it->n);
    return true;
}

/* Desc 0 may open a launch. */
static bool add_stamp(Passage *passage, const Plain *it) {
    if (!passage->takes_stamps || it->entry != passage->entry || it->cycle < passage->cycle || !it->desc) return false;
    passage->cycle = it->cycle;
    put(&passage->descs, &it->desc, sizeof it->desc);
    put(&passage->cycles, &it->cycle, sizeof it->cycle);
    return true;
}

static bool add_tensor(Passage *passage, Plain *it) {
    size_t at = 0;
    while (at < passage->form_count &&
           !(same(passage->forms[at].kind, it->form.kind) && same(passage->forms[at].layout, it->form.layout)))
        at++;
    if (at == MOST_FORMS) return false;
    if (at == passage->form_count) passage->forms[passage->form_count++] = it->form;
    passage->forms[at].dumps++, it->figures[0] = at;
    put(&passage->figures, it->figures, sizeof it->figures);
    return true;
}

static bool add(Passage *passage, Plain *it) {
    if (it->kind == PRINTF && !add_line(passage, it)) return false;
    if (it->kind == STAMP && !add_stamp(passage, it)) return false;
    if (it->kind == TENSOR && !add_tensor(passage, it)) return false;
    passage->end = it->end, passage->last_n = it->n;
    return true;
}

static void begin_after(Passage *passage, const Plain *leader) {
    passage->start = passage->end = leader->end;
    passage->text.size = passage->line_ns.size = passage->descs.size = passage->cycles.size = passage->figures.size = 0;
    passage->form_count = 0, passage->has_heads = false;
    passage->takes_stamps = leader->kind == STAMP, passage->entry = leader->entry, passage->cycle = leader->cycle;
}

Outcome find_passage(const Message *message, Place *at, Passage *passage) {
    Plain pair[2] = {0}, *it = pair, *next = pair + 1;
    if (!read_plain(message, *at, it)) return NOT_PLAIN;
    for (bool is_open = false;;) {
        bool is_last = it->end.record == message->records.size;
        if (!is_last && !read_plain(message, it->end, next)) return NOT_PLAIN;
        bool goes_on = !is_last && it->block == next->block && same(it->core, next->core) && same(it->poll, next->poll);
        if (!(is_open && goes_on && add(passage, it))) {
            if (is_open && passage->end.count - passage->start.count >= SHORTEST) return *at = it->start, FOUND;
            if (is_last) return *at = it->end, at->piece == message->pieces.size ? NO_MORE : NOT_PLAIN;
            begin_after(passage, it);
            is_open = goes_on;
        }
        Plain *spare = it;
        it = next, next = spare;
    }
}
