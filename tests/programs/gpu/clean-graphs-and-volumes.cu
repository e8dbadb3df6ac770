// about: a graph and cudaMalloc3D give freed addresses out again, and copies of every shape fill their blocks exactly
// build: nvcc -g --default-stream per-thread $SRC -o app -lcuda
// run: ./app
// needs: gpu
// ends: exit 0
// first: none
// tier: gpu
#include <cstdio>
#include <cstdlib>
#include <cuda.h>

#define CHECK(call) ((call) ? (std::printf("failed at line %d\n", __LINE__), std::exit(1)) : (void)0)

int main()
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    void *node, *plain;

    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&node, 4096, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&launchable, graph, 0));
    for (int launch = 0; launch < 3; launch++) {
        CHECK(cudaGraphLaunch(launchable, stream));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaFree(node));
    }

    char *host = (char *)std::calloc(100, 6 * 5), *pinned;
    CHECK(cudaMallocHost(&pinned, 100 * 6 * 5));
    CHECK(cudaHostRegister(host, 3000, cudaHostRegisterDefault));
    CHECK(cudaHostUnregister(host));
    for (int round = 0; round < 2; round++) {
        CHECK(cudaMalloc(&plain, 100));
        CHECK(cudaFree(plain));
        cudaPitchedPtr volume;
        cudaExtent extent = make_cudaExtent(100, 6, 5);
        CHECK(cudaMalloc3D(&volume, extent));
        CHECK(cudaMemset3D(volume, 1, extent));
        CHECK(cudaMemset2D(volume.ptr, volume.pitch, 2, volume.pitch, 30));
        CHECK(cuMemsetD32((CUdeviceptr)volume.ptr, 3, volume.pitch * 30 / 4));
        CHECK(cuMemsetD2D16((CUdeviceptr)volume.ptr, volume.pitch, 4, 50, 30));
        CHECK(cudaMemcpy2D(host, 100, volume.ptr, volume.pitch, 100, 30, cudaMemcpyDeviceToHost));
        cudaMemcpy3DParms copy = {};
        copy.srcPtr = volume, copy.dstPtr = make_cudaPitchedPtr(pinned, 100, 100, 6), copy.extent = extent;
        copy.kind = cudaMemcpyDeviceToHost;
        CHECK(cudaMemcpy3D(&copy));
        CHECK(cudaMalloc(&plain, 512));
        CHECK(cudaMemcpyPeer(plain, 0, volume.ptr, 0, 512));
        CHECK(cudaFree(plain));
        CHECK(cudaFree(volume.ptr));
    }
    std::printf("%d %d\n", host[2998], pinned[2998]);
}
