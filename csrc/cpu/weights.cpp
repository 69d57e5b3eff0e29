#include "cpu/weights.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/buffer.h"

namespace tcvn {

PackedWeights::PackedWeights(const Kernels& kernels, WeightShape shape, Form form)
    : kernels_(&kernels), shape_(shape), form_(form) {
  if (form == Form::kTransposed) std::swap(shape.inputs, shape.outputs);
  const int64_t columns = round_up(shape.outputs, kernels.panel_width);
  int64_t panel_bytes = shape.inputs * columns * sizeof(float);
  if (quantized()) {
    scale_bytes_ = round_up(columns * sizeof(float), kCacheLine);
    panel_bytes = round_up(shape.inputs, 2) * columns;
  }
  tap_bytes_ = scale_bytes_ + round_up(panel_bytes, kCacheLine);
}

void PackedWeights::pack(const float* weights, char* memory) {
  memory_ = memory;
  const auto [taps, inputs, outputs] = shape_;
  for (int64_t tap = 0; tap < taps; ++tap, weights += inputs * outputs, memory += tap_bytes_) {
    auto* panels = reinterpret_cast<float*>(memory);
    if (form_ == Form::kFloat) {
      kernels_->pack(weights, inputs, outputs, outputs, 1, panels);
    } else if (form_ == Form::kTransposed) {
      kernels_->pack(weights, outputs, inputs, 1, outputs, panels);
    } else {
      quantize(weights, memory);
    }
  }
}

// Symmetric, with one scale for each output of each tap.
void PackedWeights::quantize(const float* weights, char* memory) const {
  const int64_t inputs = shape_.inputs, outputs = shape_.outputs, width = kernels_->panel_width;
  std::fill_n(memory, tap_bytes_, 0);
  auto* scales = reinterpret_cast<float*>(memory);
  auto* panels = reinterpret_cast<int8_t*>(memory + scale_bytes_);
  for (int64_t row = 0; row < inputs; ++row) {
    for (int64_t column = 0; column < outputs; ++column) {
      scales[column] = std::max(scales[column], std::abs(weights[row * outputs + column]));
    }
  }
  for (int64_t column = 0; column < outputs; ++column) {
    scales[column] = scales[column] / INT8_MAX + 1e-30f;
  }
  for (int64_t first = 0; first < outputs; first += width) {
    const int64_t present = std::min(width, outputs - first);
    for (int64_t row = 0; row < inputs; ++row) {
      int8_t* to = panels + first * round_up(inputs, 2) + row / 2 * 2 * width + row % 2;
      for (int64_t j = 0; j < present; ++j) {
        const float steps = weights[row * outputs + first + j] / scales[first + j];
        to[2 * j] = static_cast<int8_t>(steps + std::copysign(0.5f, steps));
      }
    }
  }
}

Panels PackedWeights::panels(int64_t tap, int64_t next_tap) const {
  const char* start = memory_ + tap * tap_bytes_;
  return {start + scale_bytes_, reinterpret_cast<const float*>(start),
          memory_ + next_tap * tap_bytes_};
}

}  // namespace tcvn
