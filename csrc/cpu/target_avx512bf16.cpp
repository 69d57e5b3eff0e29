#if defined(__x86_64__) && __has_include(<avx512bf16intrin.h>)
#define TCVN_KERNELS avx512bf16_kernels
#define TCVN_EXTENDS avx512vnni_kernels
#define TCVN_NAME "avx512bf16"
#define TCVN_LANES 16
#define TCVN_TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512bf16"
#define TCVN_BFLOAT16
#include "cpu/target-inl.h"
#endif
