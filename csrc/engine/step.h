// The engine runs a network as chains of steps, each of which maps one matrix to another.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/convolution.h"

namespace tcvn {

// Which site, or which slice, each row of the present matrix belongs to.
class Geometry {
 public:
  Sites& start_images(int64_t images);  // the caller fills the sites

  // Builds the window's rules, unless the last step used the same, and moves to its outputs.
  int64_t slide(const Window& window);
  int64_t gather_images();
  const Rulebook& rules() const { return rules_; }

  std::vector<int64_t> slice_offsets;  // of the encoder's tokens

 private:
  int64_t images_ = 0;
  Sites sites_, coarse_;
  Rulebook rules_;
  std::optional<Window> reusable_;
};

// All the memory that one thread needs. It grows to the largest group seen, and is then reused.
struct Workspace {
  static constexpr int kMaxNesting = 4;

  Geometry geometry;
  ConvolutionScratch scratch;
  std::array<std::array<Buffer, 2>, kMaxNesting> results;  // each chain alternates between two
};

class Step {
 public:
  explicit Step(int64_t width) : width_(width) {}
  virtual ~Step() = default;

  int64_t width() const { return width_; }
  // Updates the geometry, and returns the number of rows that `run` will write.
  virtual int64_t prepare(Geometry&, int64_t rows) const { return rows; }
  // Whether its result is its input with more columns, so that the input may already be in place.
  virtual bool extends_input() const { return false; }
  virtual void run(ConstMatrix in, Matrix out, Workspace& workspace) const = 0;

 private:
  int64_t width_;
};

// One or more steps.
class Chain {
 public:
  Chain() = default;
  Chain(std::vector<std::unique_ptr<const Step>> steps, int nesting)
      : steps_(std::move(steps)), nesting_(nesting) {}

  int64_t width() const { return steps_.back()->width(); }
  // The last step writes straight into `out`, which may be some columns of a wider matrix.
  void run(ConstMatrix in, Matrix out, Workspace& workspace) const;

 private:
  std::vector<std::unique_ptr<const Step>> steps_;
  int nesting_ = 0;
};

}  // namespace tcvn
