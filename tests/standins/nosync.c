// Preloaded, makes syncing fail while the file that STANDIN_NOSYNC names exists.
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    if (access(getenv("STANDIN_NOSYNC"), F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_fsync, file);
}
