/* Stands in for libcuda.so.1, on a GPU that has room for 64 MiB in one piece. */
#include <stddef.h>

int cuInit(void) { return 0; }
int cuDeviceGet(void) { return 0; }
int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuMemsetD8_v2(void) { return 0; }

int cuMemAlloc_v2(unsigned long long *address, size_t size) {
    *address = 4096;
    return size > 64 << 20 ? 2 : 0;
}
