#include <string.h>

#include "standin.h"

int drvMemcpy(uint64_t to, size_t room, uint64_t from, size_t size) {
    if (size > room) return 3;
    memmove(ON_HOST(to), ON_HOST(from), size);
    return 0;
}

#ifndef NO_ATTRIBUTES
int drvMemGetAttribute(uint64_t address, uint32_t *attributes) {
    attributes[3] = (address >> 48) % 64;
    return 0;
}
#endif
