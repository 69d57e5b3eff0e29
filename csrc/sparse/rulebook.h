// Neighbour tables for the CPU: which input row meets which output row under each tap.
#pragma once

#include <cstdint>
#include <vector>

#include "sparse/window.h"

namespace tcvn {

// Active sites, strictly ascending. Site i owns row i of a feature matrix.
using Sites = std::vector<Key>;

// Throws InputError unless the keys are valid and strictly ascending.
void check(const Sites& sites);

// The distinct output sites of a strided window.
void coarsen(const Sites& inputs, const Window& window, Sites& outputs);

// Pairs of rows to read and to write. Without lists, pair i is row i of both.
struct Pairs {
  int64_t count = 0;
  const int32_t* from = nullptr;
  const int32_t* to = nullptr;
};

// The list 0, 1, 2 and so on, at least `count` long. It lasts until this thread's next call.
const int32_t* first_rows(int64_t count);

// Gradients and transposed convolutions follow the same pairs from outputs to inputs.
enum class Direction { kForward, kReverse };

// Taps take their turns from the middle one on. Without a stride every site has that one, so it
// is never fetched in vain, and it brings a block's rows into cache in order.
constexpr int64_t turn_of(int64_t tap, int64_t taps) {
  return tap - taps / 2 + (tap < taps / 2 ? taps : 0);
}

// Lists only the neighbours that exist, about a third of a track's, grouped by tap so that each
// group is one matrix product. Rebuilding one reuses its memory.
class Rulebook {
 public:
  struct Group {
    int tap;
    int count;
    int64_t begin;
    bool mirrored;  // it shares the lists of the opposite tap
  };

  // Outputs are taken this many at a time, so their rows stay in L2 from one tap to the next.
  static constexpr int kBlock = 256;

  void connect(const Sites& inputs, const Sites& outputs, const Window& window);

  // One output for each image, which sees all of the image's sites. For pooling only: unlike a
  // window's, these groups name an output more than once.
  void connect_images(const Sites& inputs, int64_t images);

  int taps() const { return taps_; }
  // Inputs and outputs are the same sites. The middle tap then pairs each with itself, and opposite
  // taps have the same pairs, turned round.
  bool symmetric() const { return symmetric_; }
  const std::vector<Group>& groups() const { return groups_; }
  std::vector<int32_t> inputs_per_output() const;

  int64_t rows_from(Direction direction) const {
    return direction == Direction::kForward ? input_count_ : output_count_;
  }
  int64_t rows_to(Direction direction) const {
    return direction == Direction::kForward ? output_count_ : input_count_;
  }

  Pairs pairs(const Group& group, Direction direction = Direction::kForward) const {
    const int32_t* inputs = inputs_.data() + group.begin;
    const int32_t* outputs = outputs_.data() + group.begin;
    if ((direction == Direction::kForward) != group.mirrored) return {group.count, inputs, outputs};
    return {group.count, outputs, inputs};
  }

 private:
  void reset(int64_t inputs, int64_t outputs, int taps);
  void reserve_pairs(int64_t count);
  void cut_into_blocks(std::vector<Group>& whole);

  int taps_ = 0;
  bool symmetric_ = false;
  int64_t input_count_ = 0, output_count_ = 0, pair_count_ = 0;
  std::vector<Group> groups_;
  std::vector<int32_t> inputs_, outputs_;
};

}  // namespace tcvn
