#include "cpu/convolution.h"

#include <algorithm>
#include <optional>

namespace tcvn {
namespace {

// Calls visit(first row, input rows, output rows). A linear layer is cut into blocks whose
// intermediate results stay in L2. Neighbours can lie anywhere, so a rulebook gets all rows.
template <class Out, class Visit>
void for_each_block(const Convolution& convolution, ConstMatrix in, Out out, Visit visit) {
  if (convolution.rules) return visit(0, in, out);
  constexpr int64_t kBlockBytes = 128 << 10;
  constexpr int64_t kWholeTiles = 24;
  const int64_t row_bytes = sizeof(float) * std::max(in.columns, out.columns);
  const int64_t block = std::max(2 * kWholeTiles, round_up(kBlockBytes / row_bytes, kWholeTiles));
  for (int64_t first = 0; first < in.rows; first += block) {
    const int64_t count = std::min(block, in.rows - first);
    visit(first, in.row_range(first, count), out.row_range(first, count));
  }
}

// Calls visit(tap, the tap after it, pairs).
template <class Visit>
void for_each_group(const Rulebook* rules, Direction direction, int64_t rows, Visit visit) {
  if (!rules) return visit(0, 1, Pairs{rows});
  const auto& groups = rules->groups();
  for (size_t i = 0; i < groups.size(); ++i) {
    const int next_tap = i + 1 < groups.size() ? groups[i + 1].tap : rules->taps();
    visit(groups[i].tap, next_tap, rules->pairs(groups[i], direction));
  }
}

ConstMatrix activated(const Kernels& kernels, const NormAct* norm, ConstMatrix in, Buffer& buffer) {
  if (!norm) return in;
  const Matrix out = buffer.matrix(in.rows, in.columns);
  kernels.activate(in, norm->activation(), out);
  return out;
}

void accumulate(const Rulebook* rules, Direction direction, ConstMatrix in,
                const PackedWeights& weights, Matrix out) {
  for_each_group(rules, direction, in.rows, [&](int tap, int next_tap, Pairs pairs) {
    weights.kernels().multiply(in, weights.panels(tap, next_tap), pairs, out);
  });
}

QuantizedRows quantized(const Kernels& kernels, const NormAct* norm, ConstMatrix in,
                        ConvolutionScratch& scratch) {
  const QuantizedRows out{scratch.quantized.matrix<int16_t>(in.rows, round_up(in.columns, 2)),
                          scratch.row_scales.reserve<float>(in.rows)};
  constexpr int64_t kRowsInL1 = 8;
  for (int64_t first = 0; first < in.rows; first += kRowsInL1) {
    const int64_t count = std::min(kRowsInL1, in.rows - first);
    kernels.quantize(activated(kernels, norm, in.row_range(first, count), scratch.activated),
                     {out.values.row_range(first, count), out.scales + first});
  }
  return out;
}

}  // namespace

void convolve(const Convolution& convolution, ConstMatrix in, const PackedWeights& weights,
              const float* bias, Matrix out, ConvolutionScratch& scratch) {
  const Kernels& kernels = weights.kernels();
  const NormAct* norm = convolution.norm;
  const Rulebook* rules = convolution.rules;
  const Direction direction = convolution.direction;
  for_each_block(convolution, in, out, [&](int64_t, ConstMatrix x, Matrix y) {
    kernels.fill(bias, y);
    if (!weights.quantized()) {
      return accumulate(rules, direction, activated(kernels, norm, x, scratch.activated), weights,
                        y);
    }
    const QuantizedRows rows = quantized(kernels, norm, x, scratch);
    for_each_group(rules, direction, x.rows, [&](int tap, int next_tap, Pairs pairs) {
      kernels.multiply_int8(rows, weights.panels(tap, next_tap), pairs, y);
    });
  });
}

void convolve_backward(const Convolution& convolution, ConstMatrix in,
                       const PackedWeights& transposed, ConstMatrix gradient,
                       const ConvolutionGradients& gradients, ConvolutionScratch& scratch) {
  const Kernels& kernels = transposed.kernels();
  const NormAct* norm = convolution.norm;
  const Rulebook* rules = convolution.rules;
  const Direction back =
      convolution.direction == Direction::kForward ? Direction::kReverse : Direction::kForward;
  const int64_t taps = rules ? rules->taps() : 1;
  const Matrix weights{gradients.weights, taps * in.columns, gradient.columns, gradient.columns};
  if (weights.data) kernels.fill(nullptr, weights);
  std::optional<NormActBackward> norm_backward;
  if (norm) norm_backward.emplace(kernels, *norm, in, gradients.in);

  for_each_block(convolution, in, gradient, [&](int64_t first, ConstMatrix x, ConstMatrix dy) {
    if (weights.data) {
      const ConstMatrix seen = activated(kernels, norm, x, scratch.activated);
      for_each_group(rules, convolution.direction, x.rows, [&](int tap, int, Pairs pairs) {
        kernels.correlate(seen, dy, pairs, weights.row_range(tap * in.columns, in.columns));
      });
    }
    if (norm) {
      const Matrix dx = scratch.activated.matrix(x.rows, x.columns);
      kernels.fill(nullptr, dx);
      accumulate(rules, back, dy, transposed, dx);
      norm_backward->add_rows(first, dx);
    } else if (gradients.in.data) {
      accumulate(rules, back, dy, transposed, gradients.in.row_range(first, x.rows));
    }
  });
  if (norm) norm_backward->finish(gradients.norm);
}

}  // namespace tcvn
