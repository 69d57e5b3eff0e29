// A convolution's weights, laid out for the kernels.
#pragma once

#include <cstdint>

#include "cpu/kernels.h"

namespace tcvn {

struct WeightShape {
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
};

// Points into memory that the caller provides and keeps, `bytes()` of it.
class PackedWeights {
 public:
  enum class Form {
    kFloat,
    kTransposed,  // each tap maps outputs to inputs, as gradients need
    kInt8,
  };

  // 32-bit sums leave activations under 12 bits beyond this many inputs.
  static constexpr int64_t kMaxInt8Inputs = 8192;

  PackedWeights(const Kernels& kernels, WeightShape shape, Form form);

  int64_t bytes() const { return shape_.taps * tap_bytes_; }
  // `weights` is a C-ordered (taps, inputs, outputs) array.
  void pack(const float* weights, char* memory);

  const Kernels& kernels() const { return *kernels_; }
  bool quantized() const { return form_ == Form::kInt8; }
  // The panels of `tap`, with those of `next_tap` to prefetch. The tap after the last is
  // whatever was packed behind these weights.
  Panels panels(int64_t tap, int64_t next_tap) const;

 private:
  void quantize(const float* weights, char* memory) const;

  const Kernels* kernels_;
  WeightShape shape_;
  Form form_;
  int64_t scale_bytes_ = 0;
  int64_t tap_bytes_ = 0;
  const char* memory_ = nullptr;
};

}  // namespace tcvn
