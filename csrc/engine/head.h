// From encoded tokens to class probabilities.
#pragma once

#include <vector>

#include "engine/loader.h"

namespace tcvn {

class Head {
 public:
  // Some rows of the result tables.
  struct Output {
    Matrix fine;
    Matrix coarse;
  };

  Head(const Json& classes, const Json& operators, int64_t width, Loader& loader);

  const ClassNames& names() const { return names_; }
  void run(ConstMatrix tokens, Output output, Workspace& workspace) const;

 private:
  void reduce(const float* logits, float* coarse) const;

  ClassNames names_;
  std::vector<int> coarse_of_;  // -1 for none
  Chain chain_;
};

}  // namespace tcvn
