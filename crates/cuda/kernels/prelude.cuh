// Comes before every program. The tests' stand-in for the driver supplies the first part itself.

#ifdef __CUDACC_RTC__

// A kernel takes one struct, `a`, and runs in a row of blocks of THREADS threads. Its registers
// are limited so that `resident` blocks fit on a multiprocessor.
#define KERNEL(name, Arguments, resident)                           \
    extern "C" __global__ void __launch_bounds__(THREADS, resident) \
        name(const __grid_constant__ Arguments a)

#define INLINE __device__ __forceinline__

INLINE float4* dynamic_shared() {
    extern __shared__ float4 memory[];
    return memory;
}

// Starts a copy to shared memory: of four floats if `present`, else of zeros.
INLINE void copy_async(float4* to, const float* from, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (unsigned)__cvta_generic_to_shared(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(present ? 16 : 0)
                 : "memory");
}

// Closes a batch of this thread's copies.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the latest PENDING of this thread's batches.
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

INLINE void prefetch(const float* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

#endif

typedef long long Offset;

#define WHOLE_WARP 0xffffffffu

INLINE float4 splat(float value) { return make_float4(value, value, value, value); }

INLINE float4 operator+(float4 a, float4 b) {
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

INLINE float4 operator-(float4 a, float4 b) {
    return make_float4(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
}

INLINE float4 operator*(float4 a, float4 b) {
    return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
}

INLINE float4 operator*(float a, float4 b) { return splat(a) * b; }

// Four floats on a 16-byte boundary, which no thread of this launch writes.
INLINE float4 read4(const float* address) { return __ldg((const float4*)address); }

INLINE float4& at4(float* address) { return *(float4*)address; }
