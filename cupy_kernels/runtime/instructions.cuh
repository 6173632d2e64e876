// The GPU instructions that C has no word for. The host emulation supplies its own.
#ifndef EMULATED

__device__ inline float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

__device__ inline unsigned short to_float16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

#if __CUDA_ARCH__ >= 800
__device__ inline float round_to_tf32(float x) {
  int bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __int_as_float(bits);
}

// c += a b, for 16 x 8 sums that a warp holds between its threads.
#define DEFINE_MMA(name, shape, type)                                                         \
  __device__ inline void name(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "              \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));         \
  }
DEFINE_MMA(mma_tf32, "m16n8k8", "tf32")
DEFINE_MMA(mma_float16, "m16n8k16", "f16")
DEFINE_MMA(mma_bfloat16, "m16n8k16", "bf16")
#endif

#endif
