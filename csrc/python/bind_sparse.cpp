// The kernels behind tcvn_reco.sparse. Results go into arrays that the caller provides.
#include <array>
#include <optional>

#include "cpu/convolution.h"
#include "python/arrays.h"

namespace tcvn::python {
namespace {

using Floats = Packed<float>;
using Pair = std::array<int, 2>;
using WindowTuple = std::array<Pair, 3>;  // size, stride, dilation

thread_local ConvolutionScratch scratch;
thread_local Buffer weight_memory;

Window to_window(const WindowTuple& tuple) {
  const auto& [size, stride, dilation] = tuple;
  const Window window{{size[0], stride[0], dilation[0]}, {size[1], stride[1], dilation[1]}};
  check(window);
  return window;
}

Sites to_sites(const py::handle& keys) {
  Sites sites = to_vector<Key>(keys, "site keys");
  check(sites);
  return sites;
}

PackedWeights::Form form_of(bool bfloat16) {
  return bfloat16 ? PackedWeights::Form::kBfloat16 : PackedWeights::Form::kFloat32;
}

// What forward and backward both need to know, with its shapes checked against each other.
struct CheckedConvolution {
  CheckedConvolution(const py::array& features, const Floats& weight, const Rulebook* rules,
                     bool transposed, const NormAct* norm)
      : convolution{norm, rules, transposed ? Direction::kReverse : Direction::kForward},
        weights(weight.data()) {
    require((weight.ndim() == 4 || weight.ndim() == 2) && weight.size() > 0,
            "weight must have the shape (rows, columns, inputs, outputs), or (outputs, inputs)");
    shape = weight.ndim() == 2
                ? WeightShape{1, weight.shape(1), weight.shape(0), true}
                : WeightShape{weight.shape(0) * weight.shape(1), weight.shape(2), weight.shape(3)};
    require(shape.taps == (rules ? rules->taps() : 1), "weight does not match the window");
    require(!norm || norm->channels() == shape.inputs, "the norm does not match the weight");
    in = matrix(features, "the input", rules ? rules->rows_from(convolution.direction) : kAny,
                shape.inputs);
    out_rows = rules ? rules->rows_to(convolution.direction) : in.rows;
  }

  Convolution convolution;
  const float* weights;
  WeightShape shape;
  ConstMatrix in;
  int64_t out_rows;
};

void forward(const py::array& features, const Floats& weight, const std::optional<Floats>& bias,
             const Rulebook* rules, bool transposed, const NormAct* norm, const py::array& result,
             bool bfloat16) {
  const CheckedConvolution c(features, weight, rules, transposed, norm);
  const Matrix out = writable_matrix(result, "the output", c.out_rows, c.shape.outputs);
  const float* offsets = bias ? vector_data(*bias, "bias", c.shape.outputs) : nullptr;
  const py::gil_scoped_release unlocked;
  PackedWeights packed(active_kernels(), c.shape, form_of(bfloat16));
  packed.pack(c.weights, weight_memory.reserve<char>(packed.bytes()));
  convolve(c.convolution, c.in, packed, offsets, out, scratch);
}

void backward(const py::array& features, const Floats& weight, const Rulebook* rules,
              bool transposed, const NormAct* norm, const py::array& out_gradient,
              const std::optional<py::array>& in_gradient, bool add_to_in,
              const std::optional<py::array>& weight_gradient,
              const std::optional<py::array>& norm_gradients, bool bfloat16) {
  const CheckedConvolution c(features, weight, rules, transposed, norm);
  const int64_t inputs = c.shape.inputs, outputs = c.shape.outputs;
  const ConstMatrix gradient = matrix(out_gradient, "the gradient", c.out_rows, outputs);
  require(!norm || (in_gradient && norm_gradients), "a norm needs all of its gradients");
  ConvolutionGradients gradients{};
  gradients.add_to_in = add_to_in;
  if (in_gradient) gradients.in = writable_matrix(*in_gradient, "in_gradient", c.in.rows, inputs);
  if (norm) gradients.norm = writable_matrix(*norm_gradients, "norm_gradients", 3, inputs);
  if (weight_gradient) {
    gradients.weights =
        writable_matrix(*weight_gradient, "weight_gradient", 1, c.shape.size()).data;
  }
  const py::gil_scoped_release unlocked;
  PackedWeights packed(active_kernels(), c.shape.reversed(), form_of(bfloat16));
  if (in_gradient) packed.pack(c.weights, weight_memory.reserve<char>(packed.bytes()));
  convolve_backward(c.convolution, c.in, packed, gradient, gradients, scratch);
}

void bind_geometry(py::module_& module) {
  module.attr("AXIS_BITS") = kAxisBits;
  module.attr("MAX_EXTENT") = kMaxExtent;
  module.attr("MAX_IMAGES") = kMaxImages;
  module.def("padding", [](const WindowTuple& tuple) {
    const Window window = to_window(tuple);
    return std::pair(window.rows.padding(), window.columns.padding());
  });
  module.def("coarsen", [](const py::array& keys, const WindowTuple& window) {
    Sites outputs;
    coarsen(to_sites(keys), to_window(window), outputs);
    return to_array(outputs);
  });
  sealed_class<Rulebook>(module, "Rulebook")
      .def_static("of_window",
                  [](const py::array& inputs, const py::array& outputs, const WindowTuple& window) {
                    Rulebook rules;
                    rules.connect(to_sites(inputs), to_sites(outputs), to_window(window));
                    return rules;
                  })
      .def_static("of_images", [](const py::array& inputs, int64_t images) {
        Rulebook rules;
        rules.connect_images(to_sites(inputs), images);
        return rules;
      });
}

void bind_norm(py::module_& module) {
  module.def("moments", [](const py::array& features, const py::array& result) {
    const ConstMatrix in = matrix(features, "the input");
    require(in.rows > 0, "moments need at least one row");
    const Matrix out = writable_matrix(result, "the moments", 2, in.columns);
    const py::gil_scoped_release unlocked;
    moments(active_kernels(), in, out[0], out[1]);
  });
  sealed_class<NormAct>(module, "NormAct")
      .def_static("fold",
                  [](const Floats& mean, const Floats& variance, const Floats& weight,
                     const Floats& bias, const Floats& slope, float epsilon, bool from_batch) {
                    const int64_t channels = weight.size();
                    const auto data = [&](const Floats& a) {
                      return vector_data(a, "a norm's parameter", channels);
                    };
                    return NormAct(
                        channels,
                        {data(mean), data(variance), data(weight), data(bias), data(slope)},
                        epsilon, from_batch);
                  })
      .def("forward",
           [](const NormAct& norm, const py::array& features, const py::array& result) {
             const ConstMatrix in = matrix(features, "the input", kAny, norm.channels());
             const Matrix out = writable_matrix(result, "the output", in.rows, in.columns);
             const py::gil_scoped_release unlocked;
             active_kernels().activate(in, norm.activation(), out);
           })
      .def("backward", [](const NormAct& norm, const py::array& features,
                          const py::array& out_gradient, const py::array& in_gradient,
                          const py::array& norm_gradients) {
        const ConstMatrix in = matrix(features, "the input", kAny, norm.channels());
        const ConstMatrix dy = matrix(out_gradient, "the gradient", in.rows, in.columns);
        const Matrix dx = writable_matrix(in_gradient, "in_gradient", in.rows, in.columns);
        const Matrix parameters = writable_matrix(norm_gradients, "norm_gradients", 3, in.columns);
        const py::gil_scoped_release unlocked;
        NormActBackward pass(active_kernels(), norm, in, dx);
        pass.add_rows(0, dy);
        pass.finish(parameters);
      });
}

void bind_pooling(py::module_& module) {
  constexpr Direction kForward = Direction::kForward;
  module.def("pool", [=](const py::array& features, const Rulebook& rules,
                         const std::string& reduction, const py::array& result) {
    const ConstMatrix in = matrix(features, "the input", rules.rows_from(kForward));
    const Matrix out = writable_matrix(result, "the output", rules.rows_to(kForward), in.columns);
    const py::gil_scoped_release unlocked;
    active_kernels().pool(in, rules, reduction_named(reduction), out);
  });
  module.def("pool_backward", [=](const py::array& features, const Rulebook& rules,
                                  const std::string& reduction, const py::array& result,
                                  const py::array& out_gradient, const py::array& in_gradient) {
    const ConstMatrix in = matrix(features, "the input", rules.rows_from(kForward));
    const ConstMatrix out = matrix(result, "the output", rules.rows_to(kForward), in.columns);
    const ConstMatrix dy = matrix(out_gradient, "the gradient", out.rows, in.columns);
    const Matrix dx = writable_matrix(in_gradient, "in_gradient", in.rows, in.columns);
    const py::gil_scoped_release unlocked;
    active_kernels().pool_backward(in, out, dy, rules, reduction_named(reduction), dx);
  });
}

}  // namespace

void bind_sparse(py::module_& module) {
  bind_geometry(module);
  bind_norm(module);
  bind_pooling(module);
  module.def("convolve", forward);
  module.def("convolve_backward", backward);
}

}  // namespace tcvn::python
