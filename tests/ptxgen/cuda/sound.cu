// Sound kernels of the usual kinds, for compilers to turn into PTX. They need no header.
#ifdef __clang__
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __noinline__ __attribute__((noinline))
#endif

__constant__ float weights[4] = {0.5f, -1.25f, 3.0f, 1e-20f};
__device__ int counter = 7;
__device__ int *counter_at = &counter;

__device__ static float from_lane(float v, int bits)
{
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(v) : "r"(bits));
    return v;
}

__device__ static float warp_sum(float v)
{
    for (int bits = 16; bits; bits /= 2)
        v += from_lane(v, bits);
    return v;
}

extern "C" __global__ void tree_sum(float *out, const float *in, unsigned n)
{
    __shared__ float parts[256];
    float sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        sum += in[i];
    parts[threadIdx.x] = sum;
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            parts[threadIdx.x] += parts[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        out[blockIdx.x] = parts[0];
}

extern "C" __global__ void halve_until_small(float *x, const int *active)
{
    __shared__ float parts[32];
    if (!active[blockIdx.x])
        return;
    for (;;) {
        parts[threadIdx.x / 32] = warp_sum(x[threadIdx.x]);
        __syncthreads();
        if (warp_sum(parts[threadIdx.x % 32]) < 1)
            break;
        x[threadIdx.x] /= 2;
        __syncthreads();
    }
}

extern "C" __global__ void tiled(float *c, const float *a, const float *b, int n)
{
    __shared__ float left[16][16], right[16][16];
    const int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k += 16) {
        left[threadIdx.y][threadIdx.x] = row < n && k + threadIdx.x < n ? a[row * n + k + threadIdx.x] : 0;
        right[threadIdx.y][threadIdx.x] = col < n && k + threadIdx.y < n ? b[(k + threadIdx.y) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < 16; i++)
            sum += left[threadIdx.y][i] * right[i][threadIdx.x];
        __syncthreads();
    }
    if (row < n && col < n)
        c[row * n + col] = sum;
}

extern "C" __global__ void two_roles(int *out, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        if (threadIdx.x / 32 < 2) {
            asm volatile("bar.sync 1, 64;");
            out[threadIdx.x] += i;
        }
    }
}

struct pair {
    double real;
    short parts[3];
};

__device__ __noinline__ pair turned(pair p, int by)
{
    p.real = p.real / by + weights[by & 3];
    p.parts[by % 3] += *counter_at;
    return p;
}

extern "C" __global__ void calls(pair *out, pair first, int kind)
{
    switch (kind + threadIdx.x) {
    case 0: first = turned(first, 2); break;
    case 1: first.real = -0.0; break;
    case 5: first.parts[1] = kind; break;
    }
    __syncthreads();
    out[threadIdx.x] = first;
}
