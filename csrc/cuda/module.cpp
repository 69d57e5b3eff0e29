// tcvn_reco._cuda. It reads tensors through their Python attributes, and so needs no torch header.
// Every shape, type and device is checked here, and each result is allocated by torch.
#include <pybind11/pybind11.h>

#include <string>

#include "cuda/operators.h"

namespace tcvn::cuda {
namespace {

namespace py = pybind11;

constexpr int64_t kAny = -1;

// A torch tensor.
using Tensor = py::object;

py::object dtype(const char* name) { return py::module_::import("torch").attr(name); }

Tensor empty(const Tensor& like, const py::tuple& shape, const py::object& type) {
  return like.attr("new_empty")(shape, py::arg("dtype") = type);
}

Window window_of(const py::tuple& fields) {
  const auto axis = [&](int index) {
    const auto field = [&](int which) { return py::tuple(fields[which])[index].cast<int>(); };
    const Axis result{field(0), field(1), field(2)};
    for (const int value : {result.size, result.stride, result.dilation}) {
      require(value >= 1 && value <= kMaxWindow, "a window cannot have the extent ", value);
    }
    return result;
  };
  return {axis(0), axis(1)};
}

// The operators, for the tensors of one device and on one of its streams.
class Launcher {
 public:
  Launcher(int device, uintptr_t stream) : queue_{device, reinterpret_cast<void*>(stream)} {}

  py::tuple coarsen(const Tensor& sites, const py::tuple& window, int64_t depth) const {
    const Keys inputs = keys(sites);
    const Tensor levels = empty(sites, py::make_tuple(depth, inputs.count), dtype("int64"));
    const Tensor counts = empty(sites, py::make_tuple(depth), dtype("int32"));
    const Tensor scratch =
        empty(sites, py::make_tuple(coarsen_scratch(inputs.count)), dtype("int32"));
    cuda::coarsen(queue_, inputs, window_of(window), matrix<Key>(levels, "levels"),
                  data<int32_t>(counts, "counts"), data<int32_t>(scratch, "scratch"));
    return py::make_tuple(levels, counts);
  }

  py::tuple connect(const Tensor& inputs, const Tensor& outputs, const py::tuple& fields) const {
    const Window window = window_of(fields);
    const Keys from = keys(inputs), to = keys(outputs);
    const Tensor forward = empty(inputs, py::make_tuple(to.count, window.taps()), dtype("int32"));
    const Tensor reverse = forward.attr("new_full")(py::make_tuple(from.count, window.taps()), -1);
    cuda::connect(queue_, from, to, window, matrix<int32_t>(forward, "forward"),
                  matrix<int32_t>(reverse, "reverse"));
    return py::make_tuple(forward, reverse);
  }

  Tensor convolve(const Tensor& input, const Tensor& neighbours, const Tensor& weight,
                  const Tensor& bias) const {
    const py::object type = input.attr("dtype");
    const Features in = features(input, "the input", type);
    const Table rows = table(neighbours);
    const Features taps = features(weight, "the weight", type, depth_of(in, rows));
    const void* offsets =
        bias.is_none() ? nullptr : features(bias, "the bias", type, 1, taps.columns).data;
    const Tensor out = empty(input, py::make_tuple(rows.rows, taps.columns), type);
    cuda::convolve(queue_, in, rows, taps, offsets, features(out, "the output", type));
    return out;
  }

  Tensor weight_gradient(const Tensor& input, const Tensor& neighbours,
                         const Tensor& gradient) const {
    const py::object type = input.attr("dtype");
    const Features in = features(input, "the input", type);
    const Table rows = table(neighbours);
    const Features d_out = features(gradient, "the gradient", type, rows.rows);
    const int64_t depth = depth_of(in, rows);
    const int64_t count = weight_gradient_parts(d_out.rows, depth, d_out.columns);
    const Tensor parts =
        empty(input, py::make_tuple(count, depth * d_out.columns), dtype("float32"));
    cuda::weight_gradient(queue_, in, rows, d_out, matrix<float>(parts, "parts"));
    return parts.attr("sum")(0);
  }

  Tensor pool(const Tensor& input, const Tensor& forward, const std::string& reduction) const {
    const py::object type = input.attr("dtype");
    const Features in = features(input, "the input", type);
    const Neighbours seen = neighbours(forward);
    const Tensor out = empty(input, py::make_tuple(seen.table.rows, in.columns), type);
    cuda::pool(queue_, in, seen, reduction_named(reduction), features(out, "the output", type));
    return out;
  }

  // Only a maximum needs its input and output. For the others they are None.
  Tensor pool_backward(const Tensor& gradient, const Tensor& forward, const Tensor& reverse,
                       const std::string& name, const Tensor& input, const Tensor& output) const {
    const py::object type = gradient.attr("dtype");
    const Reduction reduction = reduction_named(name);
    const Neighbours seen = neighbours(forward), seen_by = neighbours(reverse);
    const Features d_out = features(gradient, "the gradient", type, seen.table.rows);
    const Tensor result = empty(gradient, py::make_tuple(seen_by.table.rows, d_out.columns), type);
    const Tensor scratch = empty(gradient, gradient.attr("shape"), dtype("float32"));
    const Features d_in = features(result, "the result", type);
    const bool maximum = reduction == Reduction::kMax;
    cuda::pool_backward(
        queue_, maximum ? features(input, "the input", type, d_in.rows, d_in.columns) : d_in,
        maximum ? features(output, "the output", type, d_out.rows, d_out.columns) : d_out, seen,
        seen_by, reduction, d_out, data<float>(scratch, "scratch"), d_in);
    return result;
  }

 private:
  static void require_type(const Tensor& tensor, const char* name, const py::object& type) {
    const py::object actual = tensor.attr("dtype");
    if (actual.is(type)) return;
    fail(name, " is ", std::string(py::str(actual)), ", not ", std::string(py::str(type)));
  }

  // Kernels index the columns of the gathered matrix with an int.
  static int64_t depth_of(const Features& in, const Table& table) {
    const int64_t depth = table.columns * in.columns;
    require(depth <= INT32_MAX, "a window of ", depth, " values is too large");
    return depth;
  }

  template <class T>
  T* data(const Tensor& tensor, const char* name) const {
    if (tensor.attr("get_device")().cast<int>() != queue_.device) {
      fail(name, " is on ", std::string(py::str(tensor.attr("device"))),
           ", the stream on cuda:", queue_.device);
    }
    require(tensor.attr("is_contiguous")().cast<bool>(), name, " is not contiguous");
    return reinterpret_cast<T*>(tensor.attr("data_ptr")().cast<uintptr_t>());
  }

  template <class T>
  MatrixView<T> matrix(const Tensor& tensor, const char* name) const {
    const py::tuple shape = tensor.attr("shape");
    require(shape.size() == 2, name, " is not a matrix");
    const auto columns = shape[1].cast<int64_t>();
    return {data<T>(tensor, name), shape[0].cast<int64_t>(), columns, columns};
  }

  Features features(const Tensor& tensor, const char* name, const py::object& type,
                    int64_t rows = kAny, int64_t columns = kAny) const {
    require_type(tensor, name, type);
    const auto view = matrix<char>(tensor, name);
    require(rows == kAny || view.rows == rows, name, " has ", view.rows, " rows, not ", rows);
    require(columns == kAny || view.columns == columns, name, " has ", view.columns,
            " channels, not ", columns);
    const auto as = [&](Scalar scalar) {
      return Features{view.data, view.rows, view.columns, scalar};
    };
    if (type.is(dtype("bfloat16"))) return as(Scalar::kBFloat16);
    if (type.is(dtype("float16"))) return as(Scalar::kFloat16);
    require_type(tensor, name, dtype("float32"));
    return as(Scalar::kFloat32);
  }

  template <class T>
  std::pair<const T*, int32_t> vector(const Tensor& tensor, const char* name,
                                      const char* type) const {
    require_type(tensor, name, dtype(type));
    require(tensor.attr("ndim").cast<int>() == 1, name, " is not a vector");
    const size_t length = py::len(tensor);
    require(length < INT32_MAX, name, " is too long: ", length);
    return {data<const T>(tensor, name), static_cast<int32_t>(length)};
  }

  Keys keys(const Tensor& tensor) const {
    const auto [first, count] = vector<Key>(tensor, "the list of sites", "int64");
    return {first, count};
  }

  Table table(const Tensor& tensor) const {
    require_type(tensor, "the table", dtype("int32"));
    return matrix<const int32_t>(tensor, "the table");
  }

  // From a table, or from a vector of offsets. Either way, `table.rows` counts the rows.
  Neighbours neighbours(const Tensor& tensor) const {
    if (tensor.attr("ndim").cast<int>() != 1) return {table(tensor), nullptr};
    const auto [offsets, count] = vector<int32_t>(tensor, "the list of offsets", "int32");
    require(count > 0, "the list of offsets is empty");
    return {{nullptr, count - 1}, offsets};
  }

  Queue queue_;
};

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    const auto raise = [](const char* type, const Error& error) {
      py::set_error(py::module_::import("tcvn_reco.errors").attr(type), error.what());
    };
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      raise("InputError", error);
    } catch (const CudaError& error) {
      raise("Error", error);
    }
  });
  py::class_<Launcher>(module, "Launcher", py::module_local(), py::is_final())
      .def(py::init<int, uintptr_t>())
      .def("coarsen", &Launcher::coarsen)
      .def("connect", &Launcher::connect)
      .def("convolve", &Launcher::convolve)
      .def("weight_gradient", &Launcher::weight_gradient)
      .def("pool", &Launcher::pool)
      .def("pool_backward", &Launcher::pool_backward);
}

}  // namespace tcvn::cuda
