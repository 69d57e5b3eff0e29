// Calls a file as DUNE's art module does: a bare load, with gradients and the JIT optimiser on.
#include <ATen/ops/from_blob.h>
#include <torch/csrc/jit/serialization/import.h>

#include "../../../examples/cpp/slices.h"

int main(int argc, char** argv) {
  return run_host(argc, argv, [](const std::string& path) {
    return [module = torch::jit::load(path)](std::vector<float>& maps) mutable {
      const at::Tensor x = at::from_blob(maps.data(), {static_cast<int64_t>(maps.size())});
      const auto result = module.forward({x}).toTuple();
      const at::Tensor event = result->elements()[0].toTensor();
      const at::Tensor prongs = result->elements()[1].toTensor();
      if (event.requires_grad()) throw std::runtime_error("the scores track gradients");
      const auto event_scores = event.accessor<float, 1>();
      const auto prong_scores = prongs.accessor<float, 2>();
      std::vector<float> scores;
      for (int64_t i = 0; i < event.size(0); ++i) scores.push_back(event_scores[i]);
      for (int64_t prong = 0; prong < prongs.size(0); ++prong) {
        for (int64_t i = 0; i < prongs.size(1); ++i) scores.push_back(prong_scores[prong][i]);
      }
      return scores;
    };
  });
}
