// The art tool that an experiment writes, to show its slices to the TransformerCVN producer.
#pragma once

#include <vector>

#include "art/Framework/Core/ConsumesCollector.h"
#include "art/Framework/Principal/Event.h"
#include "tcvn/pixel_mapper.h"
#include "tcvn_art/products.h"

namespace tcvn {

// A slice, and what it was made from. The origins are copied into the scores.
struct TracedSlice {
  Slice slice;
  Origin origin;
  std::vector<Origin> prong_origins;  // one for each prong, or none
};

class SliceMaker {
 public:
  virtual ~SliceMaker() = default;

  // Declares the products that `make` reads. Called once, before any event.
  virtual void declare(art::ConsumesCollector& collector) const = 0;

  // The event's slices, each with all of its prongs: the model chooses among them. With several
  // schedules, art calls this for several events at once.
  virtual std::vector<TracedSlice> make(const art::Event& event) const = 0;
};

}  // namespace tcvn
