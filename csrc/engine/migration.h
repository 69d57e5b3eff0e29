// Older model files, in the terms of the present format. Python gets the result from here too.
#pragma once

#include <string>

#include "engine/json.h"

namespace tcvn {

// The declaration, as JSON, that the description of a version 1 file implies.
std::string declaration_of_version_1(const Json& description);

}  // namespace tcvn
