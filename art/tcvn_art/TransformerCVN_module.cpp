// The art producer that scores slices and their prongs.
#include <memory>
#include <string>
#include <vector>

#include "art/Framework/Core/ModuleMacros.h"
#include "art/Framework/Core/SharedProducer.h"
#include "art/Utilities/make_tool.h"
#include "fhiclcpp/types/Atom.h"
#include "fhiclcpp/types/DelegatedParameter.h"
#include "messagefacility/MessageLogger/MessageLogger.h"
#include "tcvn/classifier.h"
#include "tcvn_art/products.h"
#include "tcvn_art/search_path.h"
#include "tcvn_art/slice_maker.h"

namespace tcvn {
namespace {

Classifier load(const std::string& model, const std::string& precision) try {
  const bool is_demo = model == "demo";
  const std::string path = find_file(is_demo ? "tcvn_demo.safetensors" : model);
  Classifier classifier(path, precision_named(precision));
  mf::LogInfo("TransformerCVN") << "Scoring with " << path << ", in " << precision;
  if (is_demo) {
    mf::LogWarning("TransformerCVN")
        << "The demo model was trained on a stand-in simulation, not NOvA's.";
  }
  return classifier;
} catch (const Error& error) {
  throw art::Exception(art::errors::Configuration, "TransformerCVN") << error.what() << '\n';
}

std::vector<float> row_of(const Table& table, int64_t row) {
  return {table[row], table[row] + table.columns};
}

}  // namespace

class TransformerCVN : public art::SharedProducer {
 public:
  struct Config {
    using Name = fhicl::Name;
    using Comment = fhicl::Comment;

    fhicl::Atom<std::string> model{
        Name("model"), Comment("A model file, here or along FW_SEARCH_PATH; or \"demo\".")};
    fhicl::Atom<std::string> precision{
        Name("precision"),
        Comment("\"float32\", or \"int8\", which is faster and moves scores a little."), "float32"};
    fhicl::Atom<bool> embeddings{Name("embeddings"),
                                 Comment("Also store the output \"embedding\"."), false};
    fhicl::DelegatedParameter sliceMaker{
        Name("sliceMaker"),
        Comment("The tcvn::SliceMaker that turns the experiment's products into slices:\n"
                "a table with its tool_type and its own parameters.")};
  };
  using Parameters = Table<Config>;

  TransformerCVN(const Parameters& config, const art::ProcessingFrame&)
      : SharedProducer(config),
        classifier_(load(config().model(), config().precision())),
        embeddings_(config().embeddings()),
        slice_maker_(art::make_tool<SliceMaker>(config().sliceMaker.get<fhicl::ParameterSet>())) {
    slice_maker_->declare(consumesCollector());
    produces<std::vector<SliceScores>>();
    produces<std::vector<ProngScores>>();
    async<art::InEvent>();  // one classifier serves every schedule
  }

 private:
  void produce(art::Event& event, const art::ProcessingFrame&) override {
    auto slices = std::make_unique<std::vector<SliceScores>>();
    auto prongs = std::make_unique<std::vector<ProngScores>>();
    for (const TracedSlice& traced : slice_maker_->make(event)) {
      const auto index = static_cast<uint32_t>(slices->size());
      const Scores scores = score(traced, index);
      const auto count = static_cast<uint32_t>(scores.prong_status.size());
      slices->push_back({{traced.origin, static_cast<int32_t>(scores.slice_status[0]),
                          outputs(scores, /*per_prong=*/false, 0)},
                         static_cast<uint32_t>(prongs->size()),
                         count});
      for (uint32_t i = 0; i < count; ++i) {
        const Origin origin = traced.prong_origins.empty() ? Origin{} : traced.prong_origins[i];
        prongs->push_back({{origin, static_cast<int32_t>(scores.prong_status[i]),
                            outputs(scores, /*per_prong=*/true, i)},
                           index,
                           i});
      }
    }
    event.put(std::move(slices));
    event.put(std::move(prongs));
  }

  Scores score(const TracedSlice& traced, uint32_t index) const try {
    const auto origins = static_cast<int64_t>(traced.prong_origins.size());
    require(origins == 0 || origins == traced.slice.prong_count, "there are ", origins,
            " origins for ", traced.slice.prong_count, " prongs");
    return classifier_.predict(traced.slice, embeddings_);
  } catch (const Error& error) {
    throw art::Exception(art::errors::DataCorruption, "TransformerCVN")
        << "Cannot score slice " << index << ": " << error.what() << '\n';
  }

  std::vector<NamedValues> outputs(const Scores& scores, bool per_prong, int64_t row) const {
    std::vector<NamedValues> named;
    named.reserve(2 * classifier_.outputs().size());
    for (const OutputSpec& spec : classifier_.outputs()) {
      if (spec.per_prong != per_prong) continue;
      const auto [first, second] = spec.tables();
      named.push_back(
          {first, spec.classes.coarse, spec.unit, row_of(scores.outputs.at(first), row)});
      named.push_back(
          {second, spec.classes.fine, spec.unit, row_of(scores.outputs.at(second), row)});
    }
    if (embeddings_) {
      const auto& table = per_prong ? scores.prong_embeddings : scores.event_embedding;
      named.push_back({"embedding", {}, "", row_of(table, row)});
    }
    return named;
  }

  const Classifier classifier_;
  const bool embeddings_;
  const std::unique_ptr<const SliceMaker> slice_maker_;
};

}  // namespace tcvn

DEFINE_ART_MODULE(tcvn::TransformerCVN)
