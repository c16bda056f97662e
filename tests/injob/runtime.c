/* A stand-in for CANN's libruntime.so: it polls ring workspaces on threads of its own, and calls the hook. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    uint8_t *block;
    uint64_t length, read, write;
    uint32_t core_type, core_id, device;
} Param;

typedef struct {
    uint8_t *memory;
    uint64_t blocks, block_length, device;
} Workspace;

typedef void (*Callback)(const Param *, uint64_t *);

static _Atomic(Callback) callback;

#ifndef TOO_OLD
int32_t rtRegisterParseDfxInfoFunc(Callback new_callback) {
    callback = new_callback;
    return 0;
}
#endif

int is_registered(void) { return callback != NULL; }

static void poll_block(uint8_t *block, uint64_t length, uint32_t device) {
    Callback hook = callback;
    uint64_t *r = (uint64_t *)(block + 64), w = *(uint64_t *)(block + length - 16), consumed = 0;
    Param param = {NULL, length, *r, w, block[18], *(uint32_t *)(block + 4), device};
    if (!hook || *r == w) return;
    if (param.core_type < 2) *r = w;
    param.block = memcpy(malloc(length), block, length);
    hook(&param, &consumed);
    explicit_bzero(param.block, length); /* the copy is valid only during the call */
    free(param.block);
    if (param.core_type >= 2) {
        for (uint64_t at = *r; at < *r + consumed; at++) block[80 + at % (length - 104)] = 0;
        *r += consumed;
    }
}

static void *poll_workspace(void *argument) {
    Workspace *it = argument;
    for (uint64_t index = 0; index < it->blocks; index++)
        poll_block(it->memory + index * it->block_length, it->block_length, it->device);
    return NULL;
}

/* One round, with all the workspaces at once. */
void poll_all(Workspace *workspaces, int count) {
    pthread_t threads[count];
    for (int index = 0; index < count; index++) pthread_create(&threads[index], NULL, poll_workspace, &workspaces[index]);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

static void *pester(void *unused) {
    for (Param empty = {0};; usleep(200)) {
        Callback hook = callback;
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
