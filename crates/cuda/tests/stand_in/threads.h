// Runs a kernel's threads on the CPU: one block at a time, and a fiber for each thread.
#pragma once
#include <cstddef>
#include <cstdint>

namespace stand_in {

struct Kernel {
    void (*body)(const void* arguments);
    size_t argument_bytes;
    unsigned threads;
};

void run(const Kernel& kernel, unsigned blocks, size_t shared_bytes, const void* arguments);

[[noreturn]] void fail(const char* why);

// Memory full of NaN, which ends at a page that may not be touched.
void* map_guarded(size_t bytes);
void unmap_guarded(void* start, size_t bytes);

// The rest is for the running thread.

struct Index { unsigned x; };
extern Index thread_index, block_index, block_count;
extern void* shared_memory;

void meet_block();
// Returns what each lane of the warp brought.
const uint64_t* meet_warp(unsigned mask, uint64_t value);

// The target holds NaN until the copy is awaited.
void start_copy(void* to, const void* from, bool present);
void commit_copies();
void await_copies(size_t pending);

}  // namespace stand_in
