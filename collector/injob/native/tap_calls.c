/* The tap is preloaded into a job, and stands in two calls that cross from one of CANN's libraries to another.
 *
 * For each core with new output, a thread of the runtime copies the workspace to the host, writes the core's read info
 * back with drvMemcpy, and calls the file writer. We take the writer's place. The source of that last copy then shows
 * where the block's copy is, with the offsets that the writer is not told.
 *
 * drvMemcpy carries all the job's other copies too, so there we only note numbers, and read through neither address.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "tap.h"

enum { EVERY_TYPE = 0, NOT_SUPPORTED = 0xFFFE };

typedef void (*Writer)(uint32_t type, uint32_t core_type, uint32_t core_id, const uint8_t *bytes, size_t size);

typedef struct {
    uint64_t to, from, size;
} Copy;

/* A thread's last copy of another size than the read info's, and its very last copy if that had this size. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    Copy workspace, read_info;
    uint64_t poll_us;
} thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(Writer) vendors_writer;
static _Atomic(Parser) vendors_parser;
static bool aside, forked;

typedef struct {
    int skip;
    char path[PATH_MAX];
} Library;

static int name_library(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    Library *library = data;
    if (!info->dlpi_name[0] || library->skip--) return 0;
    snprintf(library->path, sizeof library->path, "%s", info->dlpi_name);
    return 1;
}

static struct link_map *library_of(void *address) {
    Dl_info info;
    struct link_map *library;
    return dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* What was preloaded before us, such as a profiler or another tap, passes the call on to us again. */
static bool leads_back(void *function) {
    struct link_map *its = library_of(function), *earlier = library_of(&lock);
    while (earlier && earlier != its) earlier = earlier->l_prev;
    return earlier;
}

/* Python loads CANN with RTLD_LOCAL, where RTLD_NEXT does not look. */
static void *find(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
    for (int index = 0; !found; index++) {
        Library library = {.skip = index};
        if (!dl_iterate_phdr(name_library, &library)) break;
        void *handle = dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle) continue;
        if ((found = dlsym(handle, name)) && leads_back(found)) found = NULL;
        dlclose(handle);
    }
    dlerror();
    return found;
}

/* For an address that we remember: a job may unload CANN, and load it again elsewhere. */
static void *find_and_keep(const char *name) {
    void *found = find(name);
    struct link_map *library = found ? library_of(found) : NULL;
    if (library) dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
    return found;
}

typedef int (*Memcpy)(uint64_t to, size_t room, uint64_t from, size_t size);
typedef int (*GetAttribute)(uint64_t address, uint32_t *attributes);
static _Atomic(Memcpy) drivers_memcpy;
static _Atomic(GetAttribute) drivers_get_attribute;

static __attribute__((noinline)) Memcpy find_driver(void) {
    drivers_get_attribute = (GetAttribute)find_and_keep("drvMemGetAttribute");
    drivers_memcpy = (Memcpy)find_and_keep("drvMemcpy");
    return drivers_memcpy;
}

EXPORTED int drvMemcpy(uint64_t to, size_t room, uint64_t from, size_t size) {
    Memcpy copy = drivers_memcpy;
    if (!copy && !(copy = find_driver())) return NOT_SUPPORTED;
    if (size == sizeof(Info)) {
        thread.read_info = (Copy){to, from, size};
    } else {
        thread.workspace = (Copy){to, from, size};
        thread.read_info.size = thread.poll_us = 0;
        note_copy_to(to);
    }
    return copy(to, room, from, size);
}

int device_at(uint64_t address) {
    uint32_t attributes[64] = {0}; /* struct DVattribute, with room to grow; devId is its fourth word */
    GetAttribute get = drivers_get_attribute;
    return get && get(address, attributes) == 0 && attributes[3] <= INT_MAX ? (int)attributes[3] : NO_DEVICE;
}

static uint64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

/* How many bytes may be read at the block that the thread's last copy points to. 0 unless something shows that it is
 * the host's: it lies in the copy that the thread made of the workspace, the writer is given a part of it, or the copy
 * went to a block that we know. */
static uint64_t room_at(uint64_t block, uint64_t address, const uint8_t *bytes) {
    Copy whole = thread.workspace;
    uint64_t offset = block - whole.to, given = (uintptr_t)bytes;
    if (!thread.read_info.size) return 0;
    if (offset < whole.size && offset == address - whole.from) return whole.size - offset;
    thread.poll_us = 0; /* nothing tells where this poll began */
    return given == block || given == block + sizeof(Block) || is_known_block(address) ? UINT64_MAX : 0;
}

static Cause tap(const uint8_t *bytes, size_t size, uint32_t core_type, uint32_t core_id) {
    uint64_t copy = thread.read_info.from - sizeof(Head), address = thread.read_info.to - sizeof(Head);
    uint64_t room = room_at(copy, address, bytes);
    const Block *block = (const Block *)(uintptr_t)copy;
    if (!room || (size && !bytes)) return UNKNOWN_CALLS;
    if (!is_sound(block, room) || block->head.flag != core_type || block->head.core_id != core_id) return UNKNOWN_BLOCK;
    if (size == sizeof(Head) && memcmp(bytes, block, size) == 0) return TAPPING; /* the append follows */
    thread.read_info.size = 0;
    if (!thread.poll_us) thread.poll_us = now_us();
    return take(&(Poll){block, address, thread.poll_us, bytes, size});
}

static void step_aside(Cause cause) {
    if (!aside) say_stepped_aside(cause, forked, now_us());
    aside = true;
}

static void on_append(uint32_t type, uint32_t core_type, uint32_t core_id, const uint8_t *bytes, size_t size) {
    int error = errno;
    pthread_mutex_lock(&lock);
    Cause cause = aside ? TAPPING : tap(bytes, size, core_type, core_id);
    if (cause != TAPPING) step_aside(cause);
    bool pass_on = aside;
    pthread_mutex_unlock(&lock);
    errno = error;
    if (pass_on) vendors_writer(type, core_type, core_id, bytes, size);
}

/* A child is a process of its own, with its own folder. Another thread may have held the lock at the fork. */
static void after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    aside = false, forked = true;
    forget_rings();
    forget_files();
}

static bool has_folder;

static void start_once(void) { has_folder = choose_folder() && pthread_atfork(NULL, NULL, after_fork) == 0; }

static bool start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    return has_folder;
}

EXPORTED int32_t rtSetKernelDfxInfoCallback(uint32_t type, Writer writer) {
    int32_t (*set)(uint32_t, Writer) = find("rtSetKernelDfxInfoCallback");
    if (!set) return NOT_SUPPORTED;
    if (type != EVERY_TYPE || !writer || !start()) return set(type, writer);
    Writer earlier = vendors_writer;
    if (!earlier) vendors_writer = writer;
    int32_t code = set(type, on_append);
    vendors_writer = code ? earlier : writer;
    return code;
}

static void on_block(const Param *param, uint64_t *consumed) {
    pthread_mutex_lock(&lock);
    step_aside(OTHER_PARSER);
    pthread_mutex_unlock(&lock);
    vendors_parser(param, consumed);
}

/* A runtime that is given a parser calls no writer, and the stream should say why it is empty. */
EXPORTED int32_t rtRegisterParseDfxInfoFunc(Parser parser) {
    int32_t (*set)(Parser) = find("rtRegisterParseDfxInfoFunc");
    if (!set) return NOT_SUPPORTED;
    if (!parser || !start()) return set(parser);
    vendors_parser = parser;
    return set(on_block);
}
