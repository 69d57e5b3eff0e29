// How pooling combines the sites under a window.
#pragma once

#include <string>

#include "tcvn/error.h"

namespace tcvn {

enum class Reduction { kMean, kSum, kMax };

inline Reduction reduction_named(const std::string& name) {
  if (name == "mean") return Reduction::kMean;
  if (name == "sum") return Reduction::kSum;
  require(name == "max", "unknown reduction '", name, "'; expected mean, sum or max");
  return Reduction::kMax;
}

}  // namespace tcvn
