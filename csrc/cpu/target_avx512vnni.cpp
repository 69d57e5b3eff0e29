#ifdef __x86_64__
#define TCVN_KERNELS avx512vnni_kernels
#define TCVN_EXTENDS avx512_kernels
#define TCVN_NAME "avx512vnni"
#define TCVN_LANES 16
#define TCVN_TARGET "avx2,fma,avx512f,avx512bw,avx512vl,avx512vnni"
#define TCVN_VNNI
#include "cpu/target-inl.h"
#endif
