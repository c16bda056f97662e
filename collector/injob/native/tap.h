/* The tap has three parts: tap_calls.c stands between CANN's libraries, tap_rings.c finds what is new in a polled
 * block, and tap_file.c writes it. All but drvMemcpy runs under one lock.
 */
#pragma once

#include "ring.h"

enum { MAX_DEVICES = 64, NO_DEVICE = -1 };

/* Why the tap has stepped aside. collector/wire/tap.py has the words. */
typedef enum { TAPPING, UNKNOWN_CALLS, UNKNOWN_BLOCK, NO_FILE, OTHER_PARSER } Cause;

/* What opens each entry of a file. collector/wire/tap.py describes it. */
typedef struct {
    char magic[8];
    uint32_t size;
    uint8_t flag, cause, forked, unused;
    uint32_t core_id;
    int32_t device;
    uint32_t life, ring_length;
    uint64_t poll_us, read, write, pack_idx, first;
    uint32_t count, laps;
    uint64_t unread;
} Entry;

/* One call of the writer: `block` is the host's copy of the one at `address`. */
typedef struct {
    const Block *block;
    uint64_t address, poll_us;
    const uint8_t *append;
    uint64_t size;
} Poll;

/* tap_calls.c */
int device_at(uint64_t address);

/* tap_rings.c */
void note_copy_to(uint64_t address);
bool is_known_block(uint64_t address);
bool is_sound(const Block *block, uint64_t room);
Cause take(const Poll *poll);
void forget_rings(void);

/* tap_file.c */
bool choose_folder(void);
bool append_entry(Entry entry, Span records);
void say_stepped_aside(Cause cause, bool forked, uint64_t now_us);
void forget_files(void);
