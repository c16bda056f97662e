/* Polls ring workspaces on threads of its own, and calls the hook, or else the file writer. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standin.h"

typedef struct {
    uint8_t *block;
    uint64_t length, read, write;
    uint32_t core_type, core_id, device;
} Param;

typedef void (*Hook)(const Param *, uint64_t *);

static _Atomic(Hook) registered;
static Writer writer;

/* What a test may change. `resends` gives the defects of CANN 9.0 to 9.2, and `calls_in_vain` the calls that 9.0 makes
 * when no SIMT record is finished. The others make a runtime that nobody has seen. */
int resends = 1, calls_in_vain, skips_writer, copies_otherwise, spoils_head, spoils_append;

#ifndef TOO_OLD
int32_t rtRegisterParseDfxInfoFunc(Hook hook) {
    registered = hook;
    return 0;
}
#endif

int32_t rtSetKernelDfxInfoCallback(uint32_t type, Writer new_writer) {
    if (type == 0 && writer) return 1;
    if (type == 0) writer = new_writer;
    return 0;
}

int is_registered(void) { return registered != NULL; }

/* The copy with which the runtime initialises a workspace. */
void upload(Workspace *it) {
    size_t size = it->blocks * it->block_length;
    drvMemcpy(ON_DEVICE(it->memory, it->device), size, (uint64_t)it->memory, size);
}

static void write_back(uint8_t *block, uint64_t address, uint64_t read) {
    uint8_t fetched[24];
    memcpy(block + 64, &read, 8);
    if (copies_otherwise) {
        memcpy(ON_HOST(address + 56), block + 56, 24);
        drvMemcpy((uint64_t)fetched, 24, address + 56, 24);
    } else {
        drvMemcpy(address + 56, 24, (uint64_t)(block + 56), 24);
    }
}

static void call_writer(Param *param, uint8_t *append, uint64_t size) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char has_head[2][4096];
    pthread_mutex_lock(&lock);
    param->block[16] ^= spoils_head;
    if (!has_head[param->core_type >= 2][param->core_id]) writer(0, param->core_type, param->core_id, param->block, 56);
    has_head[param->core_type >= 2][param->core_id] = 1;
    writer(0, param->core_type, param->core_id, append, size - spoils_append);
    pthread_mutex_unlock(&lock);
}

static void poll_block(uint8_t *block, uint64_t address, uint64_t block_length, uint32_t device) {
    uint64_t r = *(uint64_t *)(block + 64), w = *(uint64_t *)(block + block_length - 16), length = block_length - 104;
    Param param = {block, block_length, r, w, block[18], *(uint32_t *)(block + 4), device};
    Hook hook = registered;
    int slots = param.core_type >= 2;
    if (r == w || (!hook && !writer)) return;
    if (!slots) write_back(block, address, w);
    uint64_t size = w < r ? (resends ? length : length - r + w) : w - r > length ? length : w - r, consumed = 0;
    uint8_t *copy = malloc(length);
    for (uint64_t at = 0; !hook && at < size; at++) copy[at] = block[80 + (r + at) % length];
    if (hook) hook(&param, &consumed);
    for (uint32_t *tlv; !hook && slots && consumed < size && (tlv = (uint32_t *)(copy + consumed))[0] >> 22 == 0x3C3;)
        consumed += 8 + tlv[1];
    if (slots && (consumed || calls_in_vain)) {
        for (uint64_t at = r; at < r + consumed; at++) ON_HOST(address)[80 + at % length] = 0;
        write_back(block, address, r + consumed);
    }
    if (!hook && !skips_writer && (consumed || !slots || calls_in_vain)) {
        if (resends && !slots && r == 0 && w == length) size = 0;
        call_writer(&param, r % length + size < length ? block + 80 + r % length : copy, size);
    }
    free(copy);
}

static void *poll_workspace(void *argument) {
    Workspace *it = argument;
    uint64_t size = it->blocks * it->block_length, address = ON_DEVICE(it->memory, it->device);
    uint8_t *copy = malloc(size);
    drvMemcpy((uint64_t)copy, size, address, size);
    for (uint64_t at = 0; at < size; at += it->block_length)
        poll_block(copy + at, address + at, it->block_length, it->device);
    explicit_bzero(copy, size); /* it is valid only during the calls */
    free(copy);
    return NULL;
}

/* One round, with all the workspaces at once. */
void poll_all(Workspace *workspaces, int count) {
    pthread_t threads[count];
    for (int index = 0; index < count; index++)
        pthread_create(&threads[index], NULL, poll_workspace, &workspaces[index]);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

/* These keep a copy of the workspace, since Python frees its own before the process ends. */
static Workspace last;

static void keep(Workspace *it) {
    last = *it;
    last.memory = memcpy(malloc(it->blocks * it->block_length), it->memory, it->blocks * it->block_length);
}

static void *poll_after_200_ms(void *unused) {
    usleep(200000);
    poll_all(&last, 1);
    return unused;
}

void poll_soon(Workspace *it) {
    pthread_t thread;
    keep(it);
    pthread_create(&thread, NULL, poll_after_200_ms, NULL);
}

static void reset_device(void) { poll_all(&last, 1); }

void poll_at_exit(Workspace *it) {
    keep(it);
    atexit(reset_device);
}

static void *pester(void *unused) {
    for (Param empty = {0};; usleep(200)) {
        Hook hook = registered;
        uint64_t consumed;
        if (hook) hook(&empty, &consumed);
    }
    return unused;
}

/* Calls back until the process is gone. */
void keep_calling(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, pester, NULL);
}
