// Stand-ins for an experiment's own slices and prongs.
#ifndef TCVN_EXAMPLE_PRODUCTS_H  // ROOT's interpreter does not honour #pragma once
#define TCVN_EXAMPLE_PRODUCTS_H

#include <cstdint>
#include <vector>

namespace example {

struct Hit {
  int32_t plane = 0;  // or wire
  int32_t cell = 0;   // or tick
  int32_t view = 0;
  float energy = 0;
};

struct Cluster {
  std::vector<Hit> hits;
  std::vector<int32_t> vertex;  // a wire and a tick for each view; only in a wire detector
};

struct Track {
  uint32_t cluster = 0;  // its place in the event's vector
  float energy = 0;
  std::vector<int32_t> hits;  // places among that cluster's hits
};

}  // namespace example

#endif
