// A thread runs undisturbed until it must wait, and blocks take their threads in rising and in
// falling order by turns. So a missing barrier gives a wrong result, and does so every time.
#include "threads.h"
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

namespace stand_in {

Index thread_index, block_index, block_count;
void* shared_memory;

namespace {

constexpr unsigned MOST_THREADS = 1024;
// No power of two, or the tops of all the stacks would share a few sets of the cache.
constexpr size_t STACK_BYTES = (64 << 10) + 13 * 64;

struct Copy {
    void* to;
    const void* from;
    size_t batch;
};

struct Barrier {
    unsigned arrived = 0, round = 0;
};

struct Fiber {
    jmp_buf place;
    bool exists = false, done = false;
    const Barrier* barrier = nullptr;
    unsigned round = 0;
    std::vector<Copy> copies;
    size_t batches = 0;
};

struct Warp {
    Barrier barrier;
    // A lane may reach the next exchange before the others have read this one.
    uint64_t values[2][32];
};

Fiber fibers[MOST_THREADS];
Warp warps[MOST_THREADS / 32];
Barrier block_barrier;
unsigned threads_left;
jmp_buf scheduler;
const Kernel* running;
const void* running_arguments;

Fiber& self() { return fibers[thread_index.x]; }

// swapcontext would make a system call each time.
__attribute__((noinline)) void yield() {
    if (!_setjmp(self().place)) _longjmp(scheduler, 1);
}

void open_if_all_arrived(Barrier& barrier, unsigned expected) {
    if (barrier.arrived == expected) barrier.arrived = 0, barrier.round++;
}

void wait_at(Barrier& barrier, unsigned expected) {
    self().barrier = &barrier, self().round = barrier.round;
    barrier.arrived++;
    open_if_all_arrived(barrier, expected);
    yield();
}

void fiber_main() {
    for (;;) {
        running->body(running_arguments);
        if (!self().copies.empty()) fail("a thread ended with copies in flight");
        self().done = true;
        open_if_all_arrived(block_barrier, --threads_left);
        yield();
    }
}

__attribute__((noinline)) void resume(unsigned thread) {
    thread_index.x = thread;
    if (_setjmp(scheduler)) return;
    if (self().exists) _longjmp(self().place, 1);
    self().exists = true;
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
}

void run_block(unsigned threads, bool falling) {
    threads_left = threads;
    for (unsigned i = 0; i < threads; i++) fibers[i].done = false, fibers[i].barrier = nullptr;
    while (threads_left > 0) {
        bool any_ran = false;
        // Each warp goes as far as it can before the next one starts.
        for (unsigned first = 0; first < threads;) {
            bool warp_ran = false;
            for (unsigned i = first; i < first + 32; i++) {
                const unsigned thread = falling ? threads - 1 - i : i;
                const Fiber& fiber = fibers[thread];
                if (fiber.done || (fiber.barrier && fiber.barrier->round == fiber.round)) continue;
                resume(thread);
                any_ran = warp_ran = true;
            }
            if (!warp_ran) first += 32;
        }
        if (!any_ran) fail("threads wait for others that will never come");
    }
}

size_t whole_pages(size_t bytes) {
    const size_t page = getpagesize();
    return (bytes + page - 1) / page * page;
}

}  // namespace

void fail(const char* why) {
    fprintf(stderr, "CUDA stand-in: %s\n", why);
    abort();
}

void* map_guarded(size_t bytes) {
    const size_t page = getpagesize(), usable = whole_pages(bytes);
    char* all = (char*)mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || mprotect(all + page, usable, PROT_READ | PROT_WRITE)) fail("no memory");
    memset(all + page, 0xff, usable);
    return all + page + (usable - bytes) / 16 * 16;
}

void unmap_guarded(void* start, size_t bytes) {
    const size_t page = getpagesize();
    munmap((void*)((uintptr_t)start / page * page - page), whole_pages(bytes) + 2 * page);
}

void run(const Kernel& kernel, unsigned blocks, size_t shared_bytes, const void* arguments) {
    static unsigned launches;
    running = &kernel, running_arguments = arguments, block_count.x = blocks;
    shared_memory = shared_bytes ? map_guarded(shared_bytes) : nullptr;
    const bool last_first = ++launches / 2 % 2;
#ifdef __x86_64__
    // Flushes subnormals, as the GPU is told to.
    const unsigned control = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(control | 0x8040);
#endif
    for (unsigned i = 0; i < blocks; i++) {
        block_index.x = last_first ? blocks - 1 - i : i;
        if (shared_bytes) memset(shared_memory, 0xff, shared_bytes);
        run_block(kernel.threads, (launches + i) % 2);
    }
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(control);
#endif
    if (shared_bytes) unmap_guarded(shared_memory, shared_bytes);
}

void meet_block() { wait_at(block_barrier, threads_left); }

const uint64_t* meet_warp(unsigned mask, uint64_t value) {
    if (mask != 0xffffffffu) fail("only whole warps can exchange values");
    Warp& warp = warps[thread_index.x / 32];
    uint64_t* values = warp.values[warp.barrier.round % 2];
    values[thread_index.x % 32] = value;
    wait_at(warp.barrier, 32);
    return values;
}

void start_copy(void* to, const void* from, bool present) {
    if (((uintptr_t)to | (uintptr_t)from) % 16) fail("an asynchronous copy is misaligned");
    memset(to, 0xff, 16);
    self().copies.push_back({to, present ? from : nullptr, self().batches});
}

void commit_copies() { self().batches++; }

void await_copies(size_t pending) {
    auto& copies = self().copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->batch + pending < self().batches; copy++) {
        copy->from ? memcpy(copy->to, copy->from, 16) : memset(copy->to, 0, 16);
    }
    copies.erase(copies.begin(), copy);
}

}  // namespace stand_in
