// Scores each slice from several threads at once, with one classifier and with copies of it.
#include <tcvn/classifier.h>

#include <future>

#include "../../../examples/cpp/slices.h"

namespace {

constexpr int kThreads = 4;
constexpr int kRepeats = 20;

std::vector<float> flatten(const tcvn::Scores& scores) {
  std::vector<float> all = scores.event.values;
  all.insert(all.end(), scores.prongs.values.begin(), scores.prongs.values.end());
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  return run_host(argc, argv, [](const std::string& path) {
    return [shared = tcvn::Classifier(path)](const std::vector<float>& maps) {
      const std::vector<float> alone = flatten(shared.predict(maps));
      const auto repeat = [&] {
        const tcvn::Classifier copy = shared;
        for (int i = 0; i < kRepeats; ++i) {
          if (flatten((i % 2 ? copy : shared).predict(maps)) != alone) {
            throw std::runtime_error("a thread got other scores");
          }
        }
      };
      std::vector<std::future<void>> threads;
      for (int i = 0; i < kThreads; ++i) threads.push_back(std::async(std::launch::async, repeat));
      for (auto& thread : threads) thread.get();
      return alone;
    };
  });
}
