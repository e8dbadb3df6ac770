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
