// The exceptions that the library throws.
#pragma once

#include <sstream>
#include <stdexcept>

namespace tcvn {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An argument has the wrong shape or values.
struct InputError : Error {
  using Error::Error;
};

// A model file is missing, damaged or foreign.
struct ModelError : Error {
  using Error::Error;
};

// Throws E, with the parts streamed into its message.
template <class E = InputError, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw E(message.str());
}

template <class E = InputError, class... Parts>
void require(bool condition, const Parts&... message) {
  if (!condition) fail<E>(message...);
}

}  // namespace tcvn
