// about: a copy by rows is given one row more than its pinned destination has
// build: nvcc -g --default-stream per-thread $SRC -o app
// run: ./app
// needs: gpu
// ends: exit 0
// first: overflow block=6400 offset=6400
// tier: gpu
int main()
{
    char *image, *preview;
    size_t pitch;

    cudaMallocPitch(&image, &pitch, 100, 65);
    cudaMallocHost(&preview, 100 * 64); // @alloc
    cudaMemcpy2D(preview, 100, image, pitch, 100, 65, cudaMemcpyDeviceToHost); // @bad
}
