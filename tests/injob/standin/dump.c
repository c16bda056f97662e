/* Writes stream files, and none in a forked child. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "standin.h"

static pid_t owner;

static void append(uint32_t type, uint32_t core_type, uint32_t core_id, const uint8_t *bytes, size_t size) {
    char path[4096];
    const char *names[] = {"aic", "aiv", "simt"};
    snprintf(path, sizeof path, "%s/asc_kernel_data_%s_%u.bin", getenv("ASCEND_DUMP_PATH"), names[core_type], core_id);
    FILE *file = getpid() == owner && type == 0 ? fopen(path, "a") : NULL;
    if (file) fwrite(bytes, 1, size, file), fclose(file);
}

__attribute__((constructor)) static void load(void) {
    owner = getpid();
    if (getenv("ASCEND_DUMP_PATH") && rtSetKernelDfxInfoCallback(0, append)) abort();
}
