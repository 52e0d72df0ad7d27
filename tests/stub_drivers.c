// An NVIDIA driver of any release that takes the real NVRTC's cubins but runs nothing, and a HIP runtime
// with no compiler. STUB_CUDA is the release, such as 12040. STUB_CARDS has a word for each card: its
// capability, then "b" if it is busy or "x" if it is lost. STUB_AMD_CARDS is a number.
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, DEVICE_UNAVAILABLE = 46, NO_DEVICE = 100, INVALID_IMAGE = 200, NO_BINARY = 209, UNKNOWN = 999 };
static __thread long current;

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static int card(int index, char *state) {
    char *text = getenv("STUB_CARDS");
    int capability = 0;
    for (int i = 0; text && i <= index; i++) {
        capability = strtol(text, &text, 10);
        if (state) *state = *text;
        text += strcspn(text, " ");
    }
    return capability;
}

int cuInit(unsigned flags) { return card(0, NULL) ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int *version) { *version = setting("STUB_CUDA"); return 0; }
int cuDeviceGetCount(int *count) { for (*count = 0; card(*count, NULL);) ++*count; return 0; }
int cuDeviceGet(int *device, int index) { char state; card(*device = index, &state); return state == 'x' ? UNKNOWN : 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Stub %d", device); return 0; }
int cuDeviceTotalMem(size_t *size, int device) { *size = 1L << 34; return 0; }
int cuMemGetInfo(size_t *free, size_t *total) { *free = *total = 1L << 34; return 0; }
int cuCtxPushCurrent(long context) { current = context - 1; return 0; }
int cuFuncGetAttribute(int *result, int attribute, void *function) { *result = attribute ? 32 : 1024; return 0; }
int cuGetExportTable(const void **table, const void *id) { *table = NULL; return UNKNOWN; }

int cuDeviceGetAttribute(int *result, int attribute, int device) {
    int capability = card(device, NULL);
    *result = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : attribute == 82 ? 65536 : 256;
    return 0;
}

int cuDevicePrimaryCtxRetain(long *context, int device) {
    char state;
    card(device, &state);
    *context = device + 1;
    return state == 'b' ? DEVICE_UNAVAILABLE : 0;
}

// Version 8 of the cubin format came with CUDA 12.8, and moved the architecture within the flags.
int cuModuleLoadData(void **module, const Elf64_Ehdr *image) {
    int recent = image->e_ident[EI_ABIVERSION] >= 8;
    if (memcmp(image, ELFMAG, SELFMAG) || (recent && setting("STUB_CUDA") < 12080)) return INVALID_IMAGE;
    return (image->e_flags >> (recent ? 8 : 0) & 0xFF) == card(current, NULL) ? 0 : NO_BINARY;
}

static int succeed(void) { return 0; }

// As in the real one, to ask for a function as of a later release than the driver's is an error.
int cuGetProcAddress_v2(const char *name, void **function, int release, unsigned long flags, int *status) {
    *function = NULL;
    if (release > setting("STUB_CUDA")) return INVALID_VALUE;
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    if (!*function) *function = succeed;
    return 0;
}

int hipGetDeviceCount(int *count) { return (*count = setting("STUB_AMD_CARDS")) ? 0 : NO_DEVICE; }
int hipRuntimeGetVersion(int *version) { *version = 990000000; return 0; }
int hipGetLastError(void) { return 0; }
const char *hipGetErrorName(int error) { return "hipErrorNoDevice"; }
