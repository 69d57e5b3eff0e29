#ifdef __x86_64__
#define TCVN_KERNELS avx2_kernels
#define TCVN_NAME "avx2"
#define TCVN_LANES 8
#define TCVN_TARGET "avx2,fma"
#include "cpu/target-inl.h"
#endif
