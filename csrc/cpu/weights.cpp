#include "cpu/weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/buffer.h"

namespace tcvn {
namespace {

// Narrower layers are cheap, and lose most by rounding.
constexpr int64_t kMinReducedWidth = 16;
// 32-bit sums leave activations under 12 bits beyond this many inputs.
constexpr int64_t kMaxInt8Inputs = 8192;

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
  const int depth = quantized() ? 2 : products().values_per_word;
  const int64_t value_bytes = quantized() ? 1 : sizeof(float) / depth;
  if (quantized()) scale_bytes_ = round_up(columns_ * sizeof(float), kCacheLine);
  tap_bytes_ =
      scale_bytes_ + round_up(round_up(shape.inputs, depth) * columns_ * value_bytes, kCacheLine);
}

void PackedWeights::pack(const float* weights, char* memory) {
  memory_ = memory;
  std::vector<float> float_panels(quantized() ? shape_.inputs * columns_ : 0);
  const auto pack_tap = shape_.outputs_first ? products().pack_transposed : products().pack;
  for (int64_t tap = 0; tap < shape_.taps; ++tap) {
    char* start = memory + offset_of(tap);
    pack_tap(shape_.tap(weights, tap),
             quantized() ? float_panels.data() : reinterpret_cast<float*>(start));
    if (quantized()) quantize(float_panels.data(), start);
  }
}

// Symmetric, with one scale for each output of each tap.
void PackedWeights::quantize(const float* float_panels, char* memory) const {
  const int64_t inputs = shape_.inputs, width = kernels_->panel_width;
  std::fill_n(memory, tap_bytes_, 0);
  for (int64_t first = 0; first < columns_; first += width) {
    const ConstMatrix panel{float_panels + first * inputs, inputs, width, width};
    float* scales = reinterpret_cast<float*>(memory) + first;
    for (int64_t row = 0; row < inputs; ++row) {
      for (int64_t j = 0; j < width; ++j) scales[j] = std::max(scales[j], std::abs(panel[row][j]));
    }
    for (int64_t j = 0; j < width; ++j) scales[j] = scales[j] / INT8_MAX + 1e-30f;
    auto* bytes = reinterpret_cast<int8_t*>(memory + scale_bytes_) + first * round_up(inputs, 2);
    for (int64_t row = 0; row < inputs; ++row) {
      int8_t* to = bytes + row / 2 * 2 * width + row % 2;
      for (int64_t j = 0; j < width; ++j) {
        const float steps = panel[row][j] / scales[j];
        to[2 * j] = static_cast<int8_t>(steps + std::copysign(0.5f, steps));
      }
    }
  }
}

Panels PackedWeights::panels(int64_t tap, int64_t next_tap) const {
  const char* start = memory_ + offset_of(tap);
  return {start + scale_bytes_, reinterpret_cast<const float*>(start),
          memory_ + (next_tap < shape_.taps ? offset_of(next_tap) : bytes())};
}

}  // namespace tcvn
