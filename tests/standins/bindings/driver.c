/* Stands in for the part of libcuda.so.1 that running a plan needs. Its memory is the host's, and it
 * refuses a copy that leaves an allocation. gpus.h says how to list the GPUs. */
#include <time.h>

#include "../gpus.h"

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100 };
enum { INVALID_DEVICE = 101, INVALID_CONTEXT = 201, ALIGNMENT = 256 };

typedef struct Allocation {
    char *start;
    size_t size;
    struct Allocation *next;
} Allocation;

static Allocation *allocations;
static int is_initialized;
static _Thread_local int has_context;
/* Only the addresses of these matter: they are the handles. */
static char the_context, the_stream;

/* How many bytes are allocated from `address` on. */
size_t standin_room(const char *address) {
    for (Allocation *each = allocations; each; each = each->next)
        if (each->start <= address && address < each->start + each->size)
            return each->start + each->size - address;
    return 0;
}

int standin_is_stream(const void *stream) { return !stream || stream == &the_stream; }

int cuInit(unsigned flags) {
    is_initialized = !flags && read_gpus() && count;
    return is_initialized ? SUCCESS : NO_DEVICE;
}

int cuDeviceGet(int *device, int ordinal) {
    if (!is_initialized) return NOT_INITIALIZED;
    *device = ordinal;
    return ordinal == 0 ? SUCCESS : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (!is_initialized) return NOT_INITIALIZED;
    *context = &the_context;
    return device == 0 ? SUCCESS : INVALID_DEVICE;
}

int cuCtxSetCurrent(void *context) {
    has_context = context == &the_context;
    return has_context ? SUCCESS : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) { return has_context ? SUCCESS : INVALID_CONTEXT; }

int cuStreamCreate(void **stream, unsigned flags) {
    *stream = &the_stream;
    return has_context ? SUCCESS : INVALID_CONTEXT;
}

int cuMemAlloc_v2(void **address, size_t size) {
    if (!has_context) return INVALID_CONTEXT;
    if (size == 0) return INVALID_VALUE;
    if (posix_memalign(address, ALIGNMENT, size)) return OUT_OF_MEMORY;
    /* An output that nothing wrote then reads as NaN. */
    memset(*address, 0xff, size);
    Allocation *made = malloc(sizeof *made);
    *made = (Allocation){*address, size, allocations};
    allocations = made;
    return SUCCESS;
}

int cuMemFree_v2(void *address) {
    for (Allocation **link = &allocations; *link; link = &(*link)->next) {
        Allocation *found = *link;
        if (found->start != address) continue;
        *link = found->next;
        free(found->start);
        free(found);
        return SUCCESS;
    }
    return INVALID_VALUE;
}

static int copy(void *to, const void *from, size_t size, const void *on_device) {
    if (!has_context) return INVALID_CONTEXT;
    if (standin_room(on_device) < size) return INVALID_VALUE;
    memcpy(to, from, size);
    return SUCCESS;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) { return copy(to, from, size, to); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) { return copy(to, from, size, from); }

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, void *stream) {
    return standin_is_stream(stream) ? cuMemcpyHtoD_v2(to, from, size) : INVALID_VALUE;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, void *stream) {
    return standin_is_stream(stream) ? cuMemcpyDtoH_v2(to, from, size) : INVALID_VALUE;
}

int cuMemAllocHost_v2(void **address, size_t size) { return (*address = malloc(size)) ? SUCCESS : OUT_OF_MEMORY; }

int cuMemFreeHost(void *address) {
    free(address);
    return SUCCESS;
}

/* All work is done as it is queued, so an event is the time at which it was recorded. */
typedef struct timespec Event;

int cuEventCreate(Event **event, unsigned flags) { return (*event = calloc(1, sizeof(Event))) ? SUCCESS : OUT_OF_MEMORY; }
int cuEventSynchronize(Event *event) { return event->tv_sec ? SUCCESS : INVALID_VALUE; }

int cuEventRecord(Event *event, void *stream) {
    clock_gettime(CLOCK_MONOTONIC, event);
    return standin_is_stream(stream) ? SUCCESS : INVALID_VALUE;
}

int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    *milliseconds = (end->tv_sec - start->tv_sec) * 1e3 + (end->tv_nsec - start->tv_nsec) / 1e6;
    return *milliseconds >= 0 ? SUCCESS : INVALID_VALUE;
}
