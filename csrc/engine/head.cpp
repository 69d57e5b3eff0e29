#include "engine/head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tcvn/error.h"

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

void require_finite(const float* values, int64_t count) {
  require(std::all_of(values, values + count, [](float value) { return std::isfinite(value); }),
          "the network overflowed: the pixel values are far larger than this model can take");
}

void normalise(float* values, int64_t count) {
  const float total = std::accumulate(values, values + count, 0.0f);
  for (int64_t i = 0; i < count; ++i) values[i] /= total;
}

}  // namespace

Head::Head(const Json& output, const Json& operators, int64_t width, Loader& loader) {
  spec_.name = output["name"].string();
  spec_.per_prong = output["per"].string() == "prong";
  if (const Json& number = output["number"]; number.is_null()) {
    read_classes(output["classes"]);
  } else {
    spec_.unit = number["unit"].string();
    logarithmic_ = number["logarithmic"].boolean();
    centre_ = number["centre"].number();
    spread_ = number["spread"].positive();
  }
  if (const Json& prior = output["prior"]; !prior.is_null()) {
    spec_.trained = std::any_of(prior.members().begin(), prior.members().end(),
                                [](const Json& share) { return share.number() > 0; });
  }
  Flow flow{Rows::kMaps, width};
  chain_ = loader.chain(operators, flow);
  const int64_t expected = spec_.is_number() ? 2 : coarse_of_.size();
  require<ModelError>(flow.width == expected, "the head of '", spec_.name, "' gives ", flow.width,
                      " values, not ", expected);
}

void Head::read_classes(const Json& classes) {
  spec_.classes = {strings(classes["fine"]), strings(classes["coarse"])};
  const auto& coarse = spec_.classes.coarse;
  for (const Json& name : classes["coarse_of"].items(spec_.classes.fine.size())) {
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
}

std::array<int64_t, 2> Head::table_widths() const {
  if (spec_.is_number()) return {1, 1};
  return {static_cast<int64_t>(spec_.classes.coarse.size()), chain_.width()};
}

// The coarse ones come from the logits too, since the probabilities of all the fine classes that
// count may have rounded to 0.
void Head::to_probabilities(const float* logits, float* coarse, float* fine) const {
  const size_t count = coarse_of_.size();
  float largest = -INFINITY;
  for (size_t i = 0; i < count; ++i) {
    if (coarse_of_[i] >= 0) largest = std::max(largest, logits[i]);
  }
  std::fill_n(coarse, spec_.classes.coarse.size(), 0.0f);
  for (size_t i = 0; i < count; ++i) {
    if (coarse_of_[i] >= 0) coarse[coarse_of_[i]] += std::exp(logits[i] - largest);
  }
  normalise(coarse, spec_.classes.coarse.size());

  largest = *std::max_element(logits, logits + count);
  std::transform(logits, logits + count, fine, [=](float x) { return std::exp(x - largest); });
  normalise(fine, count);
}

void Head::to_number(const float* raw, float* value, float* error) const {
  const double scaled = centre_ + spread_ * raw[0];
  *value = logarithmic_ ? std::exp(scaled) : scaled;
  *error = spread_ * std::exp(raw[1]) * (logarithmic_ ? *value : 1);
  require_finite(value, 1);
  require_finite(error, 1);
}

void Head::run(ConstMatrix tokens, const Tables& tables, Workspace& workspace) const {
  thread_local Buffer buffer;
  const Matrix raw = buffer.matrix(tokens.rows, chain_.width());
  chain_.run(tokens, raw, workspace);
  for (int64_t row = 0; row < tokens.rows; ++row) {
    require_finite(raw[row], raw.columns);
    spec_.is_number() ? to_number(raw[row], tables[0][row], tables[1][row])
                      : to_probabilities(raw[row], tables[0][row], tables[1][row]);
  }
}

}  // namespace tcvn
