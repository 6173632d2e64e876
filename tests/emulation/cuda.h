// Just enough of CUDA to compile a kernel for the host. scheduler.cpp runs its threads.
#define EMULATED
#define __global__
#define __device__
// Shared memory is a library's uninitialised data, so all other variables get a value.
#define __shared__ static

struct Index { unsigned x, y; };
struct Message { unsigned words[6]; };
extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
const Message* exchange(Message mine);  // waits for the warp, and returns all its lanes' messages
void __syncthreads();
void fail(int fault);  // never returns, so a bad access does not happen
void count_products(int products);
}
enum Fault { NONE, OUT_OF_BOUNDS, DIVERGED, MISALIGNED };

#ifndef COUNTING
#define CHECK_INDEX(index, size) if ((index) < 0 || (index) >= (size)) fail(OUT_OF_BOUNDS)
#define CHECK_ALIGNED(pointer) if ((long)(pointer) % sizeof *(pointer)) fail(MISALIGNED)
#endif

template <class To, class From> static To bits_as(From value) {
  To result = {};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
static int __float_as_int(float x) { return bits_as<int>(x); }
static float __int_as_float(int x) { return bits_as<float>(x); }
static double __longlong_as_double(long long x) { return bits_as<double>(x); }
static int __popcll(long long x) { return __builtin_popcountll(x); }
static int __ffs(int x) { return __builtin_ffs(x); }
extern "C" float sqrtf(float), fmaf(float, float, float);
extern "C" double sqrt(double);

static long long atomicMin(long long* at, long long value) {
  long long old = *at;
  if (value < old) *at = value;
  return old;
}

template <class T> static T __shfl_xor_sync(unsigned, T value, int step) {
  return bits_as<T>(exchange(bits_as<Message>(value))[threadIdx.x % 32 ^ step]);
}
static void __syncwarp() { exchange({}); }
static unsigned __ballot_sync(unsigned, bool vote) {
  const Message* votes = exchange({vote});
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane].words[0] << lane;
  return bits;
}

static float from_float16(unsigned short bits) { return bits_as<_Float16>(bits); }
static unsigned short to_float16(float x) { return bits_as<unsigned short>((_Float16)x); }
static float round_to_tf32(float x) {
  return x != x ? x : __int_as_float((__float_as_int(x) + 0x1000) & ~0x1fff);
}

// The layouts are those of "Matrix Fragments for mma.m16n8k8" and "for mma.m16n8k16" in the PTX
// manual, and agree with CUTLASS's mma_traits_sm80.hpp. Each says where a lane's element i belongs.
template <int K, class Decode>
__attribute__((no_sanitize("thread"), optimize("O2")))
static void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2], Decode element) {
  static float A[16][K] = {{1}}, B[K][8] = {{1}};
  const Message* lanes = exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
  if (threadIdx.x % 32 == 0) {  // the lanes of a warp run in order, so this one unpacks for all
    count_products(16 * 8 * 8);  // half precision does twice as many in the same time
    for (int lane = 0; lane < 32; ++lane) {
      int group = lane >> 2, member = lane % 4;
      for (int i = 0; i < K / 2; ++i) {
        float value = element(lanes[lane].words, i);
        if (K == 8) A[i == 0 || i == 2 ? group : group + 8][i < 2 ? member : member + 4] = value;
        else A[i < 2 || i == 4 || i == 5 ? group : group + 8][2 * member + (i & 1) + 8 * (i >= 4)] = value;
      }
      for (int i = 0; i < K / 4; ++i) {
        int row = K == 8 ? member + 4 * i : 2 * member + (i & 1) + 8 * (i >= 2);
        B[row][group] = element(lanes[lane].words + 4, i);
      }
    }
  }
  int group = threadIdx.x % 32 >> 2, member = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < K; ++k) c[i] += A[i < 2 ? group : group + 8][k] * B[k][2 * member + (i & 1)];
}

static void mma_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  mma<8>(c, a, b, [](const unsigned* r, int i) { return __int_as_float(r[i] & ~0x1fff); });
}
static void mma_float16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  mma<16>(c, a, b, [](const unsigned* r, int i) { return from_float16(r[i / 2] >> 16 * (i % 2)); });
}
static void mma_bfloat16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  mma<16>(c, a, b, [](const unsigned* r, int i) { return __int_as_float(r[i / 2] >> 16 * (i % 2) << 16); });
}
