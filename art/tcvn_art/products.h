// What the TransformerCVN producer puts into an event. Plain data, so ROOT alone can read it.
// A change to a stored member needs a new class version in classes_def.xml.
#ifndef TCVN_ART_PRODUCTS_H  // ROOT's interpreter does not honour #pragma once
#define TCVN_ART_PRODUCTS_H

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace tcvn {

// The experiment's own slice or prong: the two numbers of an art::Ptr, of whatever type.
struct Origin {
  uint32_t product = 0;  // the value of its art::ProductID; 0 if the tool gave none
  uint64_t key = 0;

  template <class Ptr>
  static Origin of(const Ptr& ptr) {
    return {ptr.id().value(), ptr.key()};
  }

  template <class Ptr>
  bool is(const Ptr& ptr) const {
    return product != 0 && product == ptr.id().value() && key == ptr.key();
  }
};

// One row of a table of `Scores::outputs`. It names its classes, so that files made with
// different models cannot be misread.
struct NamedValues {
  std::string name;                  // such as "event", "event_fine" or "energy_error"
  std::vector<std::string> classes;  // one for each value; none for a number or an embedding
  std::string unit;                  // of a number
  std::vector<float> values;         // -5 if not scored
};

// What slices' and prongs' scores have in common.
struct ScoredObject {
  Origin origin;
  int32_t status = 0;  // a tcvn::Status: 0 is scored
  std::vector<NamedValues> outputs;

  // Both throw std::out_of_range for a name that the model lacks.
  const NamedValues& output(const std::string& name) const {
    for (const NamedValues& each : outputs) {
      if (each.name == name) return each;
    }
    throw std::out_of_range("the model has no output \"" + name + '"');
  }

  // A class's score, as in get("event", "numu"), or a number, as in get("energy").
  float get(const std::string& name, const std::string& class_name = "") const {
    const NamedValues& found = output(name);
    if (class_name.empty() && found.classes.empty() && found.values.size() == 1) {
      return found.values[0];
    }
    for (size_t i = 0; i < found.classes.size(); ++i) {
      if (found.classes[i] == class_name) return found.values[i];
    }
    throw std::out_of_range("the output \"" + name + "\" has no class \"" + class_name + '"');
  }
};

// The event holds a vector of these, in the order of the tool's slices.
struct SliceScores : ScoredObject {
  // Its prongs' places in the event's vector of ProngScores.
  uint32_t first_prong = 0;
  uint32_t prong_count = 0;
};

// The event holds a vector of these, slice after slice, with every prong that the tool gave.
struct ProngScores : ScoredObject {
  uint32_t slice = 0;     // its slice's place in the event's vector of SliceScores
  uint32_t position = 0;  // among that slice's prongs
};

}  // namespace tcvn

#endif
