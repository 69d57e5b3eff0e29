#include "cpu/weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/buffer.h"

namespace tcvn {
namespace {

// Narrower layers are cheap, and lose most by rounding.
constexpr int64_t kMinReducedWidth = 16;
// 32-bit sums of byte products could overflow beyond this many inputs.
constexpr int64_t kMaxInt8Inputs = INT32_MAX / (UINT8_MAX * INT8_MAX);

constexpr int64_t kBytesInWord = 4, kMaxPanelWidth = 32;

// The weights, the scales and the sums.
int64_t words_in_byte_column(int64_t inputs) { return round_up(inputs, kBytesInWord) / 4 + 2; }

// The smallest step with which each column fits into bytes.
void find_steps(ConstMatrix panel, bool limits_pairs, float* steps) {
  std::fill_n(steps, panel.columns, 0.0f);
  for (int64_t row = 0; row < panel.rows; ++row) {
    const float* partner = panel[row - row % 2];
    const float share = limits_pairs && row % 2;
    for (int64_t j = 0; j < panel.columns; ++j) {
      const float weight = panel[row][j], pair = weight + share * partner[j];
      steps[j] = std::max(steps[j], std::max(std::abs(weight), std::abs(pair)));
    }
  }
  for (int64_t j = 0; j < panel.columns; ++j) steps[j] = steps[j] / INT8_MAX + 1e-30f;
}

// Activations are mostly positive, so errors of one sign in a column would add up, and do so
// alike at every site, where no pooling averages them away. Each weight therefore makes up for
// its share of the error so far.
void round_to_bytes(ConstMatrix panel, bool limits_pairs, char* memory) {
  const int64_t width = panel.columns;
  float steps[kMaxPanelWidth], errors[kMaxPanelWidth] = {}, sums[kMaxPanelWidth] = {};
  float last[kMaxPanelWidth] = {};
  find_steps(panel, limits_pairs, steps);
  auto* words = reinterpret_cast<uint32_t*>(memory);
  for (int64_t row = 0; row < panel.rows; ++row) {
    const float share = 1.0f / (panel.rows - row), paired = limits_pairs && row % 2;
    uint32_t* to = words + row / kBytesInWord * width;
    const int shift = row % kBytesInWord * 8;
    for (int64_t j = 0; j < width; ++j) {
      const float exact = panel[row][j] / steps[j], used = paired * last[j];
      const float wanted =
          std::min(std::max(exact + share * errors[j], -127 - std::min(used, 0.0f)),
                   127 - std::max(used, 0.0f));
      const auto rounded = static_cast<int32_t>(wanted + std::copysign(0.5f, wanted));
      last[j] = rounded;
      errors[j] += exact - rounded;
      sums[j] += rounded;
      to[j] = (shift ? to[j] : 0) | static_cast<uint32_t>(rounded & 255) << shift;
    }
  }
  auto* extras = reinterpret_cast<float*>(memory) + (words_in_byte_column(panel.rows) - 2) * width;
  std::copy_n(sums, width, std::copy_n(steps, width, extras));
}

}  // namespace

PackedWeights::PackedWeights(const Kernels& kernels, WeightShape shape, Form form)
    : kernels_(&kernels),
      shape_(shape),
      form_(form),
      columns_(round_up(shape.outputs, kernels.panel_width)) {
  if (std::min(shape.inputs, shape.outputs) < kMinReducedWidth ||
      (quantized() && shape.inputs > kMaxInt8Inputs)) {
    form_ = Form::kFloat32;
  }
  const int depth = products().values_per_word;
  const int64_t words =
      quantized() ? words_in_byte_column(shape.inputs) : round_up(shape.inputs, depth) / depth;
  tap_bytes_ = round_up(words * columns_ * kBytesInWord, kCacheLine);
}

void PackedWeights::pack(const float* weights, char* memory) {
  memory_ = memory;
  std::vector<float> float_panels(quantized() ? shape_.inputs * columns_ : 0);
  const auto pack_tap = shape_.outputs_first ? products().pack_transposed : products().pack;
  for (int64_t tap = 0; tap < shape_.taps; ++tap) {
    char* start = memory + offset_of(tap);
    pack_tap(shape_.tap(weights, tap),
             quantized() ? float_panels.data() : reinterpret_cast<float*>(start));
    const int64_t inputs = shape_.inputs, width = kernels_->panel_width;
    for (int64_t first = 0; quantized() && first < columns_; first += width) {
      round_to_bytes({float_panels.data() + first * inputs, inputs, width, width},
                     kernels_->int8.limits_pairs,
                     start + first * words_in_byte_column(inputs) * kBytesInWord);
    }
  }
}

}  // namespace tcvn
