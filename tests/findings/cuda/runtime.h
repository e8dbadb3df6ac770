// A stand-in for CUDA's runtime, which nvcc links into the program with local symbols.
#include <stdio.h>
#include <stdlib.h>

int cuMemAlloc_v2(void *, size_t), cuMemAllocAsync(void *, size_t, void *), cuMemFree_v2(void *);
int cuMemAllocPitch_v2(void *, size_t *, size_t, size_t, int), cuMemFreeAsync(void *, void *);
int cuMemHostAlloc(void *, size_t, int), cuMemAllocManaged(void *, size_t, int), cuMemFreeHost(void *);
int cuMemcpyDtoH_v2(void *, const void *, size_t);

static int cudaMalloc(void *out, size_t size) { return cuMemAlloc_v2(out, size); }
static int cudaMallocHost(void *out, size_t size) { return cuMemHostAlloc(out, size, 0); }
static int cudaMallocManaged(void *out, size_t size, int flags) { return cuMemAllocManaged(out, size, flags); }
static int cudaFree(void *pointer) { return cuMemFree_v2(pointer); }
static int cudaFreeHost(void *pointer) { return cuMemFreeHost(pointer); }
static int cudaMemcpy(void *to, const void *from, size_t size, int kind) { return cuMemcpyDtoH_v2(to, from, size); }

int cuGraphLaunch(void *, void *), cuMemsetD32_v2(void *, unsigned, size_t), cuMemcpy2D_v2(const size_t *);
int cuMemsetD16Async_ptsz(void *, unsigned short, size_t, void *), cuMemsetD2D32_v2(void *, size_t, unsigned, size_t, size_t);
int cuMemcpyPeer_ptds(void *, void *, void *, void *, size_t);

struct pitched { char *start; size_t pitch, width, height; };
struct extent { size_t width, height, depth; };

static int cudaMalloc3D(struct pitched *out, struct extent it)
{
    return cuMemAllocPitch_v2(&out->start, &out->pitch, it.width, it.height * it.depth, 4);
}
static int cudaMemcpy2D(void *to, size_t pitch, void *from, size_t from_pitch, size_t width, size_t height, int kind) { return 0; }
static int cudaMemset3D(struct pitched to, int value, struct extent it) { return 0; }
