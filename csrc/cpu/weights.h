// A convolution's weights, laid out for the kernels.
#pragma once

#include <cstdint>

#include "cpu/kernels.h"

namespace tcvn {

// A C-ordered (taps, inputs, outputs) array or, as torch keeps a linear layer's weight,
// (taps, outputs, inputs).
struct WeightShape {
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  bool outputs_first = false;

  int64_t size() const { return taps * inputs * outputs; }
  // The same array as a map from outputs to inputs, which gradients need.
  WeightShape reversed() const { return {taps, outputs, inputs, !outputs_first}; }

  template <class T>
  MatrixView<T> tap(T* array, int64_t index) const {
    const int64_t columns = outputs_first ? inputs : outputs;
    return {array + index * inputs * outputs, outputs_first ? outputs : inputs, columns, columns};
  }
};

// Points into memory that the caller provides and keeps, `bytes()` of it.
class PackedWeights {
 public:
  enum class Form { kFloat32, kBfloat16, kInt8 };

  // Layers that `form` does not suit stay in float32.
  PackedWeights(const Kernels& kernels, WeightShape shape, Form form);

  int64_t bytes() const { return shape_.taps * tap_bytes_; }
  void pack(const float* weights, char* memory);

  const Kernels& kernels() const { return *kernels_; }
  const WeightShape& shape() const { return shape_; }
  bool quantized() const { return form_ == Form::kInt8; }
  const Products& products() const {
    return form_ == Form::kBfloat16 ? kernels_->bfloat16 : kernels_->float32;
  }
  // The panels of `tap`, with those of `next_tap` to prefetch. The tap after the last is
  // whatever was packed behind these weights.
  Panels panels(int64_t tap, int64_t next_tap) const {
    return {memory_ + offset_of(tap),
            memory_ + (next_tap < shape_.taps ? offset_of(next_tap) : bytes())};
  }

 private:
  int64_t offset_of(int64_t tap) const { return turn_of(tap, shape_.taps) * tap_bytes_; }

  const Kernels* kernels_;
  WeightShape shape_;
  Form form_;
  int64_t columns_;  // of all panels
  int64_t tap_bytes_ = 0;
  const char* memory_ = nullptr;
};

}  // namespace tcvn
