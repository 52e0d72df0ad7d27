// A double of the HIP runtime, with hiprtc inside it as in Debian's.
#define RTC(name) hiprtc##name
#define DIALECT "hip"
#include "gpu.hpp"
#include "rtc.hpp"
using namespace gpu;

static thread_local int device;

API int hiprtcGetCodeSize(Program *program, size_t *size) { return size_of(program->image, size); }
API int hiprtcGetCode(Program *program, char *to) { return copy_out(program->image, to); }

API int hipRuntimeGetVersion(int *version) { *version = 990000000; return SUCCESS; }
API int hipGetLastError() { return SUCCESS; }
API int hipGetDeviceCount(int *count) { ENTER; *count = value("devices"); return *count ? SUCCESS : NO_DEVICE; }
API int hipGetDevice(int *result) { ENTER; *result = device; return SUCCESS; }
API int hipSetDevice(int index) { ENTER; if (index >= DEVICES) return INVALID_DEVICE; device = index; return SUCCESS; }
API int hipDeviceTotalMem(size_t *size, int) { ENTER; *size = value("memory"); return SUCCESS; }
API int hipDeviceGetAttribute(int *result, int attribute, int) { ENTER; *result = 4; return attribute == 63 ? SUCCESS : INVALID_VALUE; }
API int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function *, int threads, size_t) { ENTER; *blocks = 2048 / threads; return SUCCESS; }

API const char *hipGetErrorName(int error) {
    switch (error) {
    case OUT_OF_MEMORY: return "hipErrorOutOfMemory";
    case NO_DEVICE: return "hipErrorNoDevice";
    case ILLEGAL_ADDRESS: return "hipErrorIllegalAddress";
    case 702: return "hipErrorLaunchTimeOut";
    default: return "hipErrorUnknown";
    }
}

API int hipGetDeviceProperties(char *record, int index) {
    ENTER;
    const int size = 792, architecture_offset = 396;  // Of hipDeviceProp_t and gcnArchName, in ROCm 5.
    memset(record, 1, size);
    snprintf(record, 256, "HIP double %d", index);
    strcpy(record + architecture_offset, index ? "gfx1030" : "gfx90a:sramecc+:xnack-");
    return SUCCESS;
}

API int hipMemGetInfo(size_t *free, size_t *total) { ENTER; *free = free_bytes(device), *total = value("memory"); return SUCCESS; }
API int hipMalloc(void **address, size_t size) { ENTER; return allocate(address, size, device); }
API int hipFree(void *address) { ENTER; return release(address); }
API int hipHostMalloc(void **address, size_t size, unsigned) { ENTER; return allocate_pinned(address, size); }
API int hipHostFree(void *address) { ENTER; return release_pinned(address); }
API int hipMemcpyHtoDAsync(void *to, const void *from, size_t size, Stream *stream) { ENTER; return copy(to, from, size, true, stream, device); }
API int hipMemcpyDtoHAsync(void *to, const void *from, size_t size, Stream *stream) { ENTER; return copy(to, from, size, false, stream, device); }

API int hipStreamCreateWithFlags(Stream **stream, unsigned) { ENTER; return create_stream(stream, device); }
API int hipStreamDestroy(Stream *stream) { ENTER; return destroy_stream(stream, device); }
API int hipStreamSynchronize(Stream *stream) { int error = synchronize(stream, device); ENTER; return error; }
API int hipDeviceSynchronize() { ENTER; count("device waits", 1); return SUCCESS; }

API int hipModuleLoadData(Module **module, const void *image) { ENTER; return load(module, image, device); }
API int hipModuleUnload(Module *module) { ENTER; return unload(module); }
API int hipModuleGetFunction(Function **function, Module *module, const char *name) { ENTER; return find_function(function, module, name); }

API int hipModuleLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                              unsigned bz, unsigned, Stream *stream, void **pointers, void **extra) {
    ENTER;
    if (pointers) return fault(INVALID_VALUE, "kernelParams, which ROCm 5 documents as not implemented");
    return launch(function, {gx, gy, gz, bx, by, bz}, stream, nullptr, extra, 3, device);
}
