// What a model gives: named outputs, for slices or for prongs, each of classes or of a number.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace tcvn {

struct ClassNames {
  std::vector<std::string> fine;
  std::vector<std::string> coarse;
};

struct OutputSpec {
  std::string name;
  bool per_prong = false;
  ClassNames classes;   // empty for a number
  std::string unit;     // of a number
  bool trained = true;  // false if training had no example of any class

  bool is_number() const { return classes.fine.empty(); }
  // Its keys in `Scores::outputs`: the coarse and the fine scores, or the value and its error.
  std::array<std::string, 2> tables() const {
    return {name, name + (is_number() ? "_error" : "_fine")};
  }
};

}  // namespace tcvn
