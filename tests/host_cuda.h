// Just enough of CUDA to run a generated kernel on the host. Each lane of a warp is a fibre,
// and every array access is bounds-checked.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__

static int faults, finished;
static struct { unsigned x; } threadIdx, blockIdx, blockDim;
static ucontext_t scheduler, fibres[32];
static char stacks[32][1 << 16];
static unsigned long long posted[2][32];
static int exchanges[32];
static void (*thread_body)();

static void yield() { swapcontext(&fibres[threadIdx.x % 32], &scheduler); }

// A faulting lane is never resumed, so the access does not happen.
#define CHECK_INDEX(index, size) if ((index) < 0 || (index) >= (size)) { faults |= 1; yield(); }

template <class To, class From> static To bits_as(From value) {
  To result = 0;
  memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}
static int __float_as_int(float x) { return bits_as<int>(x); }
static double __longlong_as_double(long long x) { return bits_as<double>(x); }
static long long atomicMin(long long* at, long long value) {
  long long old = *at;
  if (value < old) *at = value;
  return old;
}

// Two mailboxes in turn, because a lane may post again before the others have read.
template <class T> static T __shfl_xor_sync(unsigned, T value, int step) {
  int lane = threadIdx.x % 32, turn = exchanges[lane]++ % 2;
  posted[turn][lane] = bits_as<unsigned long long>(value);
  yield();
  return bits_as<T>(posted[turn][lane ^ step]);
}
static void __syncwarp() { __shfl_xor_sync(0, 0, 0); }

static void fibre() { thread_body(); ++finished; }

// Warps run last to first, unlike the CPU build's items, to expose a dependence on their order.
static int run_grid(unsigned blocks, unsigned threads, void (*body)()) {
  thread_body = body;
  blockDim.x = threads;
  faults = 0;
  for (long warp = (long)blocks * threads / 32 - 1; warp >= 0 && !faults; --warp) {
    blockIdx.x = warp * 32 / threads;
    for (int lane = 0; lane < 32; ++lane) {
      getcontext(&fibres[lane]);
      fibres[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
      fibres[lane].uc_link = &scheduler;
      makecontext(&fibres[lane], fibre, 0);
      exchanges[lane] = 0;
    }
    for (finished = 0; !finished && !faults;) {
      for (int lane = 0; lane < 32 && !faults; ++lane) {
        threadIdx.x = warp * 32 % threads + lane;
        swapcontext(&scheduler, &fibres[lane]);
      }
      if (!faults && finished % 32) faults |= 2;  // some lanes wait for others that have left
    }
  }
  return faults;
}
