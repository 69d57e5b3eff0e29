#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

// IEEE binary16. Not every compiler that builds the project has _Float16.
struct __half {
  static constexpr int kSign = 0x8000, kInfinity = 0x7c00, kNan = 0x7fff;
  uint16_t bits;

  __half() = default;
  explicit __half(float value) : bits(std::signbit(value) ? kSign : 0) {
    const float size = std::min(std::fabs(value), 65536.0f);  // which becomes infinity
    const int exponent = std::max(std::ilogb(size), -14);
    bits |= std::isnan(value)
                ? kNan
                : (exponent + 14) * 1024 + std::lrint(std::ldexp(size, 10 - exponent));
  }
  explicit operator float() const {
    const int rest = bits & ~kSign, exponent = std::max(rest / 1024, 1);
    float size = std::ldexp(static_cast<float>(rest - (exponent - 1) * 1024), exponent - 25);
    if (rest >= kInfinity) size = rest == kInfinity ? INFINITY : NAN;
    return bits & kSign ? -size : size;
  }
};
