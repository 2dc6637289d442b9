/* Stands in for libnvidia-ml.so.1 and nvml.dll. gpus.h says how to list the GPUs.
 *
 * STANDIN_USED names a file that holds how many MiB are in use on each GPU. It is read at every
 * query. With STANDIN_OLD_DRIVER set, the driver is 470: it has CUDA 11.4, and lacks the memory
 * query that came with 510. It never lists processes. STANDIN_BUSY is the percentage of the time
 * for which other programs keep each GPU busy. STANDIN_THROTTLED names a file, and each GPU is too
 * hot while that exists. */
#include <unistd.h>

#include "gpus.h"

enum {
    SUCCESS = 0,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    FUNCTION_NOT_FOUND = 13,
};

typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory2;
typedef struct { unsigned engines[6], gpu_slices, compute_slices; unsigned long long mib; } Attributes;
typedef struct { unsigned code, state; char info[128], product[128]; unsigned enabled, expiry[4]; } Feature;
typedef struct { int supported; unsigned count; Feature features[3]; } Licence;

static int is_old(void) { return getenv("STANDIN_OLD_DRIVER") != NULL; }

int nvmlInit_v2(void) { return read_gpus() ? SUCCESS : INVALID_ARGUMENT; }
int nvmlShutdown(void) { return SUCCESS; }

int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    *version = is_old() ? 11040 : 13000;
    return SUCCESS;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, is_old() ? "470.82.01" : "580.65.06");
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *result) {
    for (*result = 0; nth(NULL, *result); ++*result) {}
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    return (*gpu = nth(NULL, index)) ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "%s", gpu->name);
    return SUCCESS;
}

int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "%s", gpu->uuid);
    return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    if (gpu->parent) return INVALID_ARGUMENT;
    *major = gpu->major;
    *minor = gpu->minor;
    return SUCCESS;
}

static unsigned long long used_mib(void) {
    unsigned long long mib = 0;
    const char *path = getenv("STANDIN_USED");
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file) return 0;
    if (fscanf(file, "%llu", &mib) != 1) mib = 0;
    fclose(file);
    return mib;
}

// A driver that hangs, for as long as the file that STANDIN_STALL names exists.
static void stall(void) {
    const char *path = getenv("STANDIN_STALL");
    while (path && access(path, F_OK) == 0) usleep(50000);
}

static int measure(Gpu *gpu, Memory2 *memory) {
    stall();
    if (has(gpu, "mig")) return NO_PERMISSION;
    if (has(gpu, "integrated")) return NOT_SUPPORTED;
    memory->total = gpu->mib << 20;
    memory->reserved = has(gpu, "vgpu") ? (gpu->mib / 16 + 24) << 20 : 0;
    unsigned long long room = memory->total - memory->reserved, used = used_mib() << 20;
    memory->used = used < room ? used : room;
    memory->free = room - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Gpu *gpu, Memory *memory) {
    Memory2 all = {0};
    int status = measure(gpu, &all);
    *memory = (Memory){all.total, all.free, all.used + all.reserved};
    return status;
}

int nvmlDeviceGetMemoryInfo_v2(Gpu *gpu, Memory2 *memory) {
    return is_old() ? FUNCTION_NOT_FOUND : measure(gpu, memory);
}

int nvmlDeviceGetUtilizationRates(Gpu *gpu, unsigned rates[2]) {
    const char *busy = getenv("STANDIN_BUSY");
    rates[0] = rates[1] = busy ? atoi(busy) : 0;
    return gpu->parent ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu *gpu, unsigned long long *reasons) {
    enum { IDLE = 0x1, SW_THERMAL_SLOWDOWN = 0x20 };
    const char *path = getenv("STANDIN_THROTTLED");
    *reasons = path && access(path, F_OK) == 0 ? SW_THERMAL_SLOWDOWN : IDLE;
    return SUCCESS;
}

int nvmlDeviceGetMigMode(Gpu *gpu, unsigned *current, unsigned *pending) {
    if (!has(gpu, "mig")) return NOT_SUPPORTED;
    *current = *pending = 1;
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(Gpu *gpu, unsigned *result) {
    *result = has(gpu, "mig") ? 7 : 0;
    return SUCCESS;
}

/* Index 0 is left empty, as after a slice was destroyed. */
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu *gpu, unsigned index, Gpu **slice) {
    return index > 0 && (*slice = nth(gpu, index - 1)) ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetAttributes_v2(Gpu *gpu, Attributes *attributes) {
    const char *size = strstr(gpu->traits, "slices=");
    if (!gpu->parent || !size) return NOT_SUPPORTED;
    unsigned slices = atoi(size + strlen("slices="));
    *attributes = (Attributes){.gpu_slices = slices, .compute_slices = slices, .mib = gpu->mib};
    return SUCCESS;
}

int nvmlDeviceGetVirtualizationMode(Gpu *gpu, unsigned *mode) {
    *mode = has(gpu, "vgpu") ? 2 : 0;
    return SUCCESS;
}

int nvmlDeviceGetGridLicensableFeatures_v4(Gpu *gpu, Licence *licence) {
    *licence = (Licence){.supported = has(gpu, "vgpu"), .count = has(gpu, "vgpu")};
    licence->features[0] = (Feature){.code = 2, .state = !has(gpu, "unlicensed"), .enabled = 1};
    return SUCCESS;
}

int nvmlDeviceGetDisplayActive(Gpu *gpu, unsigned *active) {
    *active = has(gpu, "display");
    return SUCCESS;
}

#ifdef _WIN32
int nvmlDeviceGetDriverModel(Gpu *gpu, unsigned *current, unsigned *pending) {
    *current = *pending = !has(gpu, "wddm");
    return SUCCESS;
}
#endif
