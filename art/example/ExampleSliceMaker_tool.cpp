// The tool for the example's products. An experiment starts its own from a copy of this file.
#include "art/Framework/Principal/Handle.h"
#include "art/Utilities/ToolConfigTable.h"
#include "art/Utilities/ToolMacros.h"
#include "canvas/Persistency/Common/Ptr.h"
#include "example/products.h"
#include "tcvn_art/slice_maker.h"

namespace example {

class ExampleSliceMaker : public tcvn::SliceMaker {
 public:
  struct Config {
    fhicl::Atom<art::InputTag> input{fhicl::Name("input"),
                                     fhicl::Comment("The clusters and their tracks.")};
  };
  using Parameters = art::ToolConfigTable<Config>;

  explicit ExampleSliceMaker(const Parameters& config) : input_(config().input()) {}

  void declare(art::ConsumesCollector& collector) const override {
    collector.consumes<std::vector<Cluster>>(input_);
    collector.consumes<std::vector<Track>>(input_);
  }

  std::vector<tcvn::TracedSlice> make(const art::Event& event) const override {
    const auto clusters = event.getValidHandle<std::vector<Cluster>>(input_);
    std::vector<tcvn::TracedSlice> made(clusters->size());
    for (size_t i = 0; i < made.size(); ++i) {
      const Cluster& cluster = (*clusters)[i];
      tcvn::Slice& slice = made[i].slice;
      made[i].origin = tcvn::Origin::of(art::Ptr<Cluster>(clusters, i));
      slice.hits.reserve(cluster.hits.size());
      for (const Hit& hit : cluster.hits) {
        slice.hits.push_back({hit.plane, hit.cell, hit.view, hit.energy});
      }
      for (size_t at = 0; at + 1 < cluster.vertex.size(); at += 2) {
        slice.vertex.push_back({cluster.vertex[at], cluster.vertex[at + 1]});
      }
    }

    const auto tracks = event.getValidHandle<std::vector<Track>>(input_);
    for (size_t i = 0; i < tracks->size(); ++i) {
      const Track& track = (*tracks)[i];
      tcvn::TracedSlice& owner = made.at(track.cluster);
      const int64_t prong = owner.slice.prong_count++;
      for (const int32_t hit : track.hits) owner.slice.associations.push_back({prong, hit});
      owner.slice.prong_energies.push_back(track.energy);
      owner.prong_origins.push_back(tcvn::Origin::of(art::Ptr<Track>(tracks, i)));
    }
    return made;
  }

 private:
  const art::InputTag input_;
};

}  // namespace example

DEFINE_ART_CLASS_TOOL(example::ExampleSliceMaker)
