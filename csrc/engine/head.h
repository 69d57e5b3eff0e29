// From encoded tokens to one output's tables.
#pragma once

#include <array>
#include <vector>

#include "engine/loader.h"
#include "tcvn/outputs.h"

namespace tcvn {

class Head {
 public:
  // In the order of `OutputSpec::tables`.
  using Tables = std::array<Matrix, 2>;

  Head(const Json& output, const Json& operators, int64_t width, Loader& loader);

  const OutputSpec& spec() const { return spec_; }
  std::array<int64_t, 2> table_widths() const;
  void run(ConstMatrix tokens, const Tables& tables, Workspace& workspace) const;

 private:
  void read_classes(const Json& classes);
  void to_probabilities(const float* logits, float* coarse, float* fine) const;
  void to_number(const float* raw, float* value, float* error) const;

  OutputSpec spec_;
  std::vector<int> coarse_of_;  // -1 for none
  bool logarithmic_ = false;
  double centre_ = 0, spread_ = 1;
  Chain chain_;
};

}  // namespace tcvn
