/* Stand-ins for CANN's libascend_hal.so (driver.c), libruntime.so (runtime.c) and libascend_dump.so (dump.c). */
#include <stddef.h>
#include <stdint.h>

/* A device's memory is ours, under an address that nobody can read through. */
#define ON_DEVICE(memory, device) ((uint64_t)(memory) | (uint64_t)(64 + (device)) << 48)
#define ON_HOST(address) ((uint8_t *)((address) & ((1ull << 48) - 1)))

typedef struct {
    uint8_t *memory;
    uint64_t blocks, block_length, device;
} Workspace;

typedef void (*Writer)(uint32_t type, uint32_t core_type, uint32_t core_id, const uint8_t *bytes, size_t size);

int drvMemcpy(uint64_t to, size_t room, uint64_t from, size_t size);
int32_t rtSetKernelDfxInfoCallback(uint32_t type, Writer writer);
void upload(Workspace *workspace);
void poll_all(Workspace *workspaces, int count);
