/* A job that is linked with the runtime. Each argument is a snapshot of one workspace of BLOCKS blocks, and is polled
 * once. */
#include <stdio.h>
#include <stdlib.h>

#include "standin.h"

int main(int count, char **arguments) {
    enum { ROOM = 16 << 20 };
    Workspace workspace = {malloc(ROOM), strtoull(getenv("BLOCKS"), NULL, 10), 0, 0};
    for (int index = 1; index < count; index++) {
        FILE *file = fopen(arguments[index], "r");
        workspace.block_length = fread(workspace.memory, 1, ROOM, file) / workspace.blocks;
        fclose(file);
        poll_all(&workspace, 1);
    }
    return 0;
}
