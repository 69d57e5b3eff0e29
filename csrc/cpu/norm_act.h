// Batch norm and PReLU, as one operation.
#pragma once

#include <cstdint>

#include "cpu/kernels.h"

namespace tcvn {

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
  NormAct(int64_t channels, const NormParameters& parameters, float epsilon);
  // With no norm: by default the identity, and with a slope of 0 a ReLU.
  explicit NormAct(int64_t channels, float slope = 1)
      : scale_(channels, 1), shift_(channels, 0), slope_(channels, slope) {}

  // Multiplies each channel's results by a factor, which must not be negative.
  void multiply_by(const float* factors);

  int64_t channels() const { return scale_.size(); }
  Activation activation() const { return {scale_.data(), shift_.data(), slope_.data()}; }

 private:
  AlignedFloats scale_, shift_, slope_;
};

}  // namespace tcvn
