// A convolution or linear layer on a whole batch, forward and backward.
#pragma once

#include "cpu/weights.h"
#include "training/batch_norm.h"
#include "training/blocks.h"

namespace tcvn::training {

// One with null data is not computed. With a norm, `in` and `norm` are always needed.
struct LayerGradients {
  Matrix in;
  bool add_to_in;  // as a dense block's layers do; otherwise it is set
  float* weights;  // set, in the weights' own layout
  Matrix norm;     // set: the rows of BatchNorm::Gradient
};

struct Layer {
  const Kernels& kernels;
  const Blocks& blocks;
  Direction direction;
  // Applied to the input on the way in. The result is never stored: backward recomputes it.
  const BatchNorm* norm;
  const float* weights;
  WeightShape shape;
  PackedWeights::Form form;

  // Overwrites `out`. `bias` may be null.
  void forward(ConstMatrix in, const float* bias, Matrix out) const;
  void backward(ConstMatrix in, ConstMatrix gradient, const LayerGradients& gradients) const;
};

}  // namespace tcvn::training
