// The arithmetic with which a model is scored.
#pragma once

#include <string>

namespace tcvn {

enum class Precision {
  kFloat32,
  kInt8,  // 8-bit integers in the matrix products
};

// "float32" or "int8".
Precision precision_named(const std::string& name);

}  // namespace tcvn
