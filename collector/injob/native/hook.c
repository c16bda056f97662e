/* The hook's callback and its queue, so that the runtime's threads never wait for Python. collector/injob/backlog.py
 * and blocks.py do the same where this is not built.
 *
 * Python sends what is queued. Only what comes after the interpreter has ended, as from a device's reset at exit, is
 * sent from here.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ring.h"

/* About what holding an item costs beyond its bytes. */
enum { ITEM_BYTES = 512, MAX_HEADER = 4096, FRAME_BYTES = 1 << 20 };

/* As in collector/injob/extract.py. */
typedef struct {
    Head head;
    uint64_t read, write, pack_idx, dropped_records, dropped_bytes, size;
} Extract;

typedef struct Item {
    struct Item *next, *next_gap;
    uint32_t device;
    Extract extract;
    uint8_t data[];
} Item;

typedef struct {
    Item *first, **end;
    /* The counts that are still queued with nothing of their core behind them. */
    Item *gaps;
    /* What the sender has taken, which counts against the limit until it is done. */
    Item *taken;
    uint64_t limit, cost, owed, calls;
    bool closing;
    void *(*on_first_output)(void *);
} Backlog;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Backlog *current;

/* The size of the records before the first that a warp has not finished. */
static uint64_t finished(Span span) {
    uint64_t at = span.start;
    while (at < span.end) {
        Tlv tlv = tlv_at(span, at);
        uint64_t end = at + sizeof tlv + tlv.length;
        if (tlv.type == 0 || tlv.type == TYPE_WAIT) break;
        if (tlv.length % 8 || tlv.length < 16 || tlv.length >= span.length || (at == span.start && end > span.end))
            return span.end - span.start; /* damage, and to wait on it would stall the device for ever */
        if (end > span.end) break;
        at = end;
    }
    return at - span.start;
}

/* False if there is nothing to take. Impossible offsets go on with no bytes, for the daemon to report. */
static bool find_unread(const Param *param, Span *span) {
    uint64_t read = param->read, write = param->write, length = param->length - BLOCK_OVERHEAD;
    if (!param->block || param->length <= BLOCK_OVERHEAD || read == write) return false;
    *span = (Span){param->block->ring, length, write, write};
    if ((read | write | length) % 8 || write >> 63) return true;
    if (has_slots(param->block) && read < write) {
        span->start = read, span->end = read + MIN(write - read, length);
        span->end = read + finished(*span);
        return span->end > read;
    }
    if (!has_slots(param->block) && MAX(read, write) <= length)
        span->start = read, span->end += write < read ? length : 0;
    return true;
}

static uint64_t count_records(Span span, bool slots) {
    uint64_t count = 0;
    for (uint64_t at = span.start; at < span.end;) {
        uint64_t stop = !slots && at < span.length ? MIN(span.end, span.length) : span.end;
        Tlv tlv = tlv_at(span, at);
        count += at + 16 <= stop && is_record(tlv); /* the last 8 bytes of a lap are old data */
        at = tlv.length % 8 ? stop : MIN(stop, at + sizeof tlv + MAX(tlv.length, 8));
    }
    return count;
}

/* AIC and AIV are one family, since a core's flag can change from one to the other. */
static bool is_same_core(const Item *item, uint32_t device, const Head *head) {
    const Head *its = &item->extract.head;
    return item->device == device && its->core_id == head->core_id &&
           MAX(its->flag, FLAG_AIV) == MAX(head->flag, FLAG_AIV);
}

static Item **gap_of(Backlog *backlog, uint32_t device, const Head *head) {
    Item **gap = &backlog->gaps;
    while (*gap && !is_same_core(*gap, device, head)) gap = &(*gap)->next_gap;
    return gap;
}

static Item *append(Backlog *backlog, uint32_t device, Extract extract) {
    Item *item = malloc(sizeof(Item) + extract.size);
    if (!item) return NULL;
    item->next = item->next_gap = NULL, item->device = device, item->extract = extract;
    *backlog->end = item, backlog->end = &item->next, backlog->cost += ITEM_BYTES + extract.size;
    return item;
}

/* What does not fit leaves a count in its place among its core's items. */
static void put(Backlog *backlog, const Param *param, Span span) {
    const Block *block = param->block;
    uint64_t size = span.end - span.start, first = before_end(span);
    Extract extract = {block->head, param->read, param->write, .size = size};
    memcpy(&extract.pack_idx, (const uint8_t *)block + param->length - 8, 8);
    Item *item, **gap = gap_of(backlog, param->device, &block->head);
    backlog->owed += size;
    bool fits = !backlog->cost || backlog->cost + ITEM_BYTES + size <= backlog->limit;
    if (fits && (item = append(backlog, param->device, extract))) {
        memcpy(item->data, span.ring + span.start % span.length, first);
        memcpy(item->data + first, span.ring, size - first);
        if (*gap) *gap = (*gap)->next_gap;
    } else if (size && (*gap || (*gap = append(backlog, param->device, (Extract){0})))) {
        extract.read = extract.write = has_slots(block) ? span.end : param->write, extract.size = 0;
        extract.dropped_records = (*gap)->extract.dropped_records + count_records(span, has_slots(block));
        extract.dropped_bytes = (*gap)->extract.dropped_bytes + size;
        (*gap)->extract = extract;
    }
}

/* Takes the oldest item, and those of its device among the next `most` bytes. Returns their size as a frame's body. */
static uint64_t take(Backlog *backlog, uint64_t most) {
    uint64_t size = 0, passed = 0;
    uint32_t device = backlog->first->device;
    Item **link = &backlog->first, **taken = &backlog->taken;
    for (Item *item; (item = *link) && ((passed += ITEM_BYTES + item->extract.size) <= most || !size);) {
        if (item->device != device) {
            link = &item->next;
            continue;
        }
        Item **gap = gap_of(backlog, device, &item->extract.head);
        if (*gap == item) *gap = item->next_gap;
        *link = item->next, *taken = item, taken = &item->next;
        size += sizeof(Extract) + item->extract.size;
    }
    if (!*link) backlog->end = link;
    *taken = NULL;
    return size;
}

static void done(Backlog *backlog, bool delivered) {
    for (Item *item; (item = backlog->taken); free(item)) {
        backlog->taken = item->next, backlog->cost -= ITEM_BYTES + item->extract.size;
        if (delivered) backlog->owed -= item->extract.size + item->extract.dropped_bytes;
    }
}

/* What Python leaves for sending after it has ended. The texts are JSON; `header` lacks its closing brace. */
static struct {
    struct sockaddr_un address;
    char hello[MAX_HEADER], header[MAX_HEADER - 64];
    uint64_t number;
    int patience_s;
    bool is_left, is_due;
} will;

static bool send_all(int fd, const void *bytes, size_t size) {
    for (ssize_t sent; size; bytes = (const char *)bytes + sent, size -= (size_t)sent)
        if ((sent = TEMP_FAILURE_RETRY(send(fd, bytes, size, MSG_NOSIGNAL))) <= 0) return false;
    return true;
}

/* Sends one frame of collector/injob/protocol.py. True if the answer is no error. */
static bool exchange(int fd, const char *header, const Item *items, uint64_t size) {
    struct {
        char magic[4];
        uint16_t version, header_size;
        uint64_t body_size;
    } prefix = {{'A', 'S', 'C', 'D'}, 1, (uint16_t)strlen(header), size};
    char answer[MAX_HEADER + 1] = {0};
    bool ok = send_all(fd, &prefix, sizeof prefix) && send_all(fd, header, prefix.header_size);
    for (; ok && items; items = items->next) ok = send_all(fd, &items->extract, sizeof(Extract) + items->extract.size);
    return ok && TEMP_FAILURE_RETRY(recv(fd, &prefix, sizeof prefix, MSG_WAITALL)) == sizeof prefix &&
           prefix.header_size <= MAX_HEADER &&
           TEMP_FAILURE_RETRY(recv(fd, answer, prefix.header_size, MSG_WAITALL)) == prefix.header_size &&
           !strstr(answer, "\"reason\":");
}

/* The daemon says that it is busy until it has seen Python's connection close. */
static int greet(void) {
    struct timeval patience = {.tv_sec = will.patience_s};
    for (int tries = 0; tries < 20; tries++, usleep(50000)) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
        errno = 0;
        bool connected = connect(fd, (struct sockaddr *)&will.address, sizeof will.address) == 0;
        if (connected && exchange(fd, will.hello, NULL, 0)) return fd;
        bool is_hopeless = !connected || errno == EAGAIN;
        close(fd);
        if (is_hopeless) break;
    }
    return -1;
}

static void send_the_rest(Backlog *backlog) {
    char header[MAX_HEADER];
    int fd = backlog->first ? greet() : -1;
    for (bool ok = fd >= 0; ok && backlog->first; done(backlog, ok)) {
        uint64_t size = take(backlog, FRAME_BYTES);
        snprintf(header, sizeof header, "%s, \"number\": %" PRIu64 ", \"device\": %" PRIu32 "}", will.header,
                 ++will.number, backlog->taken->device);
        ok = exchange(fd, header, backlog->taken, size);
    }
    if (fd >= 0) close(fd);
    if (!backlog->owed) return;
    dprintf(STDERR_FILENO,
            "ascdump: the last %" PRIu64 " bytes of kernel output are lost: the daemon did not take them\n",
            backlog->owed);
    will.is_due = false;
}

/* This runs after the process's exit handlers and C++ destructors. Any later poll sends for itself. */
__attribute__((destructor)) static void at_the_very_end(void) {
    pthread_mutex_lock(&lock);
    if ((will.is_due = will.is_left && current)) send_the_rest(current);
    pthread_mutex_unlock(&lock);
}

EXPORTED void ascdump_on_block(const Param *param, uint64_t *consumed) {
    Span span;
    pthread_t thread;
    if (!param || !find_unread(param, &span)) return;
    if (consumed) *consumed = span.end - span.start;
    pthread_mutex_lock(&lock);
    if (current) {
        put(current, param, span);
        if (!current->calls++ && !current->closing && current->on_first_output &&
            pthread_create(&thread, NULL, current->on_first_output, NULL) == 0)
            pthread_detach(thread);
        if (will.is_due) send_the_rest(current);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

/* What was queued is the parent's to send, and another thread may have held the lock at the fork. */
static void after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER, changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    current = NULL, will.is_left = false;
}

__attribute__((constructor)) static void load(void) { pthread_atfork(NULL, NULL, after_fork); }

/* The rest is for collector/injob/compiled_backlog.py. */

#define LOCKED(...)                  \
    do {                             \
        pthread_mutex_lock(&lock);   \
        __VA_ARGS__;                 \
        pthread_mutex_unlock(&lock); \
    } while (0)

EXPORTED Backlog *ascdump_new(uint64_t limit, void *(*on_first_output)(void *)) {
    Backlog *backlog = malloc(sizeof(Backlog));
    if (backlog) *backlog = (Backlog){.end = &backlog->first, .limit = limit, .on_first_output = on_first_output};
    return backlog;
}

EXPORTED void ascdump_select(Backlog *backlog) { LOCKED(current = backlog, will.is_left = false); }

EXPORTED void ascdump_close(Backlog *backlog) { LOCKED(backlog->closing = true, pthread_cond_broadcast(&changed)); }

/* Waits for items, and returns the size of their frame's body; 0 once the backlog is closed and empty. */
EXPORTED uint64_t ascdump_take(Backlog *backlog, uint64_t most) {
    pthread_mutex_lock(&lock);
    while (!backlog->first && !backlog->closing) pthread_cond_wait(&changed, &lock);
    uint64_t size = backlog->first ? take(backlog, most) : 0;
    pthread_mutex_unlock(&lock);
    return size;
}

/* Fills `body` with what was taken, and returns its device. */
EXPORTED uint32_t ascdump_copy(const Backlog *backlog, uint8_t *body) {
    for (const Item *item = backlog->taken; item; item = item->next)
        body = mempcpy(body, &item->extract, sizeof(Extract) + item->extract.size);
    return backlog->taken->device;
}

EXPORTED void ascdump_done(Backlog *backlog, bool delivered) { LOCKED(done(backlog, delivered)); }

EXPORTED uint64_t ascdump_owed(const Backlog *backlog) {
    uint64_t owed;
    LOCKED(owed = backlog->owed);
    return owed;
}

EXPORTED uint64_t ascdump_calls(const Backlog *backlog) {
    uint64_t calls;
    LOCKED(calls = backlog->calls);
    return calls;
}

EXPORTED void ascdump_bequeath(const char *path, const char *hello, const char *header, uint64_t number,
                               int patience_s) {
    pthread_mutex_lock(&lock);
    will.address.sun_family = AF_UNIX, will.number = number, will.patience_s = patience_s, will.is_left = true;
    snprintf(will.address.sun_path, sizeof will.address.sun_path, "%s", path);
    snprintf(will.hello, sizeof will.hello, "%s", hello);
    snprintf(will.header, sizeof will.header, "%s", header);
    pthread_mutex_unlock(&lock);
}
