/* Preloaded under qemu. The agent starts copies of itself as keepers, and a kernel with no binfmt
 * rule for aarch64 cannot start those. So /proc/self/exe reads as OWN_PATH, the script that starts
 * qemu. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The agent's children are the host's programs, which cannot load this library. */
__attribute__((constructor)) static void hide(void) { unsetenv("LD_PRELOAD"); }

ssize_t readlink(const char *path, char *target, size_t size) {
    const char *own = getenv("OWN_PATH");
    if (!own || strcmp(path, "/proc/self/exe")) return readlinkat(AT_FDCWD, path, target, size);
    size_t length = strnlen(own, size);
    memcpy(target, own, length);
    return length;
}
