/* Finds the re-send of a usual lap. stream/lap.py says what a reading is, and is the whole search.
 *
 * This counts every reading that the whole search could give, and perhaps more. It names one only if there is no
 * other, and the whole search would surely give it too. All offsets are multiples of 8. */
#include <stdlib.h>

#include "tlv.h"

enum { PADDINGS = 6, PADDING_WITHIN = 4096, MAX_TRACKS = 16, MAX_PAIRS = 1 << 17 };

/* Whole records from `first` to `last`. `marks` has `mark` for each word at which one of them starts or ends. */
typedef struct {
    enum { END, SKIPPED, BROKEN, STRANGE } stop;
    size_t first, last, reach;
    uint8_t *marks, mark;
} Track;

/* The bytes from `equal` to `r` are those of the lap before. A re-send that ends there may begin from `least_w`. */
typedef struct {
    uint32_t r, equal, least_w;
} Candidate;

typedef struct {
    Span buf, old;
    Limits limits;
    Track ours, olds, rest; /* from the lap's start, in the lap before, and from an r */
    Candidate *candidates;
    size_t candidate_count, last_r_on_rest;
    size_t longest_end; /* of the longest stretch that holds whole old records */
    bool goes_by_padding;
    size_t readings, least_w, least_r;
    Resend latest;
} Search;

/* Beyond the span, all is zeros. */
static uint64_t word(Span span, size_t at) {
    return at < span.size && span.size - at >= 8 ? FIELD(uint64_t, span, at) : 0;
}

static bool is_fragment(uint32_t type) { return type > SKIP && type <= LAST_FRAGMENT; }

static bool is_type(uint32_t type) {
    return (type >= PRINTF && type <= ASSERT) || type == TIMESTAMP || is_fragment(type);
}

static size_t size_at(Span span, size_t at) { return is_type(word(span, at)) ? 8 + (word(span, at) >> 32) : 0; }

static bool is_plausible(Span record) {
    uint32_t type = type_of(record);
    uint64_t offset = word(record, 16);
    if (type == PRINTF || type == ASSERT) return offset % 8 == 0 && offset >= 8 && offset < record.size - 16;
    if (type != TENSOR)
        return record.size == 48 && (type == TIMESTAMP || (type == SHAPE && (uint32_t)word(record, 8) <= MAX_DIMS));
    size_t dims = word(record, 24) >> 32, size = word(record, 64) >> 32;
    return record.size >= 72 && dims <= MAX_DIMS && (!size || record.size - 72 - size < 32);
}

static void follow(Track *track, Span span, size_t at, size_t ring) {
    Span record;
    track->first = at, track->mark++;
    for (; track->marks[at / 8] = track->mark, is_plausible(record = record_at(span, at)); at += record.size) continue;
    uint32_t type = word(span, at), length = word(span, at) >> 32;
    track->last = at, track->reach = at + 8 + length;
    if (is_type(type_of(record)))
        track->stop = is_fragment(type) || is_type(type_of(record_at(span, track->reach))) ? STRANGE : BROKEN;
    else if (at == span.size || (is_type(type) && length < ring && track->reach > span.size)) track->stop = END;
    else if (type == SKIP && at >= ring && word(span, at - ring) == word(span, at)) track->stop = STRANGE; /* old? */
    else track->stop = type == SKIP && length % 8 == 0 && length >= 8 && length < ring - 8 ? SKIPPED : BROKEN;
}

static bool is_on(const Track *track, size_t at) { return at <= track->last && track->marks[at / 8] == track->mark; }

/* The last boundary before `at`, or else the first. */
static size_t bound_before(const Track *track, size_t at) {
    if (at > track->last) return track->last;
    while (at > track->first && !is_on(track, at -= 8)) continue;
    return at;
}

/* Where the stretch that equals the lap before, up to `at`, begins. It looks no further back than `least`. */
static size_t equal_from(const Search *it, size_t least, size_t at) {
    if (at > it->buf.size || at > it->old.size) return at;
    if (!memcmp(it->buf.bytes + least, it->old.bytes + least, at - least)) return least;
    while (at - least > 256 && !memcmp(it->buf.bytes + at - 256, it->old.bytes + at - 256, 256)) at -= 256;
    while (word(it->buf, at - 8) == word(it->old, at - 8)) at -= 8;
    return at;
}

/* Where the 8 unwritten bytes after a scalar printf's format are, or 0. */
static size_t padding_of(Span buf, size_t at) {
    Span record = record_at(buf, at);
    size_t size = record.size < PADDING_WITHIN ? record.size : PADDING_WITHIN, format = 16 + word(record, 16);
    if ((type_of(record) != PRINTF && type_of(record) != ASSERT) || format >= size || size - format < 11) return 0;
    const uint8_t *text = record.bytes + format, *nul = memchr(text, 0, size - format);
    if (memcmp(text, "[AIV Block ", 11) && memcmp(text, "[AIC Block ", 11)) return 0;
    return nul && record.bytes + size - nul > 8 ? nul + 1 - buf.bytes : 0;
}

/* Whether the padding of up to `count` records from `at` is what lay `shift` bytes before it. */
static bool inherits(const Search *it, size_t at, size_t until, size_t count, size_t shift) {
    for (; at < until && count--; at += size_at(it->buf, at)) {
        size_t padding = padding_of(it->buf, at), place = padding - shift;
        if (padding && place + 8 <= it->old.size && word(it->buf, padding) != word(it->old, place)) return false;
    }
    return true;
}

static bool may_be_torn(const Search *it, size_t w, Candidate end) {
    size_t size = size_at(it->buf, end.r);
    if (end.r == it->buf.size) return true;
    if (w + size < end.equal || w + size >= end.r) return false;
    for (size_t at = w ? 0 : 8; at < size && end.r + at < it->buf.size; at++) {
        uint8_t byte = it->buf.bytes[w + at];
        if (byte && byte != it->buf.bytes[end.r + at] && byte != it->old.bytes[w + at]) return false;
    }
    return true;
}

static bool is_left_over(const Search *it, size_t start, size_t end) {
    size_t last = end < it->buf.size ? end : it->buf.size;
    return last <= start || word(it->buf, last - 8) == word(it->old, last - 8 - (end - it->old.size));
}

static void count(Search *it, size_t w, size_t r, size_t until, size_t end) {
    if (it->goes_by_padding && !(inherits(it, r, until, PADDINGS, r - w) &&
                                 inherits(it, it->last_r_on_rest, until, PADDINGS, r - w)))
        return;
    it->readings++, it->latest = (Resend){.w = w, .r = r, .until = until, .end = end};
    if (w < it->least_w) it->least_w = w;
    if (r < it->least_r) it->least_r = r;
}

/* With this re-send, the lap ends in a SKIP, is filled exactly, leaves 8 bytes unused, or goes on. */
static void count_endings(Search *it, const Track *track, bool has_skip, size_t w, size_t r) {
    size_t ring = it->old.size, end = ring + r - w;
    if (has_skip && end == track->reach) count(it, w, r, track->last, end);
    if (has_skip && end + ring > track->reach) return;
    if (is_on(track, end)) count(it, w, r, end, end);
    bool may_be_unused = is_on(track, end - 8) && (size_at(it->old, ring - 8) || end - 8 == track->last);
    if (may_be_unused && end <= it->buf.size && is_left_over(it, end - 8, end)) count(it, w, r, end - 8, end);
    if (track->stop == END && end >= track->reach) count(it, w, r, track->last, 0);
}

static bool ends_in_skip(const Search *it, const Track *track) {
    return track->stop == SKIPPED && is_left_over(it, track->last + 8, track->reach);
}

static void find_candidates(Search *it) {
    size_t longest = 0, equal = 0, w = 0;
    for (size_t at = 0, r; at < it->olds.last && (r = at + size_at(it->old, at)) <= it->buf.size; at = r) {
        size_t from = equal_from(it, at, r);
        if (from > at) equal = from;
        else if (r - equal > longest) longest = r - equal, it->longest_end = r;
        while (w < it->ours.last && w + size_at(it->buf, w) < equal) w += size_at(it->buf, w);
        size_t next = w < equal ? w + (size_at(it->buf, w) ?: 8) : w;
        bool fits = (equal <= next && next < r) || (equal <= w + 8 && w + 8 < r);
        if (fits && r >= it->limits.first_r && r <= it->limits.last_r && w <= it->limits.last_w)
            it->candidates[it->candidate_count++] = (Candidate){r, equal, w};
    }
}

/* Counts the readings whose r is on `rest`, and keeps the other candidates. False if there are too many pairs. */
static bool count_on_rest(Search *it) {
    size_t total = it->candidate_count, pairs = 0, ring = it->old.size, reach = it->rest.reach;
    bool has_skip = ends_in_skip(it, &it->rest);
    for (size_t index = 0; index < total; index++)
        if (is_on(&it->rest, it->candidates[index].r)) it->last_r_on_rest = it->candidates[index].r;
    it->candidate_count = 0;
    for (size_t index = 0; index < total; index++) {
        Candidate end = it->candidates[index];
        if (!is_on(&it->rest, end.r)) {
            it->candidates[it->candidate_count++] = end;
            continue;
        }
        size_t w = end.least_w, last_w = it->limits.last_w;
        if (has_skip && reach <= 2 * ring) { /* which gives the size */
            size_t only = ring + end.r - reach;
            if (only < w || only > last_w || !is_on(&it->ours, only)) continue;
            w = last_w = only;
        }
        for (; w < end.r && w <= last_w; w += size_at(it->buf, w)) {
            if (++pairs > MAX_PAIRS) return false;
            if (w >= end.equal || may_be_torn(it, w, end)) count_endings(it, &it->rest, has_skip, w, end.r);
            if (w == it->ours.last) break;
        }
    }
    return true;
}

/* False if the lap is too hard. */
static bool count_readings(Search *it) {
    size_t size = it->buf.size;
    if (!it->limits.resends) count_endings(it, &it->ours, ends_in_skip(it, &it->ours), size, size);
    find_candidates(it);
    size_t until = it->candidate_count ? it->candidates[0].least_w : 0, first = until;
    for (int back = 0; back < PADDINGS; back++) first = bound_before(&it->ours, first);
    it->goes_by_padding = inherits(it, first, until, PADDINGS, 0);
    while (it->candidate_count) {
        follow(&it->rest, it->buf, it->candidates[0].r, it->old.size);
        if (it->rest.stop == STRANGE || it->rest.mark > MAX_TRACKS || !count_on_rest(it)) return false;
    }
    return true;
}

/* A re-send can begin in padding that holds an old head, with the real one for its first fields. */
static bool may_have_false_head(const Search *it) {
    for (size_t at = 0; at < it->ours.last && at < it->old.size; at += size_at(it->buf, at)) {
        uint64_t next = word(it->buf, at + 8);
        bool looks_like_head = (uint32_t)next <= LAST_FRAGMENT && next >> 32;
        if (looks_like_head && word(it->buf, at) == word(it->old, at) && !is_on(&it->olds, at)) return true;
    }
    return false;
}

/* Whether it has arrived whole, nothing is torn, and no other stretch is a better match. */
static bool is_plain(const Search *it, const Resend *reading) {
    size_t equal = equal_from(it, reading->before, reading->r), size = it->buf.size;
    return reading->w < reading->r && reading->before < equal && equal <= reading->w &&
           (reading->end ? reading->end <= size : reading->until == size) &&
           (!it->longest_end || it->longest_end == reading->r) &&
           (!it->goes_by_padding || inherits(it, reading->r, reading->until, SIZE_MAX, reading->r - reading->w));
}

static Finding search(Search *it, Resend *found) {
    size_t ring = it->old.size, size = it->buf.size, last_r = it->limits.last_r;
    follow(&it->ours, it->buf, 0, ring);
    follow(&it->olds, it->old, 0, ring);
    bool is_old_whole = it->olds.last + 8 >= ring || (it->olds.stop == SKIPPED && it->olds.reach == ring);
    if (!is_old_whole || it->ours.stop == STRANGE || may_have_false_head(it) || !count_readings(it)) return UNUSUAL;

    /* The file may end within the re-send, which then begins with the record at `tail`, torn, or after it. */
    size_t equal = equal_from(it, 0, size), tail = bound_before(&it->ours, equal);
    size_t tail_end = tail + (size_at(it->buf, tail) ?: 8);
    bool may_end_within = size <= last_r && equal <= tail_end && tail <= it->limits.last_w;
    bool may_be_arriving = may_end_within && size < last_r;
    *found = it->latest;
    found->before = bound_before(&it->ours, found->w);
    if (it->readings == 1 && found->r < size && !may_be_arriving) return is_plain(it, found) ? ONE_READING : UNUSUAL;
    if (!may_end_within || tail_end >= size || it->least_w < tail || !(it->readings || may_be_arriving)) return UNUSUAL;
    if (it->readings == 2 && it->least_r == size && found->w == it->ours.last && !found->end && is_plain(it, found))
        return ENDS_IN_RESEND;
    found->before = tail;
    return UNDECIDED;
}

Finding find_resend(Span buf, Span old, Limits limits, Resend *found) {
    if (old.size < 16 || old.size > UINT32_MAX || old.size % 8 || buf.size % 8 || (uint32_t)word(buf, 0) == SKIP)
        return UNUSUAL;
    Search it = {.buf = buf, .old = old, .limits = limits, .least_w = SIZE_MAX, .least_r = SIZE_MAX,
                 .ours.marks = calloc(buf.size / 8 + 1, 1), .rest.marks = calloc(buf.size / 8 + 1, 1),
                 .olds.marks = calloc(old.size / 8 + 1, 1), .candidates = malloc(old.size / 16 * sizeof(Candidate))};
    Finding finding = it.ours.marks && it.rest.marks && it.olds.marks && it.candidates ? search(&it, found) : UNUSUAL;
    free(it.ours.marks), free(it.rest.marks), free(it.olds.marks), free(it.candidates);
    return finding;
}
