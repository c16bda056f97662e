/* The ordinary entries of a tap's file. tap.py says what their bytes mean. */
#include <stdlib.h>

#include "msgpack.h"
#include "tlv.h"

enum { MAX_BLOCK = 128 << 20, SEAL_SIZE = 8, SIMT_FLAG = 2 };

typedef struct {
    uint8_t magic[8];
    uint32_t size;
    uint8_t flag, cause, forked, unused;
    uint32_t core_id, device, life, ring_length;
    uint64_t poll_us, read, write, pack_idx, first;
    uint32_t records, laps;
    uint64_t unread;
} Entry;
_Static_assert(sizeof(Entry) == 88, "ENTRY in tap.py");

/* By flag. An AICPU's records are left to Python. */
static const char *const CORE_TYPES[] = {"aic", "aiv", "simt"};

/* Whether a whole entry that holds records stands at `at`. */
static bool read_entry(Span buf, size_t at, Entry *it) {
    if (at > buf.size || buf.size - at < sizeof *it + SEAL_SIZE) return false;
    *it = FIELD(Entry, buf, at);
    if (memcmp(it->magic, "ASCTAP\0\1", 8) || it->size > buf.size - at - sizeof *it - SEAL_SIZE) return false;
    Span seal = part(buf, at + sizeof *it + it->size, SEAL_SIZE);
    return FIELD(uint32_t, seal, 0) == it->size && !memcmp(seal.bytes + 4, "DONE", 4) && !it->cause &&
           it->flag < COUNT(CORE_TYPES) && it->size <= it->unread && it->unread <= it->ring_length &&
           it->ring_length && it->ring_length <= MAX_BLOCK && it->read <= it->write &&
           (it->poll_us | it->write | it->pack_idx | it->first) <= INT64_MAX;
}

static int by_name(const void *name, const void *core) {
    uint64_t wanted = *(const uint64_t *)name, found = ((const TappedCore *)core)->name;
    return (wanted > found) - (wanted < found);
}

/* All of its records, or none. */
static bool pack_entry(Run *run, const Entry *entry, Span records, TappedCore *core) {
    uint8_t room[2][32];
    Out identity = {.bytes = room[0], .room = sizeof room[0]}, marks = {.bytes = room[1], .room = sizeof room[1]};
    PACK_WORD(&identity, "core_type"), pack_name(&identity, CORE_TYPES[entry->flag]);
    PACK_WORD(&identity, "core_id"), pack_uint(&identity, entry->core_id);
    PACK_WORD(&marks, "poll_us"), pack_uint(&marks, entry->poll_us);

    Run after = *run;
    after.simt = entry->flag == SIMT_FLAG, after.takes_tensors = core->takes_tensors, after.n = core->n;
    after.core = (Fields){{identity.bytes, identity.size}, 2}, after.marks = (Fields){{marks.bytes, marks.size}, 1};
    if (pack_records(&after, records, 0, records.size) != records.size) return false;
    run->records = after.records, run->pieces = after.pieces;
    run->printfs = after.printfs, run->timestamps = after.timestamps, run->tensors = after.tensors;
    core->n = after.n, core->expected = entry->first + entry->records;
    return true;
}

size_t pack_entries(Run *run, Span buf, size_t at, uint32_t life, TappedCore *cores, size_t count) {
    Entry entry;
    while (run->records.size < run->records.room / 3 && run->pieces.size < run->pieces.room / 3) {
        if (!read_entry(buf, at, &entry) || entry.life != life) break;
        uint64_t name = (uint64_t)entry.flag << 32 | entry.core_id;
        TappedCore *core = bsearch(&name, cores, count, sizeof *cores, by_name);
        if (!core || core->expected != entry.first) break;
        if (!pack_entry(run, &entry, part(buf, at + sizeof entry, entry.size), core)) break;
        core->latest = at;
        at += sizeof entry + entry.size + SEAL_SIZE;
    }
    return at;
}
