#if defined(__aarch64__) && defined(__linux__)
#define TCVN_KERNELS dotprod_kernels
#define TCVN_EXTENDS baseline_kernels
#define TCVN_NAME "dotprod"
#define TCVN_LANES 4
#define TCVN_TARGET "arch=armv8.2-a+dotprod"
#define TCVN_DOTPROD
#include "cpu/target-inl.h"
#endif
