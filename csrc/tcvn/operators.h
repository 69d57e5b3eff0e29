// The TorchScript operator that the files of `tcvn export --native` call. It is in tcvn::torch.
#pragma once

namespace tcvn {

// Loading the library does this too, but a call keeps any linker from dropping the library.
// Calls after the first do nothing.
[[gnu::visibility("default")]] void register_operators();

}  // namespace tcvn
