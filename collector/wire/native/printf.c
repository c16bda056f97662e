/* Renders a printf as printf.py and conversions.py do. The device's format never reaches libc.
 *
 * Left to Python: asserts, `*`, `%a`, `#` on a float, missing arguments, and a `%` that begins no conversion. */
#define _GNU_SOURCE
#include <locale.h>
#include <math.h>
#include <stdio.h>

#include "loop.h"

enum { MAX_ARGUMENTS = 1024, MAX_AMOUNT = 255 };
/* Holds the 309 digits of the largest double, its point, and the greatest precision. */
enum { NUMBER_ROOM = 320 + MAX_AMOUNT };

typedef struct {
    bool left, zeros, alternate;
    const char *plus; /* what stands before a signed number that is not negative */
    int width, precision, bits;
    uint8_t letter;
} Conversion;

/* These two read a format, so its NUL stops them. */
static int read_amount(const uint8_t **at) {
    int amount = 0;
    while (**at >= '0' && **at <= '9' && amount <= MAX_AMOUNT) amount = 10 * amount + *(*at)++ - '0';
    return amount;
}

/* Returns where the letter stands. */
static const uint8_t *read_conversion(const uint8_t *at, Conversion *it) {
    *it = (Conversion){.plus = "", .precision = -1, .bits = 64, .letter = *at};
    if (*at == 'd' || *at == 'u' || *at == 'f' || *at == 's') return at; /* most are this plain */
    for (; *at <= '0'; at++) {
        if (*at == '-') it->left = true;
        else if (*at == '0') it->zeros = true;
        else if (*at == '#') it->alternate = true;
        else if (*at == '+') it->plus = "+";
        else if (*at == ' ') it->plus = *it->plus ? it->plus : " ";
        else break;
    }
    it->width = read_amount(&at);
    if (*at == '.') at++, it->precision = read_amount(&at);
    if (*at == 'h') it->bits = *++at == 'h' ? (at++, 8) : 16;
    else if (*at == 'l') at += at[1] == 'l' ? 2 : 1;
    else if (*at == 'z' || *at == 't' || *at == 'j') at++;
    it->letter = it->width <= MAX_AMOUNT && it->precision <= MAX_AMOUNT ? *at : 0;
    return at;
}

static inline void put_padded(Out *out, const Conversion *it, const char *prefix, const void *body, size_t size,
                              bool zeros) {
    size_t whole = it->width ? strlen(prefix) + size : 0, gap = (size_t)it->width > whole ? it->width - whole : 0;
    for (; gap && !it->left && !zeros; gap--) put_byte(out, ' ');
    while (*prefix) put_byte(out, *prefix++);
    for (; gap && !it->left; gap--) put_byte(out, '0');
    put(out, body, size);
    for (; gap; gap--) put_byte(out, ' ');
}

/* Writes at least `least` digits, backwards from `end`, and returns the first. */
static inline char *digits_before(char *end, uint64_t value, unsigned base, int least, bool upper) {
    char *first = end;
    for (; value; value /= base) *--first = (upper ? "0123456789ABCDEF" : "0123456789abcdef")[value % base];
    while (end - first < least) *--first = '0';
    return first;
}

static void put_integer(Out *out, const Conversion *it, uint64_t slot) {
    char room[NUMBER_ROOM], *end = room + sizeof room, *first;
    uint64_t mask = UINT64_MAX >> (64 - it->bits), value = slot & mask;
    int least = it->precision < 0 ? 1 : it->precision;
    const char *prefix = "";
    if (it->letter == 'x' || it->letter == 'X') {
        first = digits_before(end, value, 16, least, it->letter == 'X');
        if (it->alternate && value) prefix = it->letter == 'X' ? "0X" : "0x";
    } else if (it->letter == 'o') {
        first = digits_before(end, value, 8, least, false);
        if (it->alternate && (first == end || *first != '0')) *--first = '0';
    } else {
        if (it->letter != 'u') prefix = value > mask / 2 ? (value = -value & mask, "-") : it->plus;
        first = digits_before(end, value, 10, least, false);
    }
    put_padded(out, it, prefix, first, end - first, it->zeros && it->precision < 0);
}

static void put_pointer(Out *out, const Conversion *it, uint64_t slot) {
    char room[16], *end = room + sizeof room, *first = digits_before(end, slot, 16, 1, false);
    put_padded(out, it, slot ? "0x" : "", first, end - first, false);
}

/* `%f` of a value in [0, 2^52) to at most 19 places, exactly, and several times as fast as libc. */
static char *fixed_before(char *end, double value, int places) {
    uint64_t bits, scale = 1;
    memcpy(&bits, &value, sizeof bits);
    for (int place = 0; place < places; place++) scale *= 10;
    /* The value is mantissa / 2^shift. With a shift of 127 or more it rounds to 0, whatever the mantissa. */
    unsigned shift = bits >> 52 > 1075 - 127 ? 1075 - (bits >> 52) : 127;
    unsigned __int128 one = (unsigned __int128)1 << shift, mantissa = (bits & ((1ull << 52) - 1)) | 1ull << 52;
    unsigned __int128 scaled = (mantissa & (one - 1)) * scale, rest = scaled & (one - 1);
    uint64_t whole = mantissa >> shift, fraction = scaled >> shift;
    fraction += rest > one / 2 || (rest == one / 2 && (places ? fraction : whole) % 2);
    if (fraction == scale) fraction = 0, whole++;
    if (places) end = digits_before(end, fraction, 10, places, false), *--end = '.';
    return digits_before(end, whole, 10, 1, false);
}

/* For a `letter` of "fFeEgG". Returns the length, or -1. The process may have a locale with another decimal point. */
static int by_libc(char room[NUMBER_ROOM], uint8_t letter, int precision, double value) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return -1;
    locale_t before = uselocale(plain);
    const char format[] = {'%', '.', '*', letter == 'F' ? 'f' : letter, 0};
    int size = snprintf(room, NUMBER_ROOM, format, precision, value);
    uselocale(before);
    freelocale(plain);
    return size < NUMBER_ROOM ? size : -1;
}

static bool put_float(Out *out, const Conversion *it, uint64_t slot) {
    char room[NUMBER_ROOM], *end = room + sizeof room, *first = room;
    Span bytes = {(const uint8_t *)&slot, sizeof slot};
    double value = fabs(slot >> 32 ? FIELD(double, bytes, 0) : FIELD(float, bytes, 0));
    int precision = it->precision < 0 ? 6 : it->precision, size;
    if (it->alternate) return false;
    if ((it->letter == 'f' || it->letter == 'F') && value < 0x1p52 && precision <= 19) {
        first = fixed_before(end, value, precision), size = end - first;
    } else if ((size = by_libc(room, it->letter, precision, value)) < 0) {
        return false;
    }
    put_padded(out, it, slot >> (slot >> 32 ? 63 : 31) ? "-" : it->plus, first, size, it->zeros && isfinite(value));
    return true;
}

/* The string at `at` without its NUL, or no bytes if it does not end in `body`. */
static Span string_at(Span body, size_t at) {
    const uint8_t *nul = at < body.size ? memchr(body.bytes + at, 0, body.size - at) : NULL;
    return nul ? (Span){body.bytes + at, nul - body.bytes - at} : (Span){NULL, 0};
}

/* An assert's tag opens its format, or follows the block head. */
static bool may_be_assert(Span format) {
    const uint8_t *head_end = memchr(format.bytes, ']', format.size);
    size_t rest = head_end ? format.bytes + format.size - head_end : 0;
    return (format.size >= 8 && !memcmp(format.bytes, "[ASSERT]", 8)) ||
           (rest >= 10 && !memcmp(head_end, "] [ASSERT]", 10));
}

size_t render_printf(Span body, Out *text) {
    uint64_t offset = body.size < 8 ? 0 : FIELD(uint64_t, body, 0);
    Span format = string_at(body, offset);
    if (offset % 8 || offset < 8 || offset / 8 - 1 > MAX_ARGUMENTS || !format.bytes) return 0;
    if (may_be_assert(format)) return 0;

    size_t slot_at = 0, used = offset + format.size + 1;
    for (const uint8_t *at = format.bytes; !text->overflowed; at++) {
        const uint8_t *typed = at;
        at = (const uint8_t *)strchrnul((const char *)at, '%');
        put(text, typed, at - typed);
        if (!*at) return used;
        if (*++at == '%') {
            put_byte(text, '%');
            continue;
        }
        Conversion it;
        at = read_conversion(at, &it);
        if ((slot_at += 8) >= offset) return 0;
        uint64_t slot = FIELD(uint64_t, body, slot_at);
        switch (it.letter) {
        case 'd': case 'i': case 'u': case 'o': case 'x': case 'X':
            put_integer(text, &it, slot);
            break;
        case 'f': case 'F': case 'e': case 'E': case 'g': case 'G':
            if (!put_float(text, &it, slot)) return 0;
            break;
        case 'p':
            put_pointer(text, &it, slot);
            break;
        case 'c':
            put_padded(text, &it, "", &slot, 1, false);
            break;
        case 's': {
            if (slot >= body.size || slot_at + slot < offset) return 0;
            Span string = string_at(body, slot_at + slot);
            if (!string.bytes) return 0;
            if (slot_at + slot + string.size >= used) used = slot_at + slot + string.size + 1;
            if (it.precision >= 0 && string.size > (size_t)it.precision) string.size = it.precision;
            put_padded(text, &it, "", string.bytes, string.size, false);
            break;
        }
        default:
            return 0;
        }
    }
    return 0;
}
