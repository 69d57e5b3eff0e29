// Turns a model file's operator lists into chains: checks them, folds norms and packs weights.
#pragma once

#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "engine/model_file.h"
#include "engine/step.h"
#include "tcvn/precision.h"

namespace tcvn {

// Holds packed weights in the order of their use, on huge pages where the system grants them:
// one slice reads nearly all of them once, so TLB misses and prefetching decide its time.
class WeightStore {
 public:
  char* allocate(size_t bytes);

 private:
  std::vector<std::unique_ptr<char, void (*)(void*)>> blocks_;
  char* next_ = nullptr;
  size_t left_ = 0;
};

// What a matrix's rows stand for.
enum class Rows { kSites, kViews, kMaps, kTokens };

// The matrix between two steps.
struct Flow {
  Rows rows;
  int64_t width;
};

class Loader {
 public:
  // `images_per_map` is 1 unless each view is an image of its own.
  Loader(ModelFile& file, WeightStore& store, Precision precision, int images_per_map);

  // Updates `flow` to what the chain gives.
  Chain chain(const Json& operators, Flow& flow, int nesting = 0);

 private:
  using StepPointer = std::unique_ptr<const Step>;

  StepPointer step(const Json& op, Flow& flow, int nesting);
  StepPointer convolution(const Json& op, const Flow& flow, int nesting, std::optional<NormAct>);
  StepPointer pooling(const Json& op, Flow& flow, int nesting, std::optional<NormAct>);
  StepPointer dense_block(const Json& op, const Flow& flow, int nesting);
  StepPointer residual(const Json& op, const Flow& flow, int nesting);
  StepPointer attention(const Json& op, const Flow& flow);
  StepPointer layer_norm(const Json& op, const Flow& flow);
  StepPointer append(const Json& op, const Flow& flow);
  NormAct norm_act(const Json& op, int64_t channels);

  ModelFile& file_;
  WeightStore& store_;
  const Kernels& kernels_;
  Precision precision_;
  int images_per_map_;
};

}  // namespace tcvn
