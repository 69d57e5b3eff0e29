// Scores slices with a file from `tcvn export --native`.
#include <tcvn/operators.h>

#include "../exported_model.h"
#include "../slices.h"

int main(int argc, char** argv) {
  tcvn::register_operators();
  return run_host(argc, argv, [](const std::string& path) { return ExportedModel(path); });
}
