// Checked views of numpy arrays. The kernels trust their arguments, so every shape is tested here.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <utility>
#include <vector>

#include "sparse/matrix.h"
#include "tcvn/error.h"

namespace tcvn::python {

namespace py = pybind11;

// Converted, and copied if it is not contiguous and aligned.
template <class T>
using Packed = py::array_t<T, py::array::c_style | py::array::forcecast |
                                  int{py::detail::npy_api::NPY_ARRAY_ALIGNED_}>;

constexpr int64_t kAny = -1;

void bind_sparse(py::module_& module);
void bind_attention(py::module_& module);
void bind_memory(py::module_& module);
void bind_engine(py::module_& module);

// A class whose objects come only from its static methods. Through `__new__`, Python could
// otherwise get hold of one that was never constructed.
template <class T>
py::class_<T> sealed_class(py::module_& module, const char* name) {
  const py::custom_type_setup forbid_new(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
  return {module, name, py::is_final(), forbid_new};
}

// A float32 matrix, in place.
inline ConstMatrix matrix(const py::array& array, const char* name, int64_t rows = kAny,
                          int64_t columns = kAny) {
  constexpr py::ssize_t kItem = sizeof(float);
  require(py::array_t<float>::check_(array) && array.ndim() == 2 && array.shape(1) > 0, name,
          " must be a float32 matrix with at least one column");
  require(rows == kAny || array.shape(0) == rows, name, " has ", array.shape(0), " rows, not ",
          rows);
  require(columns == kAny || array.shape(1) == columns, name, " has ", array.shape(1),
          " channels, not ", columns);
  const int64_t stride = array.shape(0) > 1 ? array.strides(0) / kItem : array.shape(1);
  const bool packed_rows = array.size() == 0 || array.shape(1) == 1 || array.strides(1) == kItem;
  const bool aligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  require(packed_rows && aligned && stride >= array.shape(1), name,
          " must have contiguous, aligned rows");
  return {static_cast<const float*>(array.data()), array.shape(0), array.shape(1), stride};
}

inline Matrix writable_matrix(py::array array, const char* name, int64_t rows, int64_t columns) {
  const ConstMatrix view = matrix(array, name, rows, columns);
  return {static_cast<float*>(array.mutable_data()), view.rows, view.columns, view.stride};
}

template <class T>
const T* vector_data(const Packed<T>& array, const char* name, int64_t length) {
  require(array.ndim() == 1 && array.size() == length, name, " must be a vector of ", length,
          " values");
  return array.data();
}

template <class T>
std::vector<T> to_vector(const py::handle& values, const char* name) {
  const Packed<T> array = Packed<T>::ensure(values);
  require(array && array.ndim() == 1, name, " must be a vector of numbers");
  return {array.data(), array.data() + array.size()};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

}  // namespace tcvn::python
