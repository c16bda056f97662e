/* Writes DUMP_PATH/tap/TIME-PID/asc_tap_DEVICE.bin, each entry with one call, so that a killed job has lost nothing.
 *
 * An entry that does not fit on the disk is finished with a hole, which needs no room and tells the reader. We go on
 * trying, and the next entry of each core shows how many records it lacks.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "tap.h"

typedef struct {
    uint32_t size;
    char mark[4];
} Seal;

typedef struct {
    int device, fd;
    dev_t disk;
    ino_t inode;
    bool ends_in_hole;
} File;

static char root[PATH_MAX - 128], stamp[16], folder[PATH_MAX - 32];
static File files[MAX_DEVICES + 1];
static int file_count;

/* The folder is made only when there is output, since many a process loads CANN and launches nothing. */
bool choose_folder(void) {
    const char *path = getenv("ASCEND_DUMP_PATH");
    time_t now = time(NULL);
    struct tm local;
    if (!path || !*path) path = getenv("ASCEND_WORK_PATH");
    if (!path || !*path || !localtime_r(&now, &local) || !strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", &local))
        return false;
    return snprintf(root, sizeof root, "%s/tap/", path) < (int)sizeof root;
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Containers that share a folder can have the same process id. The later one adds a number that no id reaches. */
static bool claim_folder(void) {
    make_folders(root);
    for (long long id = getpid();; id += 10000000) {
        snprintf(folder, sizeof folder, "%s%s-%lld", root, stamp, id);
        if (mkdir(folder, 0700) == 0) return true;
        if (errno != EEXIST) break;
    }
    folder[0] = 0;
    return false;
}

static bool open_file(File *file, struct stat *status) {
    char path[PATH_MAX];
    if (!folder[0] && !claim_folder()) return false;
    snprintf(path, sizeof path, file->device == NO_DEVICE ? "%s/asc_tap.bin" : "%s/asc_tap_%d.bin", folder,
             file->device);
    make_folders(path);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd >= 0 && fd <= STDERR_FILENO) { /* the job has closed it, and may print to it all the same */
        int low = fd;
        fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    if ((file->fd = fd) < 0 || fstat(fd, status) != 0) return false;
    file->disk = status->st_dev, file->inode = status->st_ino, file->ends_in_hole &= status->st_size > 0;
    return true;
}

/* The job may have closed our descriptor, and its number may now be one of the job's own. */
static bool is_still_ours(const File *file, struct stat *status) {
    return fstat(file->fd, status) == 0 && status->st_dev == file->disk && status->st_ino == file->inode;
}

static File *file_of(int device, struct stat *status) {
    File *file = files;
    while (file < files + file_count && file->device != device) file++;
    if (file == files + file_count) {
        files[file_count++] = (File){.device = device, .fd = -1};
    } else if (is_still_ours(file, status)) {
        if (status->st_nlink) return file;
        close(file->fd); /* it was deleted, and what follows should not be */
    }
    return open_file(file, status) ? file : NULL;
}

void forget_files(void) {
    struct stat status;
    for (; file_count; file_count--)
        if (is_still_ours(&files[file_count - 1], &status)) close(files[file_count - 1].fd);
    folder[0] = 0;
}

/* To pass RLIMIT_FSIZE would kill the job with SIGXFSZ. */
static bool may_reach(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

/* False if the reader cannot even be told that the entry is missing. */
bool append_entry(Entry entry, Span records) {
    struct stat status;
    File *file = file_of(entry.device, &status);
    if (!file) return false;
    memcpy(entry.magic, "ASCTAP\0\1", sizeof entry.magic);
    entry.size = (uint32_t)(records.end - records.start);
    Seal seal = {entry.size, {'D', 'O', 'N', 'E'}};
    size_t first = entry.size ? before_end(records) : 0;
    struct iovec parts[] = {
        {&entry, sizeof entry},
        {first ? (void *)(records.ring + records.start % records.length) : NULL, first},
        {(void *)records.ring, entry.size - first},
        {&seal, sizeof seal},
    };
    off_t start = status.st_size, end = start + (off_t)(sizeof entry + entry.size + sizeof seal), hole = sizeof seal;
    ssize_t written = 0;
    if (may_reach((uint64_t)(end + hole))) written = TEMP_FAILURE_RETRY(writev(file->fd, parts, 4));
    if (written == end - start) {
        file->ends_in_hole = false;
    } else if (written > 0 || !file->ends_in_hole) {
        if (written <= 0) end = start + hole;
        return file->ends_in_hole = may_reach((uint64_t)end) && ftruncate(file->fd, end) == 0;
    }
    return true;
}

void say_stepped_aside(Cause cause, bool forked, uint64_t now_us) {
    Entry entry = {.cause = cause, .forked = forked, .device = NO_DEVICE, .poll_us = now_us};
    bool said = false;
    for (int index = 0; index < MAX(file_count, 1); index++) {
        if (index < file_count) entry.device = files[index].device;
        said |= append_entry(entry, (Span){0});
    }
    if (!said)
        dprintf(STDERR_FILENO, "ascdump: the tap cannot write in %s (%m), and leaves the output to CANN\n", root);
}
