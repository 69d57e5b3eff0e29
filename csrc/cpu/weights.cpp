#include "cpu/weights.h"

#include <algorithm>
#include <vector>

#include "cpu/rounding.h"

namespace tcvn {
namespace {

// Narrower layers are cheap, and lose most by rounding.
constexpr int64_t kMinReducedWidth = 16;
// 32-bit sums of byte products could overflow beyond this many inputs.
constexpr int64_t kMaxInt8Inputs = INT32_MAX / (UINT8_MAX * INT8_MAX);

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
