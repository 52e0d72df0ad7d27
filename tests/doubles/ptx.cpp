// The NVVM intrinsics and PTX instructions that libdevice's functions use, as the PTX manual defines them.
// The manual only bounds the error of an approximate instruction. Here it has the least that its format allows.
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdint.h>

template <class To, class From> static To bits(From from) { return __builtin_bit_cast(To, from); }

static float flush(float x) { return fabsf(x) < FLT_MIN ? copysignf(0, x) : x; }
static double flush(double x) { return fabs(x) < DBL_MIN ? copysign(0, x) : x; }
// The float64 approximations read and write only the upper 32 bits.
static double upper_word(double x) { return isnan(x) ? x : bits<double>(bits<uint64_t>(flush(x)) >> 32 << 32); }

// Conversions saturate, and give 0 for NaN.
template <class Integer> static Integer saturate(double whole, Integer least, Integer most) {
    return isnan(whole) ? 0 : whole <= (double)least ? least : whole >= (double)most ? most : (Integer)whole;
}

// Volatile, so that the compiler cannot move the operation across the changes of mode.
template <class T> static T rounded_fma(int mode, T x, T y, T z) {
    volatile T operand = x, result;
    fesetround(mode);
    result = fma((T)operand, y, z);
    fesetround(FE_TONEAREST);
    return result;
}

// Assembly with two outputs expects them in two registers, which is how x86-64 and AArch64 return this.
struct Pair { uint64_t low, high; };
typedef unsigned __int128 Wide;
static Wide join(uint64_t low, uint64_t high) { return (Wide)high << 64 | low; }
static Pair split(Wide x) { return {(uint64_t)x, (uint64_t)(x >> 64)}; }

#pragma GCC visibility push(hidden)
extern "C" {

#define EXACT(T, suffix) \
    T nvvm_fabs_##suffix(T x) { return fabs(x); } \
    T nvvm_floor_##suffix(T x) { return floor(x); } \
    T nvvm_trunc_##suffix(T x) { return trunc(x); } \
    T nvvm_round_##suffix(T x) { return rint(x); } /* cvt.rni: ties go to even. */ \
    T nvvm_fmin_##suffix(T x, T y) { return x == y ? (signbit(x) ? x : y) : fmin(x, y); } \
    T nvvm_fmax_##suffix(T x, T y) { return x == y ? (signbit(x) ? y : x) : fmax(x, y); } \
    T nvvm_sqrt_rn_##suffix(T x) { return sqrt(x); } \
    T nvvm_add_rn_##suffix(T x, T y) { return x + y; } \
    T nvvm_mul_rn_##suffix(T x, T y) { return x * y; } \
    T nvvm_div_rn_##suffix(T x, T y) { return x / y; } \
    T nvvm_fma_rn_##suffix(T x, T y, T z) { return fma(x, y, z); } \
    T nvvm_add_rz_##suffix(T x, T y) { return rounded_fma<T>(FE_TOWARDZERO, x, 1, y); }
EXACT(float, f)
EXACT(double, d)

float nvvm_fma_rz_f(float x, float y, float z) { return rounded_fma(FE_TOWARDZERO, x, y, z); }
float nvvm_fma_rm_f(float x, float y, float z) { return rounded_fma(FE_DOWNWARD, x, y, z); }
float nvvm_saturate_f(float x) { return x > 0 ? fminf(x, 1) : 0; }
float ptx_sub_rn_f32(float x, float y) { return x - y; }
double ptx_sub_rn_f64(double x, double y) { return x - y; }
double ptx_select_equ(double x, double y, double yes, double no) { return x < y || x > y ? no : yes; }

float nvvm_ex2_approx_f(float x) { return exp2((double)x); }
float nvvm_ex2_approx_ftz_f(float x) { return flush(nvvm_ex2_approx_f(flush(x))); }
float nvvm_lg2_approx_f(float x) { return log2((double)x); }
float nvvm_lg2_approx_ftz_f(float x) { return nvvm_lg2_approx_f(flush(x)); }
float nvvm_rsqrt_approx_f(float x) { return 1 / sqrt((double)x); }
float nvvm_rsqrt_approx_ftz_f(float x) { return nvvm_rsqrt_approx_f(flush(x)); }
float nvvm_sqrt_approx_f(float x) { return sqrtf(x); }
// x times the reciprocal, so a divisor beyond 2^126 acts as an infinite one.
float nvvm_div_approx_f(float x, float y) { return fabsf(y) < FLT_MIN ? x / y : x * flush(1 / y); }
float nvvm_div_approx_ftz_f(float x, float y) { return flush(nvvm_div_approx_f(flush(x), flush(y))); }
float ptx_rcp_approx_ftz_f32(float x) { return flush(1 / flush(x)); }
double nvvm_rsqrt_approx_d(double x) { return 1 / sqrt(x); }
double nvvm_rcp_approx_ftz_d(double x) { return upper_word(1 / upper_word(x)); }
double ptx_rsqrt_approx_ftz_f64(double x) { return upper_word(1 / sqrt(upper_word(x))); }

int32_t nvvm_f2i_rn(float x) { return saturate(rintf(x), INT32_MIN, INT32_MAX); }
int32_t nvvm_f2i_rz(float x) { return saturate(truncf(x), INT32_MIN, INT32_MAX); }
uint32_t nvvm_f2ui_rz(float x) { return saturate(truncf(x), 0u, UINT32_MAX); }
int32_t nvvm_d2i_rn(double x) { return saturate(rint(x), INT32_MIN, INT32_MAX); }
int64_t nvvm_d2ll_rz(double x) { return saturate(trunc(x), INT64_MIN, INT64_MAX); }
uint32_t nvvm_d2i_lo(double x) { return bits<uint64_t>(x); }
uint32_t nvvm_d2i_hi(double x) { return bits<uint64_t>(x) >> 32; }
double nvvm_lohi_i2d(uint32_t low, uint32_t high) { return bits<double>((uint64_t)high << 32 | low); }

Pair ptx_add_128(uint64_t x0, uint64_t x1, uint64_t y0, uint64_t y1) { return split(join(x0, x1) + join(y0, y1)); }
Pair ptx_sub_128(uint64_t x0, uint64_t x1, uint64_t y0, uint64_t y1) { return split(join(x0, x1) - join(y0, y1)); }
Pair ptx_mul_wide_64(uint64_t x, uint64_t y) { return split((Wide)x * y); }
Pair ptx_mad_wide_64(uint64_t x, uint64_t y, uint64_t z) { return split((Wide)x * y + z); }
Pair ptx_mad_wide_32(uint32_t x, uint32_t y, uint32_t z) {
    const uint64_t sum = (uint64_t)x * y + z;
    return {(uint32_t)sum, sum >> 32};
}

}  // extern "C"
#pragma GCC visibility pop
