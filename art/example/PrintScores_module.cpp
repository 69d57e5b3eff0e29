// Prints a line for each slice and each prong, and shows how a later module reads the scores.
#include <iomanip>
#include <iostream>
#include <limits>
#include <sstream>

#include "art/Framework/Core/ModuleMacros.h"
#include "art/Framework/Core/SharedAnalyzer.h"
#include "art/Framework/Principal/Event.h"
#include "fhiclcpp/types/Atom.h"
#include "tcvn_art/products.h"

namespace example {
namespace {

void print(std::ostream& out, const tcvn::ScoredObject& scores) {
  out << " product=" << scores.origin.product << " key=" << scores.origin.key
      << " status=" << scores.status;
  for (const tcvn::NamedValues& output : scores.outputs) {
    for (size_t i = 0; i < output.values.size(); ++i) {
      out << ' ' << output.name;
      if (!output.classes.empty()) out << '.' << output.classes[i];
      out << '=' << output.values[i];
    }
  }
  out << '\n';
}

}  // namespace

class PrintScores : public art::SharedAnalyzer {
 public:
  struct Config {
    fhicl::Atom<art::InputTag> scores{fhicl::Name("scores"),
                                      fhicl::Comment("A TransformerCVN producer.")};
  };
  using Parameters = Table<Config>;

  PrintScores(const Parameters& config, const art::ProcessingFrame&)
      : SharedAnalyzer(config),
        slices_(consumes<std::vector<tcvn::SliceScores>>(config().scores())),
        prongs_(consumes<std::vector<tcvn::ProngScores>>(config().scores())) {
    serialize<art::InEvent>();
  }

 private:
  void analyze(const art::Event& event, const art::ProcessingFrame&) override {
    const auto& slices = event.getProduct(slices_);
    const auto& prongs = event.getProduct(prongs_);
    std::ostringstream out;
    out << std::setprecision(std::numeric_limits<float>::max_digits10);
    for (size_t i = 0; i < slices.size(); ++i) {
      print(out << "Slice event=" << event.event() << " slice=" << i, slices[i]);
      for (uint32_t k = 0; k < slices[i].prong_count; ++k) {
        const tcvn::ProngScores& prong = prongs[slices[i].first_prong + k];
        out << "Prong event=" << event.event() << " slice=" << prong.slice;
        print(out << " position=" << prong.position, prong);
      }
    }
    std::cout << out.str() << std::flush;
  }

  const art::ProductToken<std::vector<tcvn::SliceScores>> slices_;
  const art::ProductToken<std::vector<tcvn::ProngScores>> prongs_;
};

}  // namespace example

DEFINE_ART_MODULE(example::PrintScores)
