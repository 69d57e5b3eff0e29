// A batch cut into blocks that can be worked on apart.
//
// No window reaches from one image into another, so a run of whole images is a problem of its own
// for the kernels. Each thread takes a run of blocks, and each block stays in its L2 cache.
#pragma once

#include <optional>
#include <vector>

#include "sparse/matrix.h"
#include "sparse/rulebook.h"
#include "training/threads.h"

namespace tcvn::training {

struct Block {
  Range inputs;
  Range outputs;
  // Its rows count from the block's first. Without rules, each output is the same row's input.
  std::optional<Rulebook> rules;

  const Rulebook* rules_or_null() const { return rules ? &*rules : nullptr; }
  Range from(Direction direction) const {
    return direction == Direction::kForward ? inputs : outputs;
  }
  Range to(Direction direction) const {
    return direction == Direction::kForward ? outputs : inputs;
  }
};

template <class T>
MatrixView<T> rows_of(MatrixView<T> matrix, Range range) {
  return matrix.row_range(range.first, range.count);
}

class Blocks {
 public:
  static Blocks of_window(const Sites& inputs, const Sites& outputs, const Window& window,
                          int threads);
  // One output for each image, for pooling.
  static Blocks of_images(const Sites& inputs, int64_t images, int threads);
  // For work on each row alone.
  static Blocks of_rows(int64_t rows, int64_t columns, int threads);

  int taps() const { return taps_; }
  int parts() const { return parts_.size(); }
  const std::vector<Block>& of_part(int part) const { return parts_[part]; }
  // All of the rows, without rules.
  const Block& whole() const { return whole_; }

  // Calls visit(part, block). Parts run side by side, and each takes its blocks in order.
  template <class Visit>
  void for_each(Visit visit) const {
    in_parallel(parts(), [&](int part) {
      for (const Block& block : parts_[part]) visit(part, block);
    });
  }

 private:
  Blocks(int64_t inputs, int64_t outputs, int taps, int parts)
      : whole_{{0, inputs}, {0, outputs}, {}}, taps_(taps), parts_(parts) {}

  Block whole_;
  int taps_;
  std::vector<std::vector<Block>> parts_;
};

// tcvn::coarsen, on several threads.
Sites coarsened(const Sites& inputs, const Window& window, int threads);

}  // namespace tcvn::training
