// From untyped features to typed ones.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/operators.h"

namespace tcvn::cuda {

// Calls `visit` with a value of the type that `scalar` names.
template <class Visit>
void with_type(Scalar scalar, Visit visit) {
  if (scalar == Scalar::kFloat16) return visit(__half{});
  if (scalar == Scalar::kBFloat16) return visit(__nv_bfloat16{});
  visit(float{});
}

template <class T>
MatrixView<T> typed(const Features& features) {
  return {static_cast<T*>(features.data), features.rows, features.columns, features.columns};
}

}  // namespace tcvn::cuda
