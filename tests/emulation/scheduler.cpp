// Runs a kernel's blocks one at a time, with a fibre for each thread, and can count their accesses.
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "cuda.h"

constexpr int MOST_THREADS = 128;
constexpr int LOADS_IN_FLIGHT = 8;
constexpr long NEARBY = 32;  // bytes

struct Span { char *start, *stop; long holds_indices; };
struct Counts { double accesses, bytes, products, most_waits, most_block_accesses; };
enum State { READY, AT_EXCHANGE, AT_BARRIER, DONE };

static struct Thread {
  void* resume[5];
  State state;
  int exchanges, in_flight;
  long accesses, waits;
  char* index;  // the latest load in flight, if it is of an integer
} threads[MOST_THREADS], *current;

Index threadIdx, blockIdx, blockDim, gridDim;
static void *scheduler[5], (*body)();
alignas(16) static char stacks[MOST_THREADS][1 << 17];
static int fault;
static Span shared;
static std::vector<Span> arrays;
static Counts counts;
static struct Undo { char* at; int size; char bytes[16]; } undo;
static std::vector<Undo> undos;

// swapcontext would make a system call at every switch.
__attribute__((noipa)) static void jump(void** to) { __builtin_longjmp(to, 1); }
__attribute__((noipa)) static void switch_to(void** to, void** from) {
  if (!__builtin_setjmp(from)) jump(to);
}

static void wait_as(State state) {
  current->state = state;
  current->in_flight = 0;
  switch_to(scheduler, current->resume);
}

// Two mailboxes in turn, because a lane may post again before the others have read.
const Message* exchange(Message mine) {
  static Message posted[2][32];
  Message* box = posted[current->exchanges++ % 2];
  box[threadIdx.x % 32] = mine;
  wait_as(AT_EXCHANGE);
  return box;
}
void __syncthreads() { wait_as(AT_BARRIER); }
void fail(int kind) { fault = kind, wait_as(DONE); }
void count_products(int products) { counts.products += products; }

static void start_fibres() {
  for (int t = 0; t < MOST_THREADS; ++t) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[t], 0, sizeof stacks[t]};
    makecontext(&context, [] { for (;;) wait_as(DONE), body(); }, 0);
    current = &threads[t];
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
  }
}

// A warp runs alone as far as the next barrier, so a missing barrier gives a wrong result.
static State run_warp(int first) {
  do {
    for (int t = first; t < first + 32 && !fault; ++t) {
      threadIdx.x = t, current = &threads[t];
      switch_to(current->resume, scheduler);
      if (!fault && current->state != threads[first].state) fault = DIVERGED;
    }
  } while (!fault && threads[first].state == AT_EXCHANGE);
  return threads[first].state;
}

static void run_block(long block) {
  blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x)};
  std::fill(shared.start, shared.stop, -1);  // as floats these are NaN, and as indices invalid
  for (Thread& thread : threads) thread.exchanges = thread.accesses = thread.waits = 0;
  for (State state = READY; state != DONE && !fault;) {
    state = run_warp(blockDim.x - 32);
    for (int first = blockDim.x - 64; first >= 0 && !fault; first -= 32)
      if (run_warp(first) != state && !fault) fault = DIVERGED;
  }
}

extern "C" void prepare(void (*kernel)(), unsigned x, unsigned y, unsigned size, char* start, char* stop) {
  if (!body || fault) start_fibres();
  body = kernel, gridDim = {x, y}, blockDim = {size, 1}, shared = {start, stop}, fault = NONE;
}

// Blocks run last to first, unlike the CPU build's items, to expose a dependence on their order.
extern "C" int run() {
  for (long block = (long)gridDim.x * gridDim.y - 1; block >= 0 && !fault; --block) run_block(block);
  return fault;
}

// Runs blocks from all over the grid until they have made `budget` accesses, scales their counts
// to the whole grid, and undoes their stores.
extern "C" int count(Span* given, int size, double budget, Counts* result) {
  arrays.assign(given, given + size), counts = {};
  long blocks = (long)gridDim.x * gridDim.y, stride = 0.618 * blocks + 1, done = 0;
  while (std::gcd(stride, blocks) > 1) ++stride;
  for (; done < blocks && counts.accesses < budget && !fault; ++done) {
    run_block((blocks - 1 + done * stride) % blocks);
    double in_block = 0;
    for (Thread* warp = threads; warp < threads + blockDim.x; warp += 32) {
      long accesses = 0;
      for (Thread* lane = warp; lane < warp + 32; ++lane) {
        accesses = std::max(accesses, lane->accesses);
        counts.most_waits = std::max<double>(counts.most_waits, lane->waits);
      }
      in_block += accesses;
    }
    counts.accesses += in_block;
    counts.most_block_accesses = std::max(counts.most_block_accesses, in_block);
  }
  for (; !undos.empty(); undos.pop_back()) memcpy(undos.back().at, undos.back().bytes, undos.back().size);
  for (double* total : {&counts.accesses, &counts.bytes, &counts.products}) *total *= double(blocks) / done;
  *result = counts;
  return fault;
}

// A thread waits for memory once for each run of loads. A run ends after LOADS_IN_FLIGHT, at a
// store or an exchange, and after an integer, which the next load is taken to depend on unless it
// reads the elements beside it. Shared memory is accessed, but not waited for.
static void access(char* at, int size, bool storing) {
  if (at >= stacks[0] && at < stacks[0] + sizeof stacks) return;
  auto holds = [&](const Span& span) { return at >= span.start && at < span.stop; };
  auto array = std::find_if(arrays.begin(), arrays.end(), holds);
  if (array == arrays.end() && !holds(shared)) return;
  Thread& thread = *current;
  thread.accesses += (size + 3) / 4;
  if (storing) thread.in_flight = 0;
  if (array == arrays.end()) return;
  counts.bytes += size;
  if (storing) {
    undo = {at, size};
    memcpy(undo.bytes, at, size);
    return undos.push_back(undo);
  }
  bool dependent = thread.index && std::abs(at - thread.index) > NEARBY;
  if (dependent || thread.in_flight == LOADS_IN_FLIGHT) thread.in_flight = 0;
  thread.waits += thread.in_flight++ == 0;
  thread.index = array->holds_indices ? at : nullptr;
}

// With -fsanitize=thread, the compiler calls these at each access that optimisation has left.
#define HOOKS(size)                                                     \
  void __tsan_read##size(char* at) { access(at, size, false); }         \
  void __tsan_write##size(char* at) { access(at, size, true); }
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* at, long size) { for (; size > 0; size -= 16, at += 16) access(at, std::min(size, 16L), false); }
void __tsan_write_range(char* at, long size) { for (; size > 0; size -= 16, at += 16) access(at, std::min(size, 16L), true); }
void __tsan_init() {}
}
