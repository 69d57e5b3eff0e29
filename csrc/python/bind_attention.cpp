// The encoder's attention, for training. Results go into arrays that the caller provides.
#include <algorithm>

#include "cpu/kernels.h"
#include "python/arrays.h"
#include "training/threads.h"

namespace tcvn::python {
namespace {

// A padded batch, with its shapes checked against each other. Row i of `tokens` starts with the
// `counts[i]` rows of `qkv` that belong to slice i.
class Slices {
 public:
  Slices(const py::array& qkv, int heads, const py::array& tokens, const py::array& counts)
      : qkv_(matrix(qkv, "qkv")), heads_(heads), counts_(to_vector<int64_t>(counts, "counts")) {
    require(heads > 0 && qkv_.columns % (int64_t{3} * heads) == 0, qkv_.columns,
            " channels do not divide among ", heads, " heads");
    require(tokens.ndim() == 2 && tokens.shape(0) == size() && tokens.shape(1) <= qkv_.rows + 2,
            "expected a row of tokens for each count");
    longest_ = tokens.shape(1);
    tokens_ = to_vector<int32_t>(tokens.attr("ravel")(), "tokens");
    const auto is_row = [&](int32_t token) { return token >= 0 && token < qkv_.rows; };
    const auto fits = [&](int64_t count) { return count >= 0 && count <= longest_; };
    require(std::all_of(tokens_.begin(), tokens_.end(), is_row) &&
                std::all_of(counts_.begin(), counts_.end(), fits),
            "a token or a count is out of range");
    // Two threads would write a row that two slices share, and none a row that is left out.
    std::vector<int> uses(qkv_.rows);
    for (int64_t i = 0; i < size(); ++i) {
      for (int64_t slot = 0; slot < counts_[i]; ++slot) ++uses[tokens_[i * longest_ + slot]];
    }
    require(std::count(uses.begin(), uses.end(), 1) == qkv_.rows,
            "each token must belong to one slice: the prong counts must add up to the prongs");
  }

  int64_t size() const { return counts_.size(); }
  int64_t rows() const { return qkv_.rows; }
  int64_t width() const { return qkv_.columns / 3; }
  int64_t weights_a_slice() const { return heads_ * longest_ * longest_; }

  // Calls visit(slice) for each, on up to `threads` threads.
  template <class Visit>
  void for_each(int threads, Visit visit) const {
    const int parts = training::parts_for(rows(), threads);
    training::in_parallel(parts, [&](int part) {
      const training::Range own = training::part_of(size(), part, parts);
      for (int64_t i = own.first; i < own.end(); ++i) visit(i);
    });
  }

  Attention operator[](int64_t i) const {
    return {qkv_, heads_, counts_[i], tokens_.data() + i * longest_, longest_ * longest_, longest_};
  }

 private:
  ConstMatrix qkv_;
  int heads_;
  int64_t longest_;
  std::vector<int64_t> counts_;
  std::vector<int32_t> tokens_;
};

void forward(const py::array& qkv, int heads, const py::array& tokens, const py::array& counts,
             const py::array& flat_weights, const py::array& result, int threads) {
  const Slices slices(qkv, heads, tokens, counts);
  const Matrix weights =
      writable_matrix(flat_weights, "weights", slices.size(), slices.weights_a_slice());
  const Matrix out = writable_matrix(result, "the output", slices.rows(), slices.width());
  const py::gil_scoped_release unlocked;
  slices.for_each(threads, [&](int64_t i) { active_kernels().attend(slices[i], weights[i], out); });
}

void backward(const py::array& qkv, int heads, const py::array& tokens, const py::array& counts,
              const py::array& flat_weights, const py::array& gradient,
              const py::array& flat_weight_gradients, const py::array& qkv_gradient, int threads) {
  const Slices slices(qkv, heads, tokens, counts);
  const ConstMatrix weights =
      matrix(flat_weights, "weights", slices.size(), slices.weights_a_slice());
  const ConstMatrix dy = matrix(gradient, "the gradient", slices.rows(), slices.width());
  const Matrix d_weights =
      writable_matrix(flat_weight_gradients, "weight_gradients", weights.rows, weights.columns);
  const Matrix d_qkv = writable_matrix(qkv_gradient, "qkv_gradient", dy.rows, 3 * dy.columns);
  const py::gil_scoped_release unlocked;
  slices.for_each(threads, [&](int64_t i) {
    active_kernels().attend_backward(slices[i], weights[i], dy, d_weights[i], d_qkv);
  });
}

}  // namespace

void bind_attention(py::module_& module) {
  module.def("attend", forward);
  module.def("attend_backward", backward);
}

}  // namespace tcvn::python
