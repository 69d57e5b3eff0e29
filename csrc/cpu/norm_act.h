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

  int64_t channels() const { return scale_.size(); }
  Activation activation() const { return {scale_.data(), shift_.data(), slope_.data()}; }

 private:
  AlignedFloats scale_, shift_, slope_;
};

}  // namespace tcvn
