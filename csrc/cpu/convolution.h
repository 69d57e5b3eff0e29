// Sparse convolution, optionally of the input's batch norm and PReLU, forward and backward.
#pragma once

#include "cpu/buffer.h"
#include "cpu/norm_act.h"
#include "cpu/weights.h"

namespace tcvn {

struct Convolution {
  // Applied to the input on the way in. The result is never stored: backward recomputes it.
  const NormAct* norm = nullptr;
  // Without rules, each output row depends on the same row of the input: a linear layer.
  const Rulebook* rules = nullptr;
  Direction direction = Direction::kForward;
};

struct ConvolutionScratch {
  Buffer activated, narrowed, row_scales;
};

// Overwrites `out`. `bias` may be null.
void convolve(const Convolution& convolution, ConstMatrix in, const PackedWeights& weights,
              const float* bias, Matrix out, ConvolutionScratch& scratch);

// One with null data is not computed. With a norm, `in` and `norm` are always needed.
struct ConvolutionGradients {
  Matrix in;
  bool add_to_in;  // as a dense block's layers do; otherwise it is set
  float* weights;  // set, in the weights' own layout
  Matrix norm;     // set: weight, bias and slope
};

// `reversed` has the reversed shape. It needs to be packed only for the input's gradient.
void convolve_backward(const Convolution& convolution, ConstMatrix in,
                       const PackedWeights& reversed, ConstMatrix gradient,
                       const ConvolutionGradients& gradients, ConvolutionScratch& scratch);

}  // namespace tcvn
