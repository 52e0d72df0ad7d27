// Two pretend GPUs, shared by the CUDA and HIP doubles. Kernels are host libraries from host_compiler.py.
// Streams run nothing until they are waited for, so that a missing wait shows as a wrong result.
#pragma once
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "include/signature.h"

#define API extern "C" __attribute__((visibility("default")))
// Opens a driver call: it fails here if the test asked for that.
#define ENTER if (int injected = gpu::injected_error(__func__)) return injected

namespace gpu {

enum Error {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101,
    INVALID_IMAGE = 200, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700,
};

constexpr int DEVICES = 2;
constexpr size_t GUARD_BYTES = 256;
constexpr unsigned char GUARD = 0xA5;
constexpr unsigned char UNWRITTEN = 0xFF;  // NaN as a float, -1 as an integer.

struct Allocation { size_t size; int device; int pending; };
struct Stream { int device; std::vector<std::function<int()>> work; };
struct Module { int device; void *library; };
struct Function { Module *module; const Signature *signature; };

struct State {
    std::recursive_mutex mutex;
    std::map<char *, Allocation> allocations;
    std::map<char *, size_t> pinned;
    std::set<Stream *> streams;
    std::map<std::string, long> values{
        {"memory", 1L << 30}, {"devices", DEVICES}, {"capability", 80}, {"registers", 40}};
    std::string faults;
};
// Never destroyed: Python frees buffers while the process exits.
inline State &state = *new State;
#define LOCKED std::lock_guard<std::recursive_mutex> lock(gpu::state.mutex)

inline long value(const std::string &name) { LOCKED; return state.values[name]; }
inline void count(const std::string &name, long amount) { LOCKED; state.values[name] += amount; }
inline int injected_error(const char *call) { return value(std::string("fail ") + call); }

// A misuse. It is recorded too, since a launcher ignores errors while it cleans up.
inline int fault(int error, const std::string &what) {
    LOCKED;
    state.faults += what + "\n";
    return error;
}

// The allocation on `device` that holds all of these bytes, or null.
inline char *containing(const void *address, size_t size, int device) {
    LOCKED;
    auto after = state.allocations.upper_bound((char *)address);
    if (after == state.allocations.begin()) return nullptr;
    auto &[start, allocation] = *--after;
    return allocation.device == device && (char *)address + size <= start + allocation.size ? start : nullptr;
}

inline size_t free_bytes(int device) {
    LOCKED;
    long free = value("memory");
    for (auto &[start, allocation] : state.allocations)
        if (allocation.device == device) free -= allocation.size;
    return free > 0 ? free : 0;
}

inline int allocate(void **address, size_t size, int device) {
    LOCKED;
    if (size == 0) return fault(INVALID_VALUE, "an empty allocation");
    if (size > free_bytes(device)) return OUT_OF_MEMORY;
    char *start = (char *)aligned_alloc(GUARD_BYTES, (size / GUARD_BYTES + 3) * GUARD_BYTES) + GUARD_BYTES;
    for (char *guard : {start - GUARD_BYTES, start + size}) memset(guard, GUARD, GUARD_BYTES);
    memset(start, UNWRITTEN, size);
    state.allocations[start] = {size, device, 0};
    count("allocations", 1);
    count("allocations made", 1);
    *address = start;
    return SUCCESS;
}

inline int release(void *address) {
    LOCKED;
    auto found = state.allocations.find((char *)address);
    if (found == state.allocations.end()) return fault(INVALID_VALUE, "freeing what is not allocated");
    if (found->second.pending) return fault(INVALID_VALUE, "freeing memory that a stream still needs");
    free(found->first - GUARD_BYTES);
    state.allocations.erase(found);
    count("allocations", -1);
    return SUCCESS;
}

inline int allocate_pinned(void **address, size_t size) {
    LOCKED;
    state.pinned[(char *)(*address = memset(malloc(size), UNWRITTEN, size))] = size;
    count("pinned", 1);
    count("allocations made", 1);
    return SUCCESS;
}

inline int release_pinned(void *address) {
    LOCKED;
    if (!state.pinned.erase((char *)address)) return fault(INVALID_VALUE, "freeing what is not pinned");
    free(address);
    count("pinned", -1);
    return SUCCESS;
}

inline bool is_pinned(const void *address, size_t size) {
    LOCKED;
    auto after = state.pinned.upper_bound((char *)address);
    return after != state.pinned.begin() && (--after, (char *)address + size <= after->first + after->second);
}

inline int create_stream(Stream **stream, int device) {
    LOCKED;
    state.streams.insert(*stream = new Stream{device, {}});
    count("streams", 1);
    return SUCCESS;
}

inline int check_stream(Stream *stream, int device) {
    LOCKED;
    if (state.streams.count(stream) && stream->device == device) return SUCCESS;
    return fault(INVALID_HANDLE, "a stream that is not the current device's");
}

inline int synchronize(Stream *stream, int device) {
    if (int error = check_stream(stream, device)) return error;
    std::vector<std::function<int()>> work;
    { LOCKED; work.swap(stream->work); }
    count("waits", 1);
    int result = SUCCESS;
    for (auto &step : work)
        if (int error = step()) result = error;
    return result;
}

inline int destroy_stream(Stream *stream, int device) {
    int result = synchronize(stream, device);
    LOCKED;
    if (state.streams.erase(stream)) {
        delete stream;
        count("streams", -1);
    }
    return result;
}

inline bool mend_guards(char *start, size_t size) {
    bool broken = false;
    for (char *guard : {start - GUARD_BYTES, start + size})
        for (size_t i = 0; i < GUARD_BYTES; i++)
            if ((unsigned char)guard[i] != GUARD) broken = true, guard[i] = GUARD;
    return broken;
}

inline int enqueue(Stream *stream, int device, std::vector<char *> touched, std::function<void()> step) {
    LOCKED;
    if (int error = check_stream(stream, device)) return error;
    for (char *start : touched) state.allocations.at(start).pending++;
    stream->work.push_back([=] {
        step();
        LOCKED;
        int result = SUCCESS;
        for (char *start : touched) {
            Allocation &allocation = state.allocations.at(start);
            allocation.pending--;
            if (mend_guards(start, allocation.size)) result = fault(ILLEGAL_ADDRESS, "a write past a buffer");
        }
        return result;
    });
    return SUCCESS;
}

inline int copy(void *to, const void *from, size_t size, bool upload, Stream *stream, int device) {
    char *start = containing(upload ? to : from, size, device);
    if (!start) return fault(INVALID_VALUE, "a copy outside the device's buffers");
    count(upload ? "uploaded" : "downloaded", size);
    const bool pinned = is_pinned(upload ? from : to, size);
    if (!pinned) count("pageable", size);
    // The device copies pinned memory by itself. Small copies steer the launches, so they are always made.
    if (pinned && size > 4096 && value("host only") > 1) size = 0;
    return enqueue(stream, device, {start}, [=] { memcpy(to, from, size); });
}

// An image is its length, in 8 bytes, and then a shared library.
inline int load(Module **module, const void *image, int device) {
    uint64_t size;
    memcpy(&size, image, sizeof size);
    const char *library = (const char *)image + sizeof size;
    if (memcmp(library, "\177ELF", 4)) return INVALID_IMAGE;
    std::string path = BUILD_FOLDER "/module-XXXXXX";
    int file = mkstemp(path.data());
    bool written = write(file, library, size) == (ssize_t)size;
    close(file);
    void *handle = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
    unlink(path.c_str());
    if (!handle) return fault(INVALID_IMAGE, written ? dlerror() : "cannot write " + path);
    *module = new Module{device, handle};
    count("modules", 1);
    return SUCCESS;
}

inline int unload(Module *module) {
    dlclose(module->library);
    module->library = nullptr;
    count("modules", -1);
    return SUCCESS;
}

inline int find_function(Function **function, Module *module, const char *name) {
    auto signature = (const Signature *)dlsym(module->library, (std::string("signature_") + name).c_str());
    if (!signature) return NOT_FOUND;
    *function = new Function{module, signature};
    return SUCCESS;
}

// Arguments come one by one in `pointers`, or packed: `extra` is then {1, buffer, 2, &size, end}.
inline int launch(Function *function, const unsigned (&shape)[6], Stream *stream, void **pointers, void **extra,
                  uintptr_t end, int device) {
    if (!function->module->library || function->module->device != device)
        return fault(INVALID_HANDLE, "a kernel that is not loaded on the current device");
    unsigned blocks = shape[0], threads = shape[3];
    if (!blocks || !threads || threads > 1024 || shape[1] * shape[2] * shape[4] * shape[5] != 1)
        return fault(INVALID_VALUE, "a launch of an impossible shape");
    if (!pointers == !extra || (extra && (extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] != (void *)end)))
        return fault(INVALID_VALUE, "malformed launch arguments");

    const Signature *signature = function->signature;
    std::vector<std::string> arguments;
    std::vector<char *> touched;
    size_t offset = 0;
    for (int i = 0; i < signature->count; i++) {
        const Parameter &parameter = signature->parameters[i];
        offset += -offset % parameter.alignment;
        if (extra && offset + parameter.size > *(size_t *)extra[3]) return fault(INVALID_VALUE, "too few arguments");
        arguments.emplace_back(extra ? (char *)extra[1] + offset : (char *)pointers[i], parameter.size);
        offset += parameter.size;
        if (parameter.kind != Parameter::BUFFER) continue;
        touched.push_back(containing(*(void **)arguments.back().data(), 0, device));
        if (!touched.back()) return fault(ILLEGAL_ADDRESS, "a pointer to no buffer of the current device");
    }
    if (offset > 4096) return fault(INVALID_VALUE, "more than 4 KB of arguments");
    if (extra && offset != *(size_t *)extra[3]) return fault(INVALID_VALUE, "too many arguments");
    count("launches", 1);
    count("launches on " + std::to_string(device), 1);
    return enqueue(stream, device, touched, [=] {
        std::vector<const void *> values;
        for (auto &argument : arguments) values.push_back(argument.data());
        Work work = {};
        // A solver's last argument is its progress. Without the kernel, it says that every trajectory was taken.
        if (value("host only")) (*(int **)values.back())[1] = INT32_MAX;
        else signature->run(values.data(), blocks, threads, &work);
        count("useful work", work.useful);
        count("lockstep work", work.lockstep);
    });
}

}  // namespace gpu

// The tests' controls: see Double in __init__.py.
API long double_get(const char *name) { return gpu::value(name); }
API void double_set(const char *name, long value) { LOCKED; gpu::state.values[name] = value; }
API const char *double_take_faults() {
    static std::string taken;
    LOCKED;
    taken = gpu::state.faults;
    gpu::state.faults.clear();
    return taken.c_str();
}
