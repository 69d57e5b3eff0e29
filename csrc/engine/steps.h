// The kinds of step. The loader has checked that their widths fit together.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "engine/step.h"

namespace tcvn {

// With no window it is a linear layer.
class ConvStep : public Step {
 public:
  ConvStep(int64_t width, std::optional<NormAct> norm, std::optional<Window> window,
           PackedWeights weights, std::vector<float> bias)
      : Step(width),
        norm_(std::move(norm)),
        window_(window),
        weights_(weights),
        bias_(std::move(bias)) {}

  int64_t prepare(Geometry& geometry, int64_t rows) const override {
    return window_ ? geometry.slide(*window_) : rows;
  }
  void run(ConstMatrix in, Matrix out, Workspace& workspace) const override {
    const Convolution convolution{norm_ ? &*norm_ : nullptr,
                                  window_ ? &workspace.geometry.rules() : nullptr};
    convolve(convolution, in, weights_, bias_.empty() ? nullptr : bias_.data(), out,
             workspace.scratch);
  }

 private:
  std::optional<NormAct> norm_;
  std::optional<Window> window_;
  PackedWeights weights_;
  std::vector<float> bias_;
};

// A step that leaves the rows as they are, given as a function of (in, out, workspace).
template <class Function>
class RowStep : public Step {
 public:
  RowStep(int64_t width, Function function) : Step(width), function_(std::move(function)) {}

  void run(ConstMatrix in, Matrix out, Workspace& workspace) const override {
    function_(in, out, workspace);
  }

 private:
  Function function_;
};

// Each reduction fills its own columns. With no window it pools whole images.
class PoolStep : public Step {
 public:
  PoolStep(const Kernels& kernels, int64_t channels, std::optional<NormAct> norm,
           std::optional<Window> window, std::vector<Reduction> reductions)
      : Step(channels * reductions.size()),
        kernels_(kernels),
        norm_(std::move(norm)),
        window_(window),
        reductions_(std::move(reductions)) {}

  int64_t prepare(Geometry& geometry, int64_t) const override {
    return window_ ? geometry.slide(*window_) : geometry.gather_images();
  }
  void run(ConstMatrix in, Matrix out, Workspace& workspace) const override {
    for (size_t i = 0; i < reductions_.size(); ++i) {
      const Rulebook& rules = workspace.geometry.rules();
      const Matrix part = out.column_range(i * in.columns, in.columns);
      if (norm_) {
        kernels_.activate_and_pool(in, norm_->activation(), rules, reductions_[i], part);
      } else {
        kernels_.pool(in, rules, reductions_[i], part);
      }
    }
  }

 private:
  const Kernels& kernels_;
  std::optional<NormAct> norm_;
  std::optional<Window> window_;
  std::vector<Reduction> reductions_;
};

inline void copy(ConstMatrix in, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) std::copy_n(in[row], in.columns, out[row]);
}

// Puts the rows of a map's views side by side.
class JoinViewsStep : public Step {
 public:
  JoinViewsStep(int64_t channels, int views) : Step(channels * views), views_(views) {}

  int64_t prepare(Geometry&, int64_t rows) const override { return rows / views_; }
  void run(ConstMatrix in, Matrix out, Workspace&) const override {
    for (int64_t row = 0; row < in.rows; ++row) {
      std::copy_n(in[row], in.columns, out[row / views_] + row % views_ * in.columns);
    }
  }

 private:
  int views_;
};

// Each layer reads the columns so far and writes the next ones: concatenation costs nothing.
class DenseBlockStep : public Step {
 public:
  DenseBlockStep(int64_t width, std::vector<Chain> layers)
      : Step(width), layers_(std::move(layers)) {}

  bool extends_input() const override { return true; }
  void run(ConstMatrix in, Matrix out, Workspace& workspace) const override {
    if (in.data != out.data) copy(in, out);
    int64_t filled = in.columns;
    for (const Chain& layer : layers_) {
      layer.run(out.column_range(0, filled), out.column_range(filled, layer.width()), workspace);
      filled += layer.width();
    }
  }

 private:
  std::vector<Chain> layers_;
};

}  // namespace tcvn
