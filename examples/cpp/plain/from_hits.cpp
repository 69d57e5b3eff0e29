// The shortest host: scores a made-up track, from its hits.
#include <tcvn/classifier.h>
#include <tcvn/pixel_mapper.h>

#include <iostream>

int main(int argc, char** argv) {
  tcvn::Slice slice;
  slice.prong_count = 1;
  for (int plane = 0; plane < 60; ++plane) {
    slice.hits.push_back({plane, /*cell=*/100 + plane / 4, /*view=*/plane % 2, /*GeV=*/0.01f});
    slice.associations.push_back({/*prong=*/0, /*hit=*/plane});
  }

  const tcvn::Classifier classifier(argc > 1 ? argv[1] : "model.safetensors");
  const tcvn::Scores scores = classifier.predict(slice);
  std::cout << "numu " << scores.event[0][0] << ", muon " << scores.prongs_coarse[0][1] << '\n';
}
