// Scores slices with a model file, and no libtorch.
#include <tcvn/classifier.h>

#include "../slices.h"

int main(int argc, char** argv) {
  return run_host(argc, argv, [](const std::string& path) {
    return [classifier = tcvn::Classifier(path)](const std::vector<float>& maps) {
      tcvn::Scores scores = classifier.predict(maps);
      std::vector<float>& all = scores.event.values;
      all.insert(all.end(), scores.prongs.values.begin(), scores.prongs.values.end());
      return all;
    };
  });
}
