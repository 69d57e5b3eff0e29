#include "cpu/kernels.h"

#include <atomic>
#include <cstdlib>

#include "tcvn/error.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tcvn {

namespace {

std::vector<Kernels> detect() {
  std::vector<Kernels> found;
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
#if __has_include(<avx512bf16intrin.h>)
  // Intel's bfloat16 dot product does no more in a cycle than its float32 units.
  if (vnni && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16")) {
    found.push_back(avx512bf16_kernels());
  }
#endif
  if (vnni) found.push_back(avx512vnni_kernels());
  if (avx512) found.push_back(avx512_kernels());
  if (avx2) found.push_back(avx2_kernels());
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(dotprod_kernels());
#endif
  found.push_back(baseline_kernels());
  return found;
}

// Never destroyed, because a host's threads may still be scoring while it exits.
const std::vector<Kernels>& supported() {
  static const auto* const kFound = new std::vector<Kernels>(detect());
  return *kFound;
}

const Kernels* find(const std::string& name) {
  std::string names;
  for (const Kernels& kernels : supported()) {
    if (name.empty() || name == kernels.name) return &kernels;
    names += std::string(" ") + kernels.name;
  }
  fail("this CPU cannot run the instruction set '", name, "'; TCVN_ISA may be one of:", names);
}

std::atomic<const Kernels*> active{nullptr};

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels& kernels : supported()) names.emplace_back(kernels.name);
  return names;
}

const Kernels& active_kernels() {
  if (!active) {
    const char* forced = std::getenv("TCVN_ISA");
    use_instruction_set(forced ? forced : "");
  }
  return *active;
}

void use_instruction_set(const std::string& name) { active = find(name); }

}  // namespace tcvn
