// A view of a row-major matrix whose rows may be part of wider ones.
#pragma once

#include <cstdint>

#include "sparse/window.h"

namespace tcvn {

template <class T>
struct MatrixView {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;  // in elements, from one row to the next

  TCVN_HOST_DEVICE T* operator[](int64_t row) const { return data + row * stride; }

  MatrixView row_range(int64_t first, int64_t count) const {
    return {(*this)[first], count, columns, stride};
  }
  MatrixView column_range(int64_t first, int64_t count) const {
    return {data + first, rows, count, stride};
  }
  operator MatrixView<const T>() const { return {data, rows, columns, stride}; }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

}  // namespace tcvn
