// A stand-in for CUDA's driver. Device memory is mapped without access, and pinned memory is cut from larger mappings.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, SLAB = 2 << 20 };

static int carve(void **out, size_t size, char **next, int protection)
{
    if (size > SLAB / 4)
        return OUT_OF_MEMORY;
    if (!*next)
        *next = mmap(0, SLAB, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    free(malloc(40)); // the real driver keeps its books on the heap
    *out = *next;
    *next += (size + 511) / 512 * 512;
    return 0;
}

static char *device, *host;

int cuMemAlloc_v2(void **out, size_t size) { return carve(out, size, &device, PROT_NONE); }
int cuMemAllocAsync(void **out, size_t size, void *stream) { return carve(out, size, &device, PROT_NONE); }
int cuMemHostAlloc(void **out, size_t size, int flags) { return carve(out, size, &host, PROT_READ | PROT_WRITE); }
int cuMemAllocManaged(void **out, size_t size, int flags) { return carve(out, size, &host, PROT_READ | PROT_WRITE); }
int cuMemFreeAsync(void *pointer, void *stream) { return 0; }

int cuMemAllocPitch_v2(void **out, size_t *pitch, size_t width, size_t height, int element)
{
    *pitch = (width + 511) / 512 * 512;
    return carve(out, *pitch * height, &device, PROT_NONE);
}

int cuMemFreeHost(void *pointer)
{
    *(void **)pointer = 0; // a link of its free list
    return 0;
}

// The device fills pinned memory unseen, and the processor fills the rest.
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size)
{
    if (!host || (size_t)(host - (char *)to) > SLAB)
        memset(to, 0x5a, size);
    return 0;
}

static void *last_freed;

int cuMemFree_v2(void *pointer)
{
    int error = pointer == last_freed ? INVALID_VALUE : 0;
    last_freed = pointer;
    return error;
}

// A graph's allocation comes back at its old address with each launch.
int cuGraphLaunch(void *graph, void *stream) { return last_freed = 0, 0; }

// The device does all of their work.
int cuMemsetD32_v2(void *to, unsigned value, size_t count) { return 0; }
int cuMemsetD16Async_ptsz(void *to, unsigned short value, size_t count, void *stream) { return 0; }
int cuMemsetD2D32_v2(void *to, size_t pitch, unsigned value, size_t width, size_t height) { return 0; }
int cuMemcpyPeer_ptds(void *to, void *to_context, void *from, void *from_context, size_t size) { return 0; }
int cuMemcpy2D_v2(const size_t *copy) { return !copy; }
