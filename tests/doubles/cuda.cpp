// A double of libcuda: as much of the driver's interface as cuda-bindings and PyCUDA need for the launcher.
#include "gpu.hpp"
using namespace gpu;

struct Context { int device; };
static Context primary_contexts[DEVICES] = {{0}, {1}};
static bool initialised;
// Plain data, since Python still frees buffers after a thread's C++ objects are gone.
static thread_local Context *context_stack[16];
static thread_local unsigned depth;

#define STARTED ENTER; if (!initialised) return fault(NOT_INITIALIZED, std::string(__func__) + " before cuInit")
#define IN_CONTEXT \
    STARTED; \
    if (!depth) return fault(INVALID_CONTEXT, std::string(__func__) + " with no context"); \
    [[maybe_unused]] int device = context_stack[depth - 1]->device

API int cuInit(unsigned) { ENTER; initialised = true; return value("devices") ? SUCCESS : NO_DEVICE; }
API int cuDriverGetVersion(int *version) { *version = 99000; return SUCCESS; }
API int cuDeviceGetCount(int *count) { STARTED; *count = value("devices"); return SUCCESS; }
API int cuDeviceGet(int *device, int index) { STARTED; *device = index; return index < DEVICES ? SUCCESS : INVALID_DEVICE; }
API int cuDeviceGetName(char *name, int size, int device) { STARTED; snprintf(name, size, "CUDA double %d", device); return SUCCESS; }
API int cuDeviceTotalMem_v2(size_t *size, int) { STARTED; *size = value("memory"); return SUCCESS; }

API int cuDeviceGetAttribute(int *result, int attribute, int) {
    STARTED;
    switch (attribute) {
    case 16: *result = 4; break;                         // MULTIPROCESSOR_COUNT
    case 39: *result = 2048; break;                      // MAX_THREADS_PER_MULTIPROCESSOR
    case 75: *result = value("capability") / 10; break;  // COMPUTE_CAPABILITY_MAJOR
    case 76: *result = value("capability") % 10; break;  // COMPUTE_CAPABILITY_MINOR
    case 82: *result = 65536; break;                     // MAX_REGISTERS_PER_MULTIPROCESSOR
    default: return INVALID_VALUE;
    }
    return SUCCESS;
}

API int cuFuncGetAttribute(int *result, int attribute, Function *) {
    IN_CONTEXT;
    switch (attribute) {
    case 0: *result = 1024; break;                  // MAX_THREADS_PER_BLOCK
    case 3: *result = value("local bytes"); break;  // LOCAL_SIZE_BYTES
    case 4: *result = value("registers"); break;    // NUM_REGS
    default: return INVALID_VALUE;
    }
    return SUCCESS;
}

API int cuGetErrorString(int error, const char **text) {
    switch (error) {
    case OUT_OF_MEMORY: *text = "out of memory"; break;
    case NO_DEVICE: *text = "no CUDA-capable device is detected"; break;
    case ILLEGAL_ADDRESS: *text = "an illegal memory access was encountered"; break;
    case 702: *text = "the launch timed out and was terminated"; break;
    default: *text = "unknown error";
    }
    return SUCCESS;
}

// There is no cuCtxCreate: a launcher that made a context of its own could not share arrays.
API int cuDevicePrimaryCtxRetain(Context **context, int device) { STARTED; *context = &primary_contexts[device]; return SUCCESS; }
API int cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
API int cuCtxGetCurrent(Context **context) { *context = depth ? context_stack[depth - 1] : nullptr; return SUCCESS; }
API int cuCtxGetDevice(int *result) { IN_CONTEXT; *result = device; return SUCCESS; }

API int cuCtxPushCurrent_v2(Context *context) {
    STARTED;
    if (depth == std::size(context_stack)) return fault(INVALID_CONTEXT, "contexts are pushed and never popped");
    context_stack[depth++] = context;
    return SUCCESS;
}

API int cuCtxPopCurrent_v2(Context **context) {
    IN_CONTEXT;
    depth--;
    if (context) *context = context_stack[depth];
    return SUCCESS;
}

API int cuCtxDetach(Context *) { return cuCtxPopCurrent_v2(nullptr); }
// The real NVRTC asks any driver that it finds for its private cache.
API int cuGetExportTable(const void **table, const void *) { *table = nullptr; return NOT_FOUND; }

API int cuMemGetInfo_v2(size_t *free, size_t *total) { IN_CONTEXT; *free = free_bytes(device), *total = value("memory"); return SUCCESS; }
API int cuMemAlloc_v2(void **address, size_t size) { IN_CONTEXT; return allocate(address, size, device); }
API int cuMemFree_v2(void *address) { IN_CONTEXT; return release(address); }
API int cuMemHostAlloc(void **address, size_t size, unsigned) { IN_CONTEXT; return allocate_pinned(address, size); }
API int cuMemFreeHost(void *address) { IN_CONTEXT; return release_pinned(address); }
API int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, Stream *stream) { IN_CONTEXT; return copy(to, from, size, true, stream, device); }
API int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, Stream *stream) { IN_CONTEXT; return copy(to, from, size, false, stream, device); }

API int cuStreamCreate(Stream **stream, unsigned) { IN_CONTEXT; return create_stream(stream, device); }
API int cuStreamDestroy_v2(Stream *stream) { IN_CONTEXT; return destroy_stream(stream, device); }

API int cuStreamSynchronize(Stream *stream) {
    if (!depth) return fault(INVALID_CONTEXT, "cuStreamSynchronize with no context");
    // An injected error stands for a launch that ended badly, so the work is over either way.
    int error = synchronize(stream, context_stack[depth - 1]->device);
    ENTER;
    return error;
}

API int cuCtxSynchronize() { IN_CONTEXT; count("device waits", 1); return SUCCESS; }

API int cuModuleLoadData(Module **module, const void *image) { IN_CONTEXT; return load(module, image, device); }
API int cuModuleLoadDataEx(Module **module, const void *image, unsigned count, int *options, void **values) {
    // The sizes of the logs (CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, and the same for errors) are written back.
    for (unsigned i = 0; i < count; i++)
        if (options[i] == 4 || options[i] == 6) values[i] = nullptr;
    return cuModuleLoadData(module, image);
}
API int cuModuleUnload(Module *module) { IN_CONTEXT; return unload(module); }
API int cuModuleGetFunction(Function **function, Module *module, const char *name) { IN_CONTEXT; return find_function(function, module, name); }
API int cuFuncSetBlockShape(Function *, int, int, int) { IN_CONTEXT; return SUCCESS; }

API int cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                       unsigned, Stream *stream, void **pointers, void **extra) {
    IN_CONTEXT;
    return launch(function, {gx, gy, gz, bx, by, bz}, stream, pointers, extra, 0, device);
}

// cuda-bindings asks for every function by its bare name, and expects the newest version of it.
API int cuGetProcAddress_v2(const char *name, void **function, int, uint64_t, int *status) {
    static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(self, (std::string(name) + "_v2").c_str());
    if (!*function) *function = dlsym(self, name);
    if (status) *status = !*function;
    return SUCCESS;
}
