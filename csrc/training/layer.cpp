#include "training/layer.h"

#include <utility>

#include "cpu/convolution.h"

namespace tcvn::training {
namespace {

struct Scratch {
  ConvolutionScratch convolution;
  Buffer rows, words;
  Buffer packed_weights, weight_gradients;  // of the calling thread, for all of them
};
thread_local Scratch scratch;

Direction opposite(Direction direction) {
  return direction == Direction::kForward ? Direction::kReverse : Direction::kForward;
}

// Each part sums the weights' gradient over its own rows, and the parts are then added in order.
class WeightGradient {
 public:
  WeightGradient(float* out, int64_t size, int parts)
      : out_(out), others_(scratch.weight_gradients.matrix(parts - 1, size)) {}

  float* of_part(int part) const { return part == 0 ? out_ : others_[part - 1]; }

  void add_parts(const Kernels& kernels) const {
    if (others_.rows == 0) return;
    const int parts = others_.rows + 1;
    in_parallel(parts, [&](int part) {
      const Range own = part_of(others_.columns, part, parts);
      for (int64_t other = 0; other < others_.rows; ++other) {
        kernels.add(others_.row_range(other, 1).column_range(own.first, own.count),
                    {out_ + own.first, 1, own.count, own.count});
      }
    });
  }

 private:
  float* out_;
  Matrix others_;
};

void add_weight_gradient(const Layer& layer, const Products& products, const Block& block,
                         ConstMatrix in, ConstMatrix gradient, float* out) {
  if (layer.norm) {
    const Matrix activated = scratch.rows.matrix(in.rows, in.columns);
    layer.kernels.activate(in, layer.norm->folded().activation(), activated);
    in = activated;
  }
  Direction direction = layer.direction;
  if (layer.shape.outputs_first) {
    std::swap(in, gradient);
    direction = opposite(direction);
  }
  const auto add = [&](int tap, Pairs pairs) {
    products.correlate(in, gradient, pairs, layer.shape.tap(out, tap), scratch.words);
  };
  if (!block.rules) return add(0, {in.rows});
  for (const Rulebook::Group& group : block.rules->groups()) {
    add(group.tap, block.rules->pairs(group, direction));
  }
}

}  // namespace

void Layer::forward(ConstMatrix in, const float* bias, Matrix out) const {
  PackedWeights packed(kernels, shape, form);
  packed.pack(weights, scratch.packed_weights.reserve<char>(packed.bytes()));
  blocks.for_each([&](int, const Block& block) {
    convolve({norm ? &norm->folded() : nullptr, block.rules_or_null(), direction},
             rows_of(in, block.from(direction)), packed, bias, rows_of(out, block.to(direction)),
             scratch.convolution);
  });
}

void Layer::backward(ConstMatrix in, ConstMatrix gradient, const LayerGradients& gradients) const {
  PackedWeights reversed(kernels, shape.reversed(), form);
  if (gradients.in.data) {
    reversed.pack(weights, scratch.packed_weights.reserve<char>(reversed.bytes()));
  }
  const WeightGradient weight_gradient(gradients.weights, shape.size(), blocks.parts());
  std::optional<BatchNorm::Backward> norm_backward;
  if (norm) norm_backward.emplace(kernels, *norm, blocks.parts());

  const auto set_input_gradient = [&](int part, const Block& block, ConstMatrix x, ConstMatrix dy) {
    const Matrix dx = rows_of(gradients.in, block.from(direction));
    // A norm must see this layer's share of the gradient alone.
    const Matrix own = gradients.add_to_in ? scratch.rows.matrix(x.rows, x.columns) : dx;
    convolve({nullptr, block.rules_or_null(), opposite(direction)}, dy, reversed, nullptr, own,
             scratch.convolution);
    if (norm) {
      norm_backward->add_rows(part, x, own, dx);
    } else if (gradients.add_to_in) {
      kernels.add(own, dx);
    }
  };
  in_parallel(blocks.parts(), [&](int part) {
    float* d_weights = gradients.weights ? weight_gradient.of_part(part) : nullptr;
    if (d_weights) std::fill_n(d_weights, shape.size(), 0);
    for (const Block& block : blocks.of_part(part)) {
      const ConstMatrix x = rows_of(in, block.from(direction));
      const ConstMatrix dy = rows_of(gradient, block.to(direction));
      if (d_weights) add_weight_gradient(*this, reversed.products(), block, x, dy, d_weights);
      if (gradients.in.data) set_input_gradient(part, block, x, dy);
    }
  });
  if (gradients.weights) weight_gradient.add_parts(kernels);
  if (norm) norm_backward->finish(gradients.norm);
}

}  // namespace tcvn::training
