// How a libtorch host calls a file from `tcvn export`, of either kind.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>

#include <string>
#include <vector>

class ExportedModel {
 public:
  explicit ExportedModel(const std::string& path) {
    at::set_num_threads(1);  // or libtorch starts a thread for each core of the node
    module_ = torch::jit::load(path);
  }

  // The event's scores, then each prong's.
  std::vector<float> operator()(std::vector<float>& maps) {
    const c10::InferenceMode no_gradients;
    const torch::jit::GraphOptimizerEnabledGuard no_optimiser(false);

    const at::Tensor x = at::from_blob(maps.data(), {static_cast<int64_t>(maps.size())});
    const auto result = module_.forward({x}).toTuple();
    std::vector<float> scores;
    for (const c10::IValue& element : result->elements()) {
      const at::Tensor table = element.toTensor().contiguous();
      scores.insert(scores.end(), table.data_ptr<float>(), table.data_ptr<float>() + table.numel());
    }
    return scores;
  }

 private:
  torch::jit::Module module_;
};
