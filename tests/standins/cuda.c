/* Stands in for the part of libcuda.so.1 that lists devices. gpus.h says how to list the GPUs,
 * whose UUIDs must be whole here.
 *
 * It sorts by compute capability, for "fastest first", unless CUDA_DEVICE_ORDER is PCI_BUS_ID. It
 * then applies CUDA_VISIBLE_DEVICES. Of MIG slices a process gets one, and nothing beside it. */
#include "gpus.h"

enum { SUCCESS = 0, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101 };

static Gpu *devices[MAX_GPUS];
static int visible;

static int fastest_first(const void *left, const void *right) {
    const Gpu *a = *(Gpu *const *)left, *b = *(Gpu *const *)right;
    int slower = (b->major - a->major) * 10 + b->minor - a->minor;
    return slower ? slower : (int)(a - b);
}

static Gpu *named(const char *entry, Gpu **cards, unsigned card_count) {
    unsigned index;
    if (sscanf(entry, "%u", &index) == 1) return index < card_count ? cards[index] : NULL;
    for (Gpu *gpu = gpus; gpu < gpus + count; gpu++)
        if (!strncmp(gpu->uuid, entry, strlen(entry))) return gpu;
    return NULL;
}

int cuInit(unsigned flags) {
    Gpu *cards[MAX_GPUS];
    unsigned card_count = 0;
    if (flags || !read_gpus()) return NO_DEVICE;
    for (Gpu *card; (card = nth(NULL, card_count));) cards[card_count++] = card;
    const char *order = getenv("CUDA_DEVICE_ORDER"), *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!order || strcmp(order, "PCI_BUS_ID")) qsort(cards, card_count, sizeof *cards, fastest_first);

    memcpy(devices, cards, card_count * sizeof *cards);
    visible = list ? 0 : card_count;
    char entries[1024];
    snprintf(entries, sizeof entries, "%s", list ? list : "");
    for (char *entry = strtok(entries, ","); entry && visible < MAX_GPUS; entry = strtok(NULL, ",")) {
        if (!(devices[visible] = named(entry, cards, card_count))) break;
        visible++;
    }
    for (int index = 0; index < visible; index++) {
        Gpu *slice = devices[index]->parent ? devices[index] : nth(devices[index], 0);
        if (slice) {
            devices[0] = slice;
            visible = 1;
        }
    }
    return visible ? SUCCESS : NO_DEVICE;
}

int cuDeviceGetCount(int *result) {
    *result = visible;
    return visible ? SUCCESS : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < visible ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    if (device < 0 || device >= visible) return INVALID_DEVICE;
    const char *digits = devices[device]->uuid + strlen("GPU");
    for (int index = 0; index < 16; index++, digits += 2) {
        if (*digits == '-') digits++;
        if (sscanf(digits, "%2hhx", &uuid[index]) != 1) return INVALID_DEVICE;
    }
    return SUCCESS;
}
