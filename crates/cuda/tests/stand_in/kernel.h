// What a kernel may use of CUDA, for g++. The stand-in's compiler puts this before each program.
#pragma once
#include "threads.h"
#include <algorithm>
#include <cmath>
#include <cstring>

#define KERNEL(name, Arguments, resident)                                                  \
    static void name##_body(const Arguments& a);                                           \
    extern "C" const stand_in::Kernel name##_kernel = {                                    \
        [](const void* a) { name##_body(*(const Arguments*)a); }, sizeof(Arguments), THREADS}; \
    static void name##_body(const Arguments& a)

#define INLINE inline __attribute__((always_inline))
// One block runs at a time, so a static is shared by exactly its threads.
#define __shared__ alignas(16) static
#define threadIdx (stand_in::thread_index)
#define blockIdx (stand_in::block_index)
#define gridDim (stand_in::block_count)

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(8) int2 { int x, y; };

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline float2 make_float2(float x, float y) { return {x, y}; }
inline int2 make_int2(int x, int y) { return {x, y}; }

using std::max, std::min;

template <class T> T __ldg(const T* address) { return *address; }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __float_as_int(float value) {
    int bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}
inline int __float2int_rn(float value) { return (int)std::lrint(value); }

// Threads change places only at barriers, so plain arithmetic is atomic.
template <class T> T atomicAdd(T* address, T value) {
    const T old = *address;
    *address = old + value;
    return old;
}
inline void atomicOr(unsigned* address, unsigned bits) { *address |= bits; }

inline void __syncthreads() { stand_in::meet_block(); }

template <class T> T value_of_lane(unsigned mask, T value, int lane) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    std::memcpy(&value, stand_in::meet_warp(mask, bits) + lane, sizeof value);
    return value;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return value_of_lane(mask, value, threadIdx.x % 32 ^ bits);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return value_of_lane(mask, value, lane >= distance ? lane - distance : lane);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    const uint64_t* votes = stand_in::meet_warp(mask, vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= (unsigned)votes[lane] << lane;
    return bits;
}

inline float4* dynamic_shared() { return (float4*)stand_in::shared_memory; }
inline void copy_async(float4* to, const float* from, bool present) {
    stand_in::start_copy(to, (const float4*)from, present);
}
inline void commit_copies() { stand_in::commit_copies(); }
template <int PENDING> void await_copies() { stand_in::await_copies(PENDING); }
inline void prefetch(const float* address) { (void)*(const volatile float*)address; }
