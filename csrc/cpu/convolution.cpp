#include "cpu/convolution.h"

#include <algorithm>

namespace tcvn {
namespace {

ConstMatrix activated(const Kernels& kernels, const NormAct* norm, const ConstMatrix& in,
                      Buffer& buffer) {
  if (!norm) return in;
  const Matrix out = buffer.matrix(in.rows, in.columns);
  kernels.activate(in, norm->activation(), out);
  return out;
}

// Calls visit(first row, activated rows), a few rows at a time so that they stay in L1.
template <class Visit>
void for_each_activated(const Kernels& kernels, const NormAct* norm, const ConstMatrix& in,
                        Buffer& buffer, Visit visit) {
  constexpr int64_t kRowsInL1 = 8;
  for (int64_t first = 0; first < in.rows; first += kRowsInL1) {
    const int64_t count = std::min(kRowsInL1, in.rows - first);
    visit(first, activated(kernels, norm, in.row_range(first, count), buffer));
  }
}

ConstMatrix as_words(const PackedWeights& weights, const NormAct* norm, const ConstMatrix& in,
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

ByteRows as_bytes(const Kernels& kernels, const NormAct& norm, const ConstMatrix& in,
                  ConvolutionScratch& scratch) {
  const ByteRows out{scratch.narrowed.matrix<uint8_t>(in.rows, in.columns),
                     scratch.row_scales.reserve<ByteScale>(in.rows)};
  kernels.int8.quantize(in, norm.activation(), out, scratch.activated);
  return out;
}

// Calls visit(multiply), where multiply(panels, pairs, target) takes rows from the activated input.
template <class Visit>
void with_operand(const PackedWeights& weights, const NormAct* norm, const ConstMatrix& in,
                  ConvolutionScratch& scratch, Visit visit) {
  const auto bind = [&](auto multiply, const auto& rows) {
    visit([&](Panels panels, const Pairs& pairs, const Target& to) {
      multiply(rows, panels, pairs, to);
    });
  };
  const Kernels& kernels = weights.kernels();
  if (weights.quantized())
    return bind(kernels.int8.multiply, as_bytes(kernels, *norm, in, scratch));
  bind(weights.products().multiply, as_words(weights, norm, in, scratch));
}

void apply_window(const Convolution& convolution, const ConstMatrix& in,
                  const PackedWeights& weights, const float* bias, Matrix out,
                  ConvolutionScratch& scratch) {
  const Rulebook& rules = *convolution.rules;
  const int taps = rules.taps();
  // The middle tap reaches a block's rows first, and all of them, so it can set them. For that to
  // hold in reverse, each tap takes the opposite tap's pairs forward.
  const int first_tap = rules.symmetric() ? taps / 2 : -1;
  const bool flipped = rules.symmetric() && convolution.direction == Direction::kReverse;
  const Direction direction = flipped ? Direction::kForward : convolution.direction;
  if (!rules.symmetric()) weights.kernels().fill(bias, out);

  const auto& groups = rules.groups();
  const auto tap_of = [&](size_t i) {
    return i == groups.size() ? taps : flipped ? taps - 1 - groups[i].tap : groups[i].tap;
  };
  const Target setting{out, true, bias}, adding{out};
  with_operand(weights, convolution.norm, in, scratch, [&](auto multiply) {
    for (size_t i = 0; i < groups.size(); ++i) {
      multiply(weights.panels(tap_of(i), tap_of(i + 1)), rules.pairs(groups[i], direction),
               groups[i].tap == first_tap ? setting : adding);
    }
  });
}

}  // namespace

void convolve(const Convolution& convolution, const ConstMatrix& in, const PackedWeights& weights,
              const float* bias, Matrix out, ConvolutionScratch& scratch) {
  if (convolution.rules) return apply_window(convolution, in, weights, bias, out, scratch);
  // Blocks whose rows stay in L2, but enough of them to be worth reading all the weights.
  constexpr int64_t kBlockBytes = 128 << 10, kFewestRows = 48, kWholeTiles = 24;
  const int64_t row_bytes = sizeof(float) * std::max(in.columns, out.columns);
  const int64_t block = std::max(kFewestRows, round_up(kBlockBytes / row_bytes, kWholeTiles));
  for (int64_t first = 0; first < in.rows; first += block) {
    const int64_t count = std::min(block, in.rows - first);
    with_operand(
        weights, convolution.norm, in.row_range(first, count), scratch, [&](auto multiply) {
          multiply(weights.panels(0, 1), {count}, {out.row_range(first, count), true, bias});
        });
  }
}

}  // namespace tcvn
