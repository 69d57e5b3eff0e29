// Scores slices with a file from `tcvn export`. It needs libtorch, and nothing of tcvn-reco.
#include "../exported_model.h"
#include "../slices.h"

int main(int argc, char** argv) {
  return run_host(argc, argv, [](const std::string& path) { return ExportedModel(path); });
}
