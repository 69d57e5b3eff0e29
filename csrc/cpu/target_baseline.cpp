// What every CPU of the architecture has: SSE2 on x86-64, NEON on aarch64.
#define TCVN_KERNELS baseline_kernels
#define TCVN_NAME "baseline"
#define TCVN_LANES 4
#include "cpu/target-inl.h"
