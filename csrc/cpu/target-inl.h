// Compiles the kernels for one instruction set. The including file defines
//   TCVN_KERNELS  the name of the function that returns them
//   TCVN_NAME     its name for users
//   TCVN_LANES    floats in a vector
//   TCVN_TARGET   the compiler's features to enable, if any
//   TCVN_EXTENDS  the function of a set that this one only adds a product to, if any
//
// Features are enabled by pragma, after the shared headers, and not by compiler flag. With a
// flag, the linker could pick an AVX copy of a shared inline function for every caller.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "cpu/buffer.h"
#include "cpu/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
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
#ifndef TCVN_BFLOAT16
#include "cpu/bytes-inl.h"
#endif
#ifndef TCVN_EXTENDS
#include "cpu/rowwise-inl.h"

#include "cpu/attention-inl.h"
#include "cpu/pool-inl.h"
#endif

}  // namespace

#ifdef TCVN_EXTENDS
Kernels TCVN_KERNELS() {
  Kernels kernels = TCVN_EXTENDS();
  kernels.name = TCVN_NAME;
#ifdef TCVN_BFLOAT16
  kernels.bfloat16 = kProducts<Bfloat16>;
#else
  kernels.int8 = kByteProducts;
#endif
  return kernels;
}
#else
Kernels TCVN_KERNELS() {
  return {TCVN_NAME,
          kPanelWidth,
          kProducts<Float32>,
          kProducts<Float32>,
          kByteProducts,
          fill,
          add,
          activate,
          gelu,
          layer_norm,
          attend,
          attend_backward,
          add_moments,
          activate_backward,
          add_affine,
          pool,
          activate_and_pool,
          pool_backward};
}
#endif

}  // namespace tcvn

#if defined(TCVN_TARGET) && defined(__clang__)
TCVN_PRAGMA(clang attribute pop)
#elif defined(TCVN_TARGET)
TCVN_PRAGMA(GCC pop_options)
#endif
