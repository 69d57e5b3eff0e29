// Sparse convolution, optionally of the input's batch norm and PReLU.
#pragma once

#include "cpu/buffer.h"
#include "cpu/norm_act.h"
#include "cpu/weights.h"

namespace tcvn {

struct Convolution {
  // Applied to the input on the way in. Weights in int8 need one.
  const NormAct* norm = nullptr;
  // Without rules, each output row depends on the same row of the input: a linear layer.
  const Rulebook* rules = nullptr;
  Direction direction = Direction::kForward;
};

struct ConvolutionScratch {
  Buffer activated, narrowed, row_scales;
};

// Overwrites `out`. `bias` may be null.
void convolve(const Convolution& convolution, const ConstMatrix& in, const PackedWeights& weights,
              const float* bias, Matrix out, ConvolutionScratch& scratch);

}  // namespace tcvn
