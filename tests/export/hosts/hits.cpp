// Scores slices from their hits, and prints every status and table.
// A slice is its numbers of hits, associations, prongs and vertex views, and then each of those.
#include <tcvn/classifier.h>

#include <iomanip>
#include <iostream>

int main(int, char** argv) {
  const tcvn::Classifier classifier(argv[1]);
  std::cout << std::setprecision(9);
  tcvn::Slice slice;
  for (size_t hits, pairs, views; std::cin >> hits >> pairs >> slice.prong_count >> views;) {
    slice.hits.resize(hits);
    slice.associations.resize(pairs);
    slice.prong_energies.resize(slice.prong_count);
    slice.vertex.resize(views);
    for (auto& hit : slice.hits) std::cin >> hit.plane >> hit.cell >> hit.view >> hit.energy;
    for (auto& pair : slice.associations) std::cin >> pair.prong >> pair.hit;
    for (float& energy : slice.prong_energies) std::cin >> energy;
    for (auto& point : slice.vertex) std::cin >> point.wire >> point.tick;

    const tcvn::Scores scores = classifier.predict(slice);
    std::cout << "status " << static_cast<int>(scores.slice_status[0]) << '\n';
    for (const auto status : scores.prong_status) {
      std::cout << "prong_status " << static_cast<int>(status) << '\n';
    }
    for (const auto& [name, table] : scores.outputs) {
      for (const float value : table.values) std::cout << name << ' ' << value << '\n';
    }
  }
}
