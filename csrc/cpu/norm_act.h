// Batch norm and PReLU, as one operation.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernels.h"

namespace tcvn {

// Each column's mean and biased variance. There must be at least one row.
void moments(const Kernels& kernels, ConstMatrix in, float* mean, float* variance);

// One value of each for every channel.
struct NormParameters {
  const float* mean;
  const float* variance;
  const float* weight;
  const float* bias;
  const float* slope;
};

class NormAct {
 public:
  // `from_batch` says that the mean and variance are the input's own, and so have gradients.
  NormAct(int64_t channels, const NormParameters& parameters, float epsilon, bool from_batch);

  int64_t channels() const { return channels_; }
  Activation activation() const { return {part(kScale), part(kShift), part(kSlope)}; }

 private:
  friend class NormActBackward;
  enum Part { kScale, kShift, kSlope, kMean, kInverseDeviation, kParts };
  const float* part(Part which) const { return values_.data() + which * channels_; }

  int64_t channels_;
  bool from_batch_;
  AlignedFloats values_;
};

// Takes the gradient a few rows at a time, so that its producer can keep it in cache.
class NormActBackward {
 public:
  // It adds to `in_gradient`, unless it is given those very rows to work on in place.
  NormActBackward(const Kernels& kernels, const NormAct& norm, ConstMatrix in, Matrix in_gradient);

  void add_rows(int64_t first, ConstMatrix gradient);
  // After the last rows. Sets the gradients of weight, bias and slope, as three rows.
  void finish(Matrix parameter_gradients);

 private:
  const Kernels& kernels_;
  const NormAct& norm_;
  ConstMatrix in_;
  Matrix in_gradient_;
  AlignedFloats partial_;
  std::vector<double> totals_;
};

}  // namespace tcvn
