// The kernels behind tcvn_reco.sparse. Results go into arrays that the caller provides.
#include <array>
#include <optional>

#include "python/arrays.h"
#include "training/layer.h"
#include "training/orthogonalise.h"

namespace tcvn::python {
namespace {

using training::BatchNorm, training::Block, training::Blocks, training::rows_of;
using Floats = Packed<float>;
using Pair = std::array<int, 2>;
using WindowTuple = std::array<Pair, 3>;  // size, stride, dilation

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
struct CheckedLayer {
  CheckedLayer(const py::array& features, const Floats& weight, const Blocks* blocks,
               bool transposed, const BatchNorm* norm, bool bfloat16, int threads)
      : in(matrix(features, "the input")),
        shape(shape_of(weight)),
        rows(Blocks::of_rows(blocks ? 0 : in.rows, std::max(shape.inputs, shape.outputs), threads)),
        layer{active_kernels(),
              blocks ? *blocks : rows,
              transposed ? Direction::kReverse : Direction::kForward,
              norm,
              weight.data(),
              shape,
              form_of(bfloat16)} {
    require(shape.taps == layer.blocks.taps(), "weight does not match the window");
    require(!norm || norm->channels() == shape.inputs, "the norm does not match the weight");
    matrix(features, "the input", layer.blocks.whole().from(layer.direction).count, shape.inputs);
  }

  int64_t out_rows() const { return layer.blocks.whole().to(layer.direction).count; }

  static WeightShape shape_of(const Floats& weight) {
    require((weight.ndim() == 4 || weight.ndim() == 2) && weight.size() > 0,
            "weight must have the shape (rows, columns, inputs, outputs), or (outputs, inputs)");
    if (weight.ndim() == 2) return {1, weight.shape(1), weight.shape(0), true};
    return {weight.shape(0) * weight.shape(1), weight.shape(2), weight.shape(3)};
  }

  const ConstMatrix in;
  const WeightShape shape;
  const Blocks rows;  // for a layer that has no window
  const training::Layer layer;
};

void forward(const py::array& features, const Floats& weight, const std::optional<Floats>& bias,
             const Blocks* blocks, bool transposed, const BatchNorm* norm, const py::array& result,
             bool bfloat16, int threads) {
  const CheckedLayer c(features, weight, blocks, transposed, norm, bfloat16, threads);
  const Matrix out = writable_matrix(result, "the output", c.out_rows(), c.shape.outputs);
  const float* offsets = bias ? vector_data(*bias, "bias", c.shape.outputs) : nullptr;
  const py::gil_scoped_release unlocked;
  c.layer.forward(c.in, offsets, out);
}

void backward(const py::array& features, const Floats& weight, const Blocks* blocks,
              bool transposed, const BatchNorm* norm, const py::array& out_gradient,
              const std::optional<py::array>& in_gradient, bool add_to_in,
              const std::optional<py::array>& weight_gradient,
              const std::optional<py::array>& norm_gradients, bool bfloat16, int threads) {
  const CheckedLayer c(features, weight, blocks, transposed, norm, bfloat16, threads);
  const int64_t inputs = c.shape.inputs, outputs = c.shape.outputs;
  const ConstMatrix gradient = matrix(out_gradient, "the gradient", c.out_rows(), outputs);
  require(!norm || (in_gradient && norm_gradients), "a norm needs all of its gradients");
  training::LayerGradients gradients{};
  gradients.add_to_in = add_to_in;
  if (in_gradient) gradients.in = writable_matrix(*in_gradient, "in_gradient", c.in.rows, inputs);
  if (norm) {
    gradients.norm =
        writable_matrix(*norm_gradients, "norm_gradients", BatchNorm::kGradients, inputs);
  }
  if (weight_gradient) {
    gradients.weights =
        writable_matrix(*weight_gradient, "weight_gradient", 1, c.shape.size()).data;
  }
  const py::gil_scoped_release unlocked;
  c.layer.backward(c.in, gradient, gradients);
}

void orthogonalise(const std::vector<py::array>& arrays, std::array<float, 3> coefficients,
                   int iterations, bool bfloat16, int threads) {
  require(iterations >= 1 && iterations <= 100, "expected 1-100 iterations, got ", iterations);
  std::vector<Matrix> matrices;
  for (const py::array& array : arrays) {
    matrices.push_back(writable_matrix(array, "each matrix", kAny, kAny));
  }
  const py::gil_scoped_release unlocked;
  training::orthogonalise(active_kernels(), matrices, coefficients, iterations, form_of(bfloat16),
                          threads);
}

void bind_geometry(py::module_& module) {
  module.attr("AXIS_BITS") = kAxisBits;
  module.attr("MAX_EXTENT") = kMaxExtent;
  module.attr("MAX_IMAGES") = kMaxImages;
  module.def("padding", [](const WindowTuple& tuple) {
    const Window window = to_window(tuple);
    return std::pair(window.rows.padding(), window.columns.padding());
  });
  module.def("coarsen", [](const py::array& keys, const WindowTuple& window, int threads) {
    return to_array(training::coarsened(to_sites(keys), to_window(window), threads));
  });
  sealed_class<Blocks>(module, "Blocks")
      .def_static("of_window",
                  [](const py::array& inputs, const py::array& outputs, const WindowTuple& window,
                     int threads) {
                    return Blocks::of_window(to_sites(inputs), to_sites(outputs), to_window(window),
                                             threads);
                  })
      .def_static("of_images", [](const py::array& inputs, int64_t images, int threads) {
        return Blocks::of_images(to_sites(inputs), images, threads);
      });
}

void bind_moments(py::module_& module) {
  module.def("moments", [](const py::array& features, const py::array& result, int threads) {
    const ConstMatrix in = matrix(features, "the input");
    require(in.rows > 0, "moments need at least one row");
    const Matrix out = writable_matrix(result, "the moments", 2, in.columns);
    const py::gil_scoped_release unlocked;
    training::moments(active_kernels(), in, out, threads);
  });
  module.def("moments_backward",
             [](const py::array& features, const py::array& result, const py::array& out_gradient,
                const py::array& in_gradient, int threads) {
               const ConstMatrix in = matrix(features, "the input");
               const float* mean = matrix(result, "the moments", 2, in.columns)[0];
               const ConstMatrix dy = matrix(out_gradient, "the gradient", 2, in.columns);
               const Matrix dx = writable_matrix(in_gradient, "in_gradient", in.rows, in.columns);
               const py::gil_scoped_release unlocked;
               training::moments_backward(active_kernels(), in, mean, dy, dx, threads);
             });
}

void bind_norm(py::module_& module) {
  sealed_class<BatchNorm>(module, "BatchNorm")
      .def_static("fold",
                  [](const Floats& mean, const Floats& variance, const Floats& weight,
                     const Floats& bias, const Floats& slope, float epsilon) {
                    const int64_t channels = weight.size();
                    const auto data = [&](const Floats& a) {
                      return vector_data(a, "a norm's parameter", channels);
                    };
                    return BatchNorm(
                        channels,
                        {data(mean), data(variance), data(weight), data(bias), data(slope)},
                        epsilon);
                  })
      .def("forward",
           [](const BatchNorm& norm, const py::array& features, const py::array& result,
              int threads) {
             const ConstMatrix in = matrix(features, "the input", kAny, norm.channels());
             const Matrix out = writable_matrix(result, "the output", in.rows, in.columns);
             const py::gil_scoped_release unlocked;
             norm.forward(active_kernels(), in, out, threads);
           })
      .def("backward", [](const BatchNorm& norm, const py::array& features,
                          const py::array& out_gradient, const py::array& in_gradient,
                          const py::array& norm_gradients, int threads) {
        const ConstMatrix in = matrix(features, "the input", kAny, norm.channels());
        const ConstMatrix dy = matrix(out_gradient, "the gradient", in.rows, in.columns);
        const Matrix dx = writable_matrix(in_gradient, "in_gradient", in.rows, in.columns);
        const Matrix parameters =
            writable_matrix(norm_gradients, "norm_gradients", BatchNorm::kGradients, in.columns);
        const py::gil_scoped_release unlocked;
        norm.backward(active_kernels(), in, dy, dx, parameters, threads);
      });
}

void bind_pooling(py::module_& module) {
  module.def("pool", [](const py::array& features, const Blocks& blocks, const std::string& name,
                        const py::array& result) {
    const ConstMatrix in = matrix(features, "the input", blocks.whole().inputs.count);
    const Matrix out =
        writable_matrix(result, "the output", blocks.whole().outputs.count, in.columns);
    const Reduction reduction = reduction_named(name);
    const py::gil_scoped_release unlocked;
    blocks.for_each([&](int, const Block& block) {
      active_kernels().pool(rows_of(in, block.inputs), *block.rules, reduction,
                            rows_of(out, block.outputs));
    });
  });
  module.def("pool_backward", [](const py::array& features, const Blocks& blocks,
                                 const std::string& name, const py::array& result,
                                 const py::array& out_gradient, const py::array& in_gradient) {
    const ConstMatrix in = matrix(features, "the input", blocks.whole().inputs.count);
    const ConstMatrix out = matrix(result, "the output", blocks.whole().outputs.count, in.columns);
    const ConstMatrix dy = matrix(out_gradient, "the gradient", out.rows, in.columns);
    const Matrix dx = writable_matrix(in_gradient, "in_gradient", in.rows, in.columns);
    const Reduction reduction = reduction_named(name);
    const py::gil_scoped_release unlocked;
    blocks.for_each([&](int, const Block& block) {
      active_kernels().pool_backward(rows_of(in, block.inputs), rows_of(out, block.outputs),
                                     rows_of(dy, block.outputs), *block.rules, reduction,
                                     rows_of(dx, block.inputs));
    });
  });
}

}  // namespace

void bind_sparse(py::module_& module) {
  bind_geometry(module);
  bind_moments(module);
  bind_norm(module);
  bind_pooling(module);
  module.def("convolve", forward);
  module.def("convolve_backward", backward);
  module.def("orthogonalise", orthogonalise);
}

}  // namespace tcvn::python
