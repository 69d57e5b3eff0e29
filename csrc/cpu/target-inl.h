// Compiles the kernels for one instruction set. The including file defines
//   TCVN_KERNELS  the name of the table to define
//   TCVN_NAME     its name for users
//   TCVN_LANES    floats in a vector
//   TCVN_TARGET   the compiler's features to enable, if any
//
// Features are enabled by pragma, after the shared headers, and not by compiler flag. With a
// flag, the linker could pick an AVX copy of a shared inline function for every caller.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "cpu/buffer.h"
#include "cpu/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Lets a CPU without AVX-512 test the 16-lane code: the compiler splits each vector in two.
#if defined(TCVN_EMULATE_AVX512) && TCVN_LANES == 16
#undef TCVN_TARGET
#define TCVN_TARGET "avx2,fma"
#define TCVN_NO_INTRINSICS
#undef TCVN_BFLOAT16
#endif

#define TCVN_PRAGMA_TEXT(...) _Pragma(#__VA_ARGS__)
#define TCVN_PRAGMA(...) TCVN_PRAGMA_TEXT(__VA_ARGS__)
#if defined(TCVN_TARGET) && defined(__clang__)
TCVN_PRAGMA(clang attribute push(__attribute__((target(TCVN_TARGET))), apply_to = function))
#elif defined(TCVN_TARGET)
TCVN_PRAGMA(GCC push_options)
TCVN_PRAGMA(GCC target(TCVN_TARGET))
#endif

namespace tcvn {
namespace {

#include "cpu/simd-inl.h"

#include "cpu/words-inl.h"

#include "cpu/gemm-inl.h"
#include "cpu/rowwise-inl.h"

#include "cpu/pool-inl.h"

}  // namespace

extern const Kernels TCVN_KERNELS;
const Kernels TCVN_KERNELS{TCVN_NAME,
                           kPanelWidth,
                           kProducts<Float32>,
                           kProducts<Bfloat16>,
                           multiply_int8,
                           fill,
                           add,
                           activate,
                           quantize,
                           gelu,
                           layer_norm,
                           attend,
                           add_moments,
                           activate_backward,
                           add_affine,
                           pool,
                           pool_backward};

}  // namespace tcvn

#if defined(TCVN_TARGET) && defined(__clang__)
TCVN_PRAGMA(clang attribute pop)
#elif defined(TCVN_TARGET)
TCVN_PRAGMA(GCC pop_options)
#endif
