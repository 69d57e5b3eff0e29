#include "engine/head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tcvn {
namespace {

constexpr size_t kMaxClasses = 1024;

std::vector<std::string> strings(const Json& list) {
  require<ModelError>(!list.items().empty() && list.items().size() <= kMaxClasses, "expected 1-",
                      kMaxClasses, " classes in '", list.key(), "'");
  std::vector<std::string> result;
  for (const Json& item : list.items()) result.push_back(item.string());
  return result;
}

void normalise(float* values, int64_t count) {
  const float total = std::accumulate(values, values + count, 0.0f);
  for (int64_t i = 0; i < count; ++i) values[i] /= total;
}

}  // namespace

Head::Head(const Json& classes, const Json& operators, int64_t width, Loader& loader)
    : names_{strings(classes["fine"]), strings(classes["coarse"])} {
  const auto& coarse = names_.coarse;
  for (const Json& name : classes["coarse_of"].items(names_.fine.size())) {
    int& index = coarse_of_.emplace_back(-1);
    if (name.is_null()) continue;
    const auto found = std::find(coarse.begin(), coarse.end(), name.string());
    require<ModelError>(found != coarse.end(), "unknown coarse class '", name.string(), "'");
    index = found - coarse.begin();
  }
  for (int i = 0; i < static_cast<int>(coarse.size()); ++i) {
    require<ModelError>(std::count(coarse_of_.begin(), coarse_of_.end(), i) > 0,
                        "no fine class belongs to '", coarse[i], "'");
  }
  Flow flow{Rows::kMaps, width};
  chain_ = loader.chain(operators, flow);
  require<ModelError>(flow.width == static_cast<int64_t>(names_.fine.size()), "a head has ",
                      flow.width, " outputs for ", names_.fine.size(), " classes");
}

// From the logits, since the probabilities of all the classes that count may have rounded to 0.
void Head::reduce(const float* logits, float* coarse) const {
  float largest = -INFINITY;
  for (size_t i = 0; i < coarse_of_.size(); ++i) {
    if (coarse_of_[i] >= 0) largest = std::max(largest, logits[i]);
  }
  std::fill_n(coarse, names_.coarse.size(), 0.0f);
  for (size_t i = 0; i < coarse_of_.size(); ++i) {
    if (coarse_of_[i] >= 0) coarse[coarse_of_[i]] += std::exp(logits[i] - largest);
  }
  normalise(coarse, names_.coarse.size());
}

void Head::run(ConstMatrix tokens, Output output, Workspace& workspace) const {
  chain_.run(tokens, output.fine, workspace);
  for (int64_t row = 0; row < tokens.rows; ++row) {
    float *begin = output.fine[row], *end = begin + output.fine.columns;
    require(std::all_of(begin, end, [](float logit) { return std::isfinite(logit); }),
            "the network overflowed: the pixel values are far larger than this model can take");
    reduce(begin, output.coarse[row]);
    const float largest = *std::max_element(begin, end);
    std::transform(begin, end, begin, [=](float logit) { return std::exp(logit - largest); });
    normalise(begin, output.fine.columns);
  }
}

}  // namespace tcvn
