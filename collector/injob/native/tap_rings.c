/* Finds the new records of a polled block, and counts what was missed.
 *
 * The copy holds w and packIdx, but its r has been moved already. The append gives r back: it starts there.
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "tap.h"

enum { MAGIC = 0xAE86, MIN_BLOCK = 128, MAX_BLOCK = 128 << 20, MAX_CORES = 4096, KINDS = 3 };
/* An entry ends at the first boundary past this, so that a reader never holds much at once. */
enum { ENTRY_BYTES = 256 << 10 };

typedef struct {
    uint64_t read, write, pack_idx;
    /* The steps of packIdx that are accounted for. A gap or damage leaves them inexact for one poll. */
    uint64_t steps;
    bool inexact;
    uint32_t laps;
    /* The core's records in its device's present life, whether we could write them or not. */
    uint64_t records;
} Ring;

typedef struct {
    /* drvMemcpy uses these two without the lock. */
    _Atomic uint64_t address;
    atomic_bool overwritten;
    uint32_t block_length, life, cores;
    Ring *rings;
} Workspace;

typedef struct {
    int id;
    /* Rises when the device's rings are initialised again. */
    uint32_t life;
    /* Those of its AIC and AIV cores, of SIMT and of AICPU. */
    Workspace workspaces[KINDS];
} Device;

static Device devices[MAX_DEVICES];
static atomic_int device_count;

/* Only the copy that initialises a workspace, or one to memory that took its place, goes to its first byte. */
void note_copy_to(uint64_t address) {
    for (Device *device = devices, *end = devices + device_count; device < end; device++)
        for (Workspace *it = device->workspaces; it < device->workspaces + KINDS; it++)
            if (atomic_load_explicit(&it->address, memory_order_relaxed) == address) it->overwritten = true;
}

bool is_known_block(uint64_t address) {
    for (Device *device = devices, *end = devices + device_count; device < end; device++)
        for (Workspace *it = device->workspaces; it < device->workspaces + KINDS; it++) {
            uint64_t offset = address - it->address;
            if (offset < (uint64_t)it->cores * it->block_length && offset % it->block_length == 0) return true;
        }
    return false;
}

void forget_rings(void) {
    device_count = 0;
    memset(devices, 0, sizeof devices);
}

static const Info *write_info(const Block *block) { return (const Info *)(block->ring + block->head.ring_length); }

bool is_sound(const Block *block, uint64_t room) {
    if ((uintptr_t)block % 8 || room < sizeof(Block)) return false;
    const Head *head = &block->head;
    if (head->magic != MAGIC || head->flag > FLAG_AICPU || head->core_id >= MAX_CORES) return false;
    if (head->block_length < MIN_BLOCK || head->block_length > MIN(room, MAX_BLOCK) || head->block_length % 8)
        return false;
    if (head->ring_length != head->block_length - BLOCK_OVERHEAD) return false;
    if (block->read_info.tlv.type != TYPE_READ_INFO || write_info(block)->tlv.type != TYPE_WRITE_INFO) return false;
    uint64_t read = block->read_info.offset, write = write_info(block)->offset;
    if (read % 8 || write % 8 || (write | write_info(block)->pack_idx) >> 63) return false;
    return has_slots(block) ? read <= write : read == write && write <= head->ring_length;
}

/* Where the driver does not say, devices are numbered as they first appear. */
static Device *device_of(uint64_t address, int kind) {
    Device *end = devices + device_count;
    for (Device *device = devices; device < end; device++)
        if (device->workspaces[kind].address == address && !device->workspaces[kind].overwritten) return device;
    int id = device_at(address);
    for (Device *device = devices; device < end; device++) {
        uint64_t its = device->workspaces[kind].address;
        if (id == NO_DEVICE ? its == address || !its : device->id == id) return device;
    }
    if (device_count == MAX_DEVICES) return NULL;
    end->id = id == NO_DEVICE ? device_count : id;
    device_count++;
    return end;
}

/* A device's workspaces are initialised one by one, and the first to show it begins the new life. */
static void start_afresh(Device *device, Workspace *workspace) {
    bool has_ended = false;
    for (Workspace *it = device->workspaces; it < device->workspaces + KINDS; it++)
        has_ended |= it->cores && it->life == device->life && (it == workspace || it->overwritten);
    if (has_ended) {
        device->life++;
        for (Workspace *it = device->workspaces; it < device->workspaces + KINDS; it++)
            for (uint32_t core = 0; core < it->cores; core++) it->rings[core].records = 0;
    }
    if (workspace->cores) memset(workspace->rings, 0, workspace->cores * sizeof(Ring));
    workspace->life = device->life;
}

static Ring *ring_of(Workspace *workspace, uint32_t core) {
    if (core >= workspace->cores) {
        Ring *more = realloc(workspace->rings, (core + 1) * sizeof(Ring));
        if (!more) return NULL;
        memset(more + workspace->cores, 0, (core + 1 - workspace->cores) * sizeof(Ring));
        workspace->rings = more, workspace->cores = core + 1;
    }
    return workspace->rings + core;
}

static bool starts_at(const Poll *poll, uint64_t read) {
    Span span = {poll->block->ring, poll->block->head.ring_length, read, read + poll->size};
    uint64_t first = before_end(span);
    return !poll->size || (memcmp(poll->append, span.ring + read % span.length, first) == 0 &&
                           memcmp(poll->append + first, span.ring, poll->size - first) == 0);
}

/* Sets `span` to what the runtime has consumed; on an AIC or AIV ring, its end is past L if it wraps. An append that is
 * the whole ring does not show r, so we try the one that we remember. If that fails, we take what is surely new. */
static bool find_span(const Poll *poll, uint64_t remembered, Span *span) {
    uint64_t length = poll->block->head.ring_length, size = poll->size;
    uint64_t write = write_info(poll->block)->offset, end = poll->block->read_info.offset, read;
    if (size > length || size % 8) return false;
    if (has_slots(poll->block)) {
        if (size < length) {
            read = write - size;
            if (size > write || read > end || !starts_at(poll, read)) return false;
        } else if (remembered <= end && end - remembered <= length && starts_at(poll, remembered)) {
            read = remembered;
        } else {
            read = end <= length && starts_at(poll, 0) ? 0 : end;
        }
    } else if (size < length || write == length) {
        /* A poll that finds r = 0 and w = L appends nothing. */
        read = !size && write == length ? 0 : size <= write ? write - size : length + write - size;
        if (!starts_at(poll, read)) return false;
    } else {
        read = remembered > write && starts_at(poll, remembered) ? remembered : 0;
    }
    *span = (Span){poll->block->ring, length, read, read <= end ? end : end + length};
    return true;
}

typedef struct {
    /* Its whole records, and where the next run starts: they differ by what fills the end of a lap. */
    Span records;
    uint64_t next;
    uint32_t count, steps;
    bool damaged;
} Run;

/* The next entry's worth of `span` from `at`. Damage goes into it whole, for the decoder to report. */
static Run run_from(Span span, uint64_t at, bool slots) {
    uint64_t stop = !slots && at < span.length ? MIN(span.end, span.length) : span.end;
    bool ends_lap = !slots && stop == span.length;
    Run run = {.records = {span.ring, span.length, at, at}, .next = stop};
    while (at < stop && !(ends_lap && stop - at == 8)) { /* the last 8 bytes of a lap are old data */
        Tlv tlv = tlv_at(span, at);
        uint64_t end = at + sizeof tlv + tlv.length;
        if (at - run.records.start >= ENTRY_BYTES) {
            run.next = at;
            break;
        }
        if (tlv.type == TYPE_SKIP && ends_lap && end == stop) {
            run.steps++;
            break;
        }
        if (!tlv.length || tlv.length % 8 || end > stop) {
            run.damaged = true, end = stop;
        } else {
            run.steps++, run.count += is_record(tlv);
        }
        run.records.end = at = end;
    }
    return run;
}

static Run sum_of_runs(Span span, bool slots) {
    Run sum = {.next = span.start};
    while (sum.next < span.end) {
        Run run = run_from(span, sum.next, slots);
        sum.next = run.next, sum.steps += run.steps, sum.damaged |= run.damaged;
    }
    return sum;
}

/* For rings that were initialised by no copy that we saw. */
static bool shows_reset(const Ring *ring, Span span, Run sum, uint64_t pack_idx, bool slots) {
    if (pack_idx < ring->pack_idx) return true;
    return slots ? span.start < ring->read : ring->steps && span.start == 0 && pack_idx <= sum.steps;
}

/* Brings `ring` up to this poll. Polls that we did not see count by packIdx, which is an upper bound on their records.
 */
static void account(Ring *ring, Span span, Run sum, const Block *block) {
    uint64_t end = block->read_info.offset, pack_idx = write_info(block)->pack_idx;
    bool slots = has_slots(block);
    bool follows = slots ? span.start == ring->read : span.start % span.length == ring->read % span.length;
    bool at_wrap = !slots && (span.start == 0 || span.end >= span.length);
    ring->steps += sum.steps;
    /* packIdx lags w, and may take a step at a wrap that leaves no SKIP. Offsets that only grow need no second opinion.
     */
    uint64_t excess = pack_idx > ring->steps ? pack_idx - ring->steps : 0;
    bool missed = !follows || (!slots && !ring->inexact && !sum.damaged && excess > at_wrap);
    if (missed) ring->records += MAX(excess, 1);
    if (missed || !slots) ring->steps += excess;
    ring->inexact = missed || sum.damaged;
    bool wraps = span.end > span.length || (span.start == 0 && ring->read) || (span.end == span.length && !end);
    ring->laps = slots ? (uint32_t)(end / span.length) : ring->laps + wraps;
    ring->read = end, ring->write = write_info(block)->offset, ring->pack_idx = pack_idx;
}

Cause take(const Poll *poll) {
    const Head *head = &poll->block->head;
    const Info *now = write_info(poll->block);
    bool slots = has_slots(poll->block);
    int kind = slots ? head->flag - FLAG_AIV : 0;
    uint64_t address = poll->address - (uint64_t)head->core_id * head->block_length;
    Device *device = device_of(address, kind);
    if (!device) return UNKNOWN_BLOCK;
    Workspace *workspace = device->workspaces + kind;
    if (workspace->overwritten || workspace->address != address || workspace->block_length != head->block_length) {
        start_afresh(device, workspace);
        workspace->address = address;
        workspace->block_length = head->block_length;
        workspace->overwritten = false;
    }
    Ring *ring = ring_of(workspace, head->core_id);
    Span span;
    if (!ring || !find_span(poll, ring->read, &span)) return UNKNOWN_BLOCK;
    Run sum = sum_of_runs(span, slots);
    if (shows_reset(ring, span, sum, now->pack_idx, slots)) start_afresh(device, workspace);
    /* CANN 9.0 calls the writer at every poll while a warp's unfinished record holds up the ring. */
    if (slots && span.end == ring->read && now->offset == ring->write) return TAPPING;
    account(ring, span, sum, poll->block);

    Entry entry = {
        .flag = (uint8_t)head->flag,
        .core_id = head->core_id,
        .device = device->id,
        .life = device->life,
        .ring_length = head->ring_length,
        .poll_us = poll->poll_us,
        .read = ring->read,
        .write = now->offset,
        .pack_idx = now->pack_idx,
        .laps = ring->laps,
        .unread = slots ? MIN(now->offset - span.start, span.length) : span.end - span.start,
    };
    uint64_t at = span.start;
    do {
        Run run = run_from(span, at, slots);
        entry.first = ring->records, entry.count = run.count;
        ring->records += run.count, at = run.next;
        if (!append_entry(entry, run.records)) return NO_FILE;
    } while (at < span.end);
    return TAPPING;
}
