/* The GPUs that the stand-ins for NVML and CUDA both report.
 *
 * STANDIN_GPUS lists them as NAME,MAJOR.MINOR,MIB,UUID[,TRAIT...] with `;` between them. Traits:
 *
 *   mig         the card is in MIG mode, and the entries after it whose UUID starts with MIG- are
 *               its slices; `slices=N` on one gives its size
 *   vgpu        a vGPU guest, of whose memory a sixteenth and 24 MiB are reserved
 *   unlicensed  a guest that holds no licence
 *   display     it drives a display
 *   wddm        Windows drives it in WDDM mode
 *   integrated  it has no memory of its own
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GPUS = 16 };

typedef struct Gpu {
    char name[96], uuid[80], traits[96];
    int major, minor;
    unsigned long long mib;
    struct Gpu *parent;
} Gpu;

static Gpu gpus[MAX_GPUS];
static unsigned count;

static inline int has(const Gpu *gpu, const char *trait) { return strstr(gpu->traits, trait) != NULL; }

/* Returns whether the list was well formed. */
static int read_gpus(void) {
    const char *next = getenv("STANDIN_GPUS");
    Gpu *card = NULL;
    for (count = 0; next && count < MAX_GPUS; count++) {
        Gpu *gpu = &gpus[count];
        if (sscanf(next, "%95[^,],%d.%d,%llu,%79[^,;]%95[^;]", gpu->name, &gpu->major, &gpu->minor,
                   &gpu->mib, gpu->uuid, gpu->traits) < 5)
            return 0;
        if (strncmp(gpu->uuid, "MIG-", 4)) card = gpu;
        else gpu->parent = card;
        if ((next = strchr(next, ';'))) next++;
    }
    return 1;
}

/* The card (if `parent` is null) or the slice of `parent` with this index, or null. */
static Gpu *nth(const Gpu *parent, unsigned index) {
    for (Gpu *gpu = gpus; gpu < gpus + count; gpu++)
        if (gpu->parent == parent && index-- == 0) return gpu;
    return NULL;
}
