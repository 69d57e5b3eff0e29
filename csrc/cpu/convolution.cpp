#include "cpu/convolution.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tcvn {
namespace {

// The fewest rows in a block. Each block reads all the weights, and in the backward pass also
// rewrites all their gradients.
constexpr int64_t kForwardRows = 48, kBackwardRows = 126;

// Calls visit(first row, input rows, output rows). A linear layer is cut into blocks whose
// intermediate results stay in L2. Neighbours can lie anywhere, so a rulebook gets all rows.
template <class Out, class Visit>
void for_each_block(const Convolution& convolution, ConstMatrix in, Out out, int64_t fewest_rows,
                    Visit visit) {
  if (convolution.rules) return visit(0, in, out);
  constexpr int64_t kBlockBytes = 128 << 10;
  constexpr int64_t kWholeTiles = 24;
  const int64_t row_bytes = sizeof(float) * std::max(in.columns, out.columns);
  const int64_t block = std::max(fewest_rows, round_up(kBlockBytes / row_bytes, kWholeTiles));
  for (int64_t first = 0; first < in.rows; first += block) {
    const int64_t count = std::min(block, in.rows - first);
    visit(first, in.row_range(first, count), out.row_range(first, count));
  }
}

// Calls visit(tap, the tap after it, pairs).
template <class Visit>
void for_each_group(const Convolution& convolution, int64_t rows, Visit visit) {
  const Rulebook* rules = convolution.rules;
  if (!rules) return visit(0, 1, Pairs{rows});
  const auto& groups = rules->groups();
  for (size_t i = 0; i < groups.size(); ++i) {
    const int next_tap = i + 1 < groups.size() ? groups[i + 1].tap : rules->taps();
    visit(groups[i].tap, next_tap, rules->pairs(groups[i], convolution.direction));
  }
}

ConstMatrix activated(const Kernels& kernels, const NormAct* norm, ConstMatrix in, Buffer& buffer) {
  if (!norm) return in;
  const Matrix out = buffer.matrix(in.rows, in.columns);
  kernels.activate(in, norm->activation(), out);
  return out;
}

// Calls visit(first row, activated rows), a few rows at a time so that they stay in L1.
template <class Visit>
void for_each_activated(const Kernels& kernels, const NormAct* norm, ConstMatrix in, Buffer& buffer,
                        Visit visit) {
  constexpr int64_t kRowsInL1 = 8;
  for (int64_t first = 0; first < in.rows; first += kRowsInL1) {
    const int64_t count = std::min(kRowsInL1, in.rows - first);
    visit(first, activated(kernels, norm, in.row_range(first, count), buffer));
  }
}

ConstMatrix as_words(const PackedWeights& weights, const NormAct* norm, ConstMatrix in,
                     ConvolutionScratch& scratch) {
  const int64_t depth = weights.products().values_per_word;
  if (depth == 1) return activated(weights.kernels(), norm, in, scratch.activated);
  const Matrix out = scratch.narrowed.matrix(in.rows, round_up(in.columns, depth) / depth);
  for_each_activated(weights.kernels(), norm, in, scratch.activated,
                     [&](int64_t first, ConstMatrix rows) {
                       weights.products().to_words(rows, out.row_range(first, rows.rows));
                     });
  return out;
}

QuantizedRows quantized(const Kernels& kernels, const NormAct* norm, ConstMatrix in,
                        ConvolutionScratch& scratch) {
  const QuantizedRows out{scratch.narrowed.matrix<int16_t>(in.rows, round_up(in.columns, 2)),
                          scratch.row_scales.reserve<float>(in.rows)};
  for_each_activated(kernels, norm, in, scratch.activated, [&](int64_t first, ConstMatrix rows) {
    kernels.quantize(rows, {out.values.row_range(first, rows.rows), out.scales + first});
  });
  return out;
}

void accumulate(const Convolution& convolution, ConstMatrix in, const PackedWeights& weights,
                Matrix out, ConvolutionScratch& scratch) {
  const auto multiply_all = [&](auto multiply, auto rows) {
    for_each_group(convolution, in.rows, [&](int tap, int next_tap, Pairs pairs) {
      multiply(rows, weights.panels(tap, next_tap), pairs, out);
    });
  };
  const Kernels& kernels = weights.kernels();
  if (weights.quantized()) {
    multiply_all(kernels.multiply_int8, quantized(kernels, convolution.norm, in, scratch));
  } else {
    multiply_all(weights.products().multiply, as_words(weights, convolution.norm, in, scratch));
  }
}

// The same pairs, from outputs to inputs.
Convolution way_back(const Convolution& convolution) {
  const bool forward = convolution.direction == Direction::kForward;
  return {nullptr, convolution.rules, forward ? Direction::kReverse : Direction::kForward};
}

void add_weight_gradient(Convolution convolution, ConstMatrix in, const PackedWeights& reversed,
                         ConstMatrix gradient, float* out, ConvolutionScratch& scratch) {
  const WeightShape shape = reversed.shape().reversed();
  in = activated(reversed.kernels(), convolution.norm, in, scratch.activated);
  if (shape.outputs_first) {
    std::swap(in, gradient);
    convolution = way_back(convolution);
  }
  for_each_group(convolution, in.rows, [&](int tap, int, Pairs pairs) {
    reversed.products().correlate(in, gradient, pairs, shape.tap(out, tap), scratch.narrowed);
  });
}

}  // namespace

void convolve(const Convolution& convolution, ConstMatrix in, const PackedWeights& weights,
              const float* bias, Matrix out, ConvolutionScratch& scratch) {
  for_each_block(convolution, in, out, kForwardRows, [&](int64_t, ConstMatrix x, Matrix y) {
    weights.kernels().fill(bias, y);
    accumulate(convolution, x, weights, y, scratch);
  });
}

void convolve_backward(const Convolution& convolution, ConstMatrix in,
                       const PackedWeights& reversed, ConstMatrix gradient,
                       const ConvolutionGradients& gradients, ConvolutionScratch& scratch) {
  const Kernels& kernels = reversed.kernels();
  const NormAct* norm = convolution.norm;
  if (gradients.weights) std::fill_n(gradients.weights, reversed.shape().size(), 0);
  std::optional<NormActBackward> norm_backward;
  if (norm) norm_backward.emplace(kernels, *norm, in, gradients.in);

  const auto add_block = [&](int64_t first, ConstMatrix x, ConstMatrix dy) {
    if (gradients.weights) {
      add_weight_gradient(convolution, x, reversed, dy, gradients.weights, scratch);
    }
    if (!gradients.in.data) return;
    // A norm must see this layer's share of the gradient alone.
    const bool apart = norm && gradients.add_to_in;
    const Matrix dx =
        apart ? scratch.activated.matrix(x.rows, x.columns) : gradients.in.row_range(first, x.rows);
    if (apart || !gradients.add_to_in) kernels.fill(nullptr, dx);
    accumulate(way_back(convolution), dy, reversed, dx, scratch);
    if (norm) norm_backward->add_rows(first, dx);
  };
  for_each_block(convolution, in, gradient, kBackwardRows, add_block);
  if (norm) norm_backward->finish(gradients.norm);
}

}  // namespace tcvn
