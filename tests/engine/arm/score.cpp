// score MODEL PRECISION: from one slice's dense float maps on stdin, its embeddings on stdout.
#include <cstdio>
#include <vector>

#include "tcvn/classifier.h"

int main(int, char** arguments) {
  const tcvn::Classifier classifier(arguments[1], tcvn::precision_named(arguments[2]));
  std::vector<float> maps;
  for (float value; std::fread(&value, sizeof value, 1, stdin) == 1;) maps.push_back(value);
  const tcvn::Scores scores = classifier.predict(maps, /*embeddings=*/true);
  for (const tcvn::Table& table : {scores.event_embedding, scores.prong_embeddings}) {
    std::fwrite(table.values.data(), sizeof(float), table.values.size(), stdout);
  }
}
