// The CPU kernels. One source is compiled for each instruction set, and chosen at run time.
// They check nothing, start no threads, and sum in an order that does not depend on other rows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cpu/buffer.h"
#include "sparse/matrix.h"
#include "sparse/reduction.h"
#include "sparse/rulebook.h"

namespace tcvn {

// y = PReLU(x * scale + shift), with one value of each for every column.
struct Activation {
  const float* scale;
  const float* shift;
  const float* slope;
};

// A row's byte b stands for origin + step * b.
struct ByteScale {
  float step, origin;
};

struct ByteRows {
  MatrixView<uint8_t> values;
  ByteScale* scales;
};

// A weight matrix as panels of Kernels::panel_width columns of 32-bit words, each row-major. A
// word holds one, two or four rows' weights. A panel of bytes ends with two rows of floats: each
// column's scale, and the sum of its bytes.
struct Panels {
  const void* data;
  const void* next = nullptr;  // the weights that will be needed after these, to prefetch
};

// Where products go. They are added to the rows of `out` or, with `overwrite`, to the bias.
struct Target {
  Matrix out;
  bool overwrite = false;
  const float* bias = nullptr;
};

// Sums over rows, for each column, that batch norm's backward pass needs. z is the normalised,
// scaled and shifted input.
struct ActivationSums {
  float* gradient;          // dL/dz
  float* gradient_times_x;  // dL/dz * (x - mean)
  float* slope_gradient;
};

// Self-attention among some rows of `qkv`, which holds queries, keys and values side by side.
struct Attention {
  ConstMatrix qkv;
  int heads;
  int64_t count;
  const int32_t* rows;  // null for the first `count`
  // Query i of a head has its weights, if they are kept, at weights[head * head_stride + i *
  // query_stride].
  int64_t head_stride = 0, query_stride = 0;
};

// Matrix products with float32 sums. Their operands are 32-bit words, which each hold one float32
// or two bfloat16.
struct Products {
  int values_per_word;

  // Copies a matrix, or its transpose, into panels.
  void (*pack)(ConstMatrix weights, float* panels);
  void (*pack_transposed)(ConstMatrix weights, float* panels);
  // Turns rows into words. It writes whole vectors, so `out` must be a Buffer's matrix.
  void (*to_words)(ConstMatrix in, Matrix out);
  // out[to] += words[from] * weights, for each pair.
  void (*multiply)(const ConstMatrix& words, Panels weights, const Pairs& pairs,
                   const Target& target);
  // out += transpose(in[from]) * gradient[to], summed over the pairs.
  void (*correlate)(ConstMatrix in, ConstMatrix gradient, Pairs pairs, Matrix out, Buffer& scratch);
};

// Matrix products of bytes, with exact 32-bit sums.
struct ByteProducts {
  // Whether weights 2i and 2i + 1 of a column must add up to no more than a byte holds. Their
  // products are then summed in 16 bits without saturating.
  bool limits_pairs;

  // Activates rows, and rounds each between its own extremes. It writes whole
  // vectors, so `out` must be a Buffer's matrix.
  void (*quantize)(const ConstMatrix& in, const Activation& activation, const ByteRows& out,
                   Buffer& scratch);
  void (*multiply)(const ByteRows& in, Panels weights, const Pairs& pairs, const Target& target);
};

struct Kernels {
  const char* name;
  int panel_width;

  Products float32;
  Products bfloat16;  // the same as float32, where that is as fast
  ByteProducts int8;

  // Sets every row to `values`, or to zero without them.
  void (*fill)(const float* values, Matrix out);
  void (*add)(ConstMatrix in, Matrix out);
  void (*activate)(ConstMatrix in, Activation activation, Matrix out);
  void (*gelu)(ConstMatrix in, Matrix out);
  void (*layer_norm)(ConstMatrix in, const float* weight, const float* bias, float epsilon,
                     Matrix out);
  void (*attend)(const Attention& attention, float* weights, Matrix out);
  // Adds to `qkv_gradient`, and uses `weight_gradients` up.
  void (*attend_backward)(const Attention& attention, const float* weights, ConstMatrix gradient,
                          float* weight_gradients, Matrix qkv_gradient);

  // Adds the sums of (x - centre) and of its square.
  void (*add_moments)(ConstMatrix in, const float* centre, float* sum, float* squares);
  // Adds to the sums, and adds dL/dz * scale to `in_gradient`, or replaces it if that is
  // `gradient`.
  void (*activate_backward)(ConstMatrix in, ConstMatrix gradient, Activation activation,
                            const float* mean, ActivationSums sums, Matrix in_gradient);
  // out += (in - centre) * scale + shift
  void (*add_affine)(ConstMatrix in, const float* centre, const float* scale, const float* shift,
                     Matrix out);

  void (*pool)(ConstMatrix in, const Rulebook& rules, Reduction reduction, Matrix out);
  void (*activate_and_pool)(ConstMatrix in, Activation activation, const Rulebook& rules,
                            Reduction reduction, Matrix out);
  // Tied maxima share the gradient equally.
  void (*pool_backward)(ConstMatrix in, ConstMatrix out, ConstMatrix gradient,
                        const Rulebook& rules, Reduction reduction, Matrix in_gradient);
};

// Each may be called only on a CPU that has its instructions.
Kernels baseline_kernels();
Kernels avx2_kernels();
Kernels avx512_kernels();
Kernels avx512vnni_kernels();
Kernels avx512bf16_kernels();
Kernels dotprod_kernels();

// The instruction sets that this CPU can run, fastest first.
std::vector<std::string> instruction_sets();

// The fastest kernels, unless use_instruction_set or the variable TCVN_ISA names others.
const Kernels& active_kernels();

// Applies to later calls, and to models loaded later.
void use_instruction_set(const std::string& name);

}  // namespace tcvn
