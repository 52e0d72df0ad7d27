// Runs a kernel with subnormal operands and results taken as zero, as Apple's GPUs do in float32.
#pragma once
#include "grid.h"

namespace host_grid {

#if defined(__x86_64__)
constexpr unsigned long FLUSH = 1 << 15 | 1 << 6;  // FTZ and DAZ
inline unsigned long float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(unsigned long mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
constexpr unsigned long FLUSH = 1 << 24;  // FZ
inline unsigned long float_mode() { return __builtin_arm_rsr64("fpcr"); }
inline void set_float_mode(unsigned long mode) { __builtin_arm_wsr64("fpcr", mode); }
#else
constexpr unsigned long FLUSH = 0;
inline unsigned long float_mode() { return 0; }
inline void set_float_mode(unsigned long) {}
#endif

template <class Kernel> struct Flushing {
    template <class... A> static void run(A... arguments) {
        // Called through a volatile pointer, so that no arithmetic moves across the changes of mode.
        const volatile auto grid = Kernel::signature().run;
        const unsigned long before = float_mode();
        set_float_mode(before | FLUSH);
        grid(arguments...);
        set_float_mode(before);
    }

    static Signature signature() {
        Signature result = Kernel::signature();
        result.run = run;
        return result;
    }
};

}  // namespace host_grid

#define DESCRIBE_FLUSHING_KERNEL(name) \
    extern "C" __attribute__((visibility("default"))) const Signature signature_##name = \
        host_grid::Flushing<host_grid::Grid<decltype(name), name>>::signature();
