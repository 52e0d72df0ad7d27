// Runs the threads of a warp in turns, each on a stack of its own, so that they can vote.
#pragma once

// As the C library declares them, since a vendored host includes its header too.
#ifdef __linux__
extern "C" void *malloc(__SIZE_TYPE__) throw(), free(void *) throw();
#else
extern "C" void *malloc(__SIZE_TYPE__), free(void *);
#endif
// Leaves this stack, with its top in `left`, for one that was left before.
extern "C" __attribute__((visibility("hidden"))) void host_grid_switch(void **left, void *resumed);

#ifdef __x86_64__
asm(".text\nhost_grid_switch:\n"
    ".irp r, rbp, rbx, r12, r13, r14, r15\npush %\\r\n.endr\n"
    "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
    ".irp r, r15, r14, r13, r12, rbx, rbp\npop %\\r\n.endr\nret\n");
#else
asm(".text\nhost_grid_switch:\n"
    ".irp r, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, d15, d14, d13, d12, d11, d10, d9, d8\n"
    "str \\r, [sp, -16]!\n.endr\n"
    "mov x2, sp\nstr x2, [x0]\nmov sp, x1\n"
    ".irp r, d8, d9, d10, d11, d12, d13, d14, d15, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30\n"
    "ldr \\r, [sp], 16\n.endr\nret\n");
#endif

namespace host_grid {

#ifdef __HIPCC__
constexpr int WIDTH = 64;
#else
constexpr int WIDTH = 32;
#endif
#ifdef __x86_64__
constexpr int SAVED_WORDS = 6;
#else
constexpr int SAVED_WORDS = 38;
#endif
constexpr unsigned long STACK_BYTES = (4 << 20) + 576;  // The odd part spreads the stacks over the cache's sets.

struct Index { unsigned x, y, z; };
static thread_local Index thread_index, block_index, block_size, grid_size;
// A test's kernel may add its operations to this. See Work in signature.h.
static thread_local long operations;

struct Warp {
    char *memory;
    void *scheduler, *stacks[WIDTH];
    void (*body)(const void *const *);
    const void *const *arguments;
    int lane, line, cast[WIDTH], votes[WIDTH];
};
static thread_local Warp *warp;

static void run_thread() {
    warp->body(warp->arguments);
    warp->stacks[warp->lane] = nullptr;
    void *unused;
    host_grid_switch(&unused, warp->scheduler);
}

// Every thread's `value`, and 0 for those that have ended. Threads that vote on different lines would hang a GPU.
static const int *vote(int value, int line) {
    if (warp->line && warp->line != line) __builtin_trap();
    warp->line = line, warp->cast[warp->lane] = value;
    host_grid_switch(&warp->stacks[warp->lane], warp->scheduler);
    return warp->votes;
}

static void run_warp(unsigned first, int threads, Work *work) {
    for (int lane = 0; lane < threads; lane++) {
        // The entry is returned to, with the stack aligned as after a call.
        void **entry = (void **)(warp->memory + (lane + 1) * STACK_BYTES) - 2;
        *entry = (void *)run_thread;
        warp->stacks[lane] = entry - SAVED_WORDS;
    }
    do {
        long longest = warp->line = 0;
        __builtin_memset(warp->cast, 0, sizeof warp->cast);
        for (int lane = threads; lane--;) {
            if (!warp->stacks[lane]) continue;
            thread_index.x = first + (warp->lane = lane), operations = 0;
            host_grid_switch(&warp->scheduler, warp->stacks[lane]);
            work->useful += operations;
            longest = operations > longest ? operations : longest;
        }
        work->lockstep += longest * WIDTH;
        __builtin_memcpy(warp->votes, warp->cast, sizeof warp->cast);
    } while (warp->line);
}

static unsigned long long ballot(int where, int line) {
    const int *votes = vote(where, line);
    unsigned long long bits = 0;
    for (int lane = 0; lane < WIDTH; lane++) bits |= (unsigned long long)(votes[lane] != 0) << lane;
    return bits;
}

static int sum_before(int lane, const int *votes) {
    int sum = 0;
    while (lane--) sum += votes[lane];
    return sum;
}

}  // namespace host_grid

#define HERE int line = __builtin_LINE()
#if defined(__METAL_VERSION__)
namespace metal {
static int simd_sum(int n, HERE) { return host_grid::sum_before(host_grid::WIDTH, host_grid::vote(n, line)); }
static int simd_broadcast_first(int n, HERE) { return host_grid::vote(n, line)[0]; }
static int simd_prefix_exclusive_sum(int n, HERE) {
    const int *votes = host_grid::vote(n, line);
    return host_grid::sum_before(host_grid::warp->lane, votes);
}
}  // namespace metal
#elif defined(__HIPCC__)
constexpr int warpSize = host_grid::WIDTH;
static unsigned long long __ballot(int where, HERE) { return host_grid::ballot(where, line); }
static int __shfl(int n, int lane, HERE) { return host_grid::vote(n, line)[lane]; }
static unsigned __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
#else
static unsigned __ballot_sync(unsigned, int where, HERE) { return host_grid::ballot(where, line); }
static int __shfl_sync(unsigned, int n, int lane, HERE) { return host_grid::vote(n, line)[lane]; }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
#endif
#undef HERE

#ifndef __METAL_VERSION__
template <class T> static T atomicAdd(T *counter, T amount) { return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED); }
#endif
