// What NVRTC and hiprtc predefine, for a host compiler. It models no barriers or shared memory.
#pragma once
#include "grid.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define threadIdx host_grid::thread_index
#define blockIdx host_grid::block_index
#define blockDim host_grid::block_size
#define gridDim host_grid::grid_size

typedef __SIZE_TYPE__ size_t;

#define SHIM static inline __attribute__((always_inline))
#define SHIM_FUNCTION(name, single_parameters, double_parameters, arguments) \
    extern "C" float name##f single_parameters noexcept; \
    extern "C" double name double_parameters noexcept; \
    SHIM float name single_parameters { return name##f arguments; }
#define SHIM_1(name) SHIM_FUNCTION(name, (float x), (double x), (x))
#define SHIM_2(name) SHIM_FUNCTION(name, (float x, float y), (double x, double y), (x, y))

// These have one right answer, so the host's serve.
SHIM_1(ceil) SHIM_1(fabs) SHIM_1(floor) SHIM_1(logb) SHIM_1(nearbyint) SHIM_1(rint) SHIM_1(round) SHIM_1(sqrt)
SHIM_1(trunc) SHIM_2(copysign) SHIM_2(fdim) SHIM_2(fmax) SHIM_2(fmin) SHIM_2(nextafter)
SHIM_FUNCTION(fma, (float x, float y, float z), (double x, double y, double z), (x, y, z))
SHIM_FUNCTION(ldexp, (float x, int power), (double x, int power), (x, power))
SHIM_FUNCTION(frexp, (float x, int *power), (double x, int *power), (x, power))

// These are NVIDIA's own, where libdevice.py has converted them.
#ifdef WITH_LIBDEVICE
#define SHIM_MATH(name, single_parameters, double_parameters, arguments) \
    extern "C" __attribute__((const)) float __nv_##name##f single_parameters noexcept; \
    extern "C" __attribute__((const)) double __nv_##name double_parameters noexcept; \
    SHIM float name##f single_parameters { return __nv_##name##f arguments; } \
    SHIM float name single_parameters { return __nv_##name##f arguments; } \
    SHIM double name double_parameters { return __nv_##name arguments; }
#else
#define SHIM_MATH SHIM_FUNCTION
#endif
#define SHIM_MATH_1(name) SHIM_MATH(name, (float x), (double x), (x))
#define SHIM_MATH_2(name) SHIM_MATH(name, (float x, float y), (double x, double y), (x, y))

SHIM_MATH_1(acos) SHIM_MATH_1(acosh) SHIM_MATH_1(asin) SHIM_MATH_1(asinh) SHIM_MATH_1(atan) SHIM_MATH_1(atanh)
SHIM_MATH_1(cbrt) SHIM_MATH_1(cos) SHIM_MATH_1(cosh) SHIM_MATH_1(erf) SHIM_MATH_1(erfc) SHIM_MATH_1(exp)
SHIM_MATH_1(exp10) SHIM_MATH_1(exp2) SHIM_MATH_1(expm1) SHIM_MATH_1(lgamma) SHIM_MATH_1(log) SHIM_MATH_1(log10)
SHIM_MATH_1(log1p) SHIM_MATH_1(log2) SHIM_MATH_1(sin) SHIM_MATH_1(sinh) SHIM_MATH_1(tan) SHIM_MATH_1(tanh)
SHIM_MATH_1(tgamma) SHIM_MATH_1(j0) SHIM_MATH_1(j1) SHIM_MATH_1(y0) SHIM_MATH_1(y1)
SHIM_MATH_2(atan2) SHIM_MATH_2(fmod) SHIM_MATH_2(hypot) SHIM_MATH_2(pow) SHIM_MATH_2(remainder)

template <class T> SHIM bool isnan(T x) { return __builtin_isnan(x); }
template <class T> SHIM bool isinf(T x) { return __builtin_isinf(x); }
template <class T> SHIM bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> SHIM bool signbit(T x) { return __builtin_signbit(x); }
template <class T> SHIM T abs(T x) { return x < 0 ? -x : x; }
template <class T> SHIM T min(T x, T y) { return y < x || x != x ? y : x; }
template <class T> SHIM T max(T x, T y) { return y > x || x != x ? y : x; }
template <class T> SHIM T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> SHIM T sinpi(T x) { return sin(3.141592653589793 * x); }
template <class T> SHIM T cospi(T x) { return cos(3.141592653589793 * x); }
template <class T> SHIM void sincos(T x, T *sine, T *cosine) { *sine = sin(x), *cosine = cos(x); }
template <class T> SHIM void sincospi(T x, T *sine, T *cosine) { *sine = sinpi(x), *cosine = cospi(x); }

#define SHIM_CAST(name, To, From) \
    SHIM To name(From from) { To to; __builtin_memcpy(&to, &from, sizeof to); return to; }
SHIM_CAST(__float_as_int, int, float) SHIM_CAST(__int_as_float, float, int)
SHIM_CAST(__float_as_uint, unsigned, float) SHIM_CAST(__uint_as_float, float, unsigned)
SHIM_CAST(__double_as_longlong, long long, double) SHIM_CAST(__longlong_as_double, double, long long)

SHIM unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
SHIM float rsqrtf(float x) { return rsqrt(x); }
SHIM float __frcp_rn(float x) { return 1 / x; }
SHIM float __expf(float x) { return expf(x); }
SHIM float __logf(float x) { return logf(x); }
SHIM float __log2f(float x) { return log2f(x); }
SHIM float __powf(float x, float y) { return exp2f(y * log2f(x)); }
SHIM float __sinf(float x) { return sinf(x); }
SHIM float __cosf(float x) { return cosf(x); }
// As NVIDIA documents it: a huge divisor acts as an infinite one.
SHIM float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
template <class T> SHIM T __ldg(const T *from) { return *from; }
