// Sparse convolution as an implicit GEMM. A block of four warps gathers rows into shared memory,
// DEPTH terms of the sum at a time, and multiplies them there. Sums are float32, in a fixed order.

#ifndef CHECK_ALIGNED
#define CHECK_ALIGNED(pointer)
#endif

constexpr int THREADS = 128, DEPTH = 32;

template <class T> struct alignas(4 * sizeof(T)) Quad { T at[4]; };

// One factor in shared memory: `Size` rows or columns of the product, by DEPTH terms.
// The padding spreads each fragment over all 32 banks.
template <class T, int Size, bool TermsAreColumns> struct Tile {
  static constexpr int SIZE = Size;
  static constexpr int ROWS = TermsAreColumns ? Size : DEPTH, COLUMNS = TermsAreColumns ? DEPTH : Size;
  alignas(16) T data[ROWS][COLUMNS + (TermsAreColumns && sizeof(T) == 4 ? 4 : 8)];

  __device__ const T& term(int i, int k) const { return TermsAreColumns ? data[i][k] : data[k][i]; }

  // A register holds one float or two halves. Counted in registers, all types have one layout.
  __device__ unsigned word(int i, int w) const {
    if constexpr (sizeof(T) == 4) return __float_as_int(term(i, w));
    else if constexpr (TermsAreColumns) return *(const unsigned*)&data[i][2 * w];
    else return term(i, 2 * w).bits | (unsigned)term(i, 2 * w + 1).bits << 16;
  }
};

// A thread's share of the next tile, which waits in registers while the last one is multiplied.
template <class Tile, class Stored> struct Fetched {
  static constexpr int PER_ROW = Tile::COLUMNS / 4, COUNT = Tile::ROWS * PER_ROW / THREADS;
  Quad<Stored> quads[COUNT];

  static __device__ int row(int q) { return (threadIdx.x + q * THREADS) / PER_ROW; }
  static __device__ int column(int q) { return (threadIdx.x + q * THREADS) % PER_ROW * 4; }

  // `source` gives the array's row for each of the tile's, or -1. What is missing becomes zero.
  template <int W, class Source> __device__ void fetch(Array<Stored, W> array, int first, Source source) {
    int rows[COUNT];
#pragma unroll
    for (int q = 0; q < COUNT; ++q) rows[q] = source(row(q));
#pragma unroll
    for (int q = 0; q < COUNT; ++q) {
      int c = first + column(q);
      quads[q] = {};
      if (rows[q] < 0 || c >= W) continue;
      if constexpr (W % 4 == 0) {
        auto from = (const Quad<Stored>*)&array.at(rows[q], c);
        CHECK_ALIGNED(from);
        quads[q] = *from;
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          if (c + j < W) quads[q].at[j] = array.at(rows[q], c + j);
      }
    }
  }

  template <class T, bool Tf32> __device__ void put(Tile& tile, bool relu) const {
#pragma unroll
    for (int q = 0; q < COUNT; ++q) {
      Quad<T> quad;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        quad.at[j] = quads[q].at[j];
        if (relu && float(quad.at[j]) < 0) quad.at[j] = T{};
#if __CUDA_ARCH__ >= 800
        if constexpr (Tf32) quad.at[j] = round_to_tf32(quad.at[j]);
#endif
      }
      *(Quad<T>*)&tile.data[row(q)][column(q)] = quad;
    }
  }
};

#if __CUDA_ARCH__ >= 800
template <class... A> __device__ void multiply_add(float, A&... operands) { mma_tf32(operands...); }
template <class... A> __device__ void multiply_add(float16, A&... operands) { mma_float16(operands...); }
template <class... A> __device__ void multiply_add(bfloat16, A&... operands) { mma_bfloat16(operands...); }
#endif

// A block's sums. Each warp has a quarter, as fragments of 16 x 8, and each thread four of a fragment.
template <class T, bool Tf32, class Left, class Right> struct Product {
  static constexpr int DOWN = Left::SIZE / 32, ACROSS = Right::SIZE / 16;
  float sums[DOWN][ACROSS][4] = {};
  int top = threadIdx.x / 64 * (Left::SIZE / 2), side = threadIdx.x / 32 % 2 * (Right::SIZE / 2);
  int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;

  // Calls `visit(row, column, sum)` for each of this thread's sums.
  template <class Visit> __device__ void each(Visit visit) {
#pragma unroll
    for (int m = 0; m < DOWN; ++m)
#pragma unroll
      for (int n = 0; n < ACROSS; ++n)
#pragma unroll
        for (int i = 0; i < 4; ++i)
          visit(top + 16 * m + group + i / 2 * 8, side + 8 * n + 2 * member + i % 2, sums[m][n][i]);
  }

  __device__ void add(const Left& left, const Right& right) {
#if __CUDA_ARCH__ >= 800
    if constexpr (Tf32 || sizeof(T) == 2) add_on_tensor_cores(left, right);
    else
#endif
      for (int k = 0; k < DEPTH; ++k)
        each([&](int i, int j, float& sum) { sum += float(left.term(i, k)) * float(right.term(j, k)); });
  }

#if __CUDA_ARCH__ >= 800
  __device__ void add_on_tensor_cores(const Left& left, const Right& right) {
#pragma unroll
    for (int step = 0; step < DEPTH * (int)sizeof(T) / 32; ++step) {
      int w = 8 * step + member;
      unsigned a[DOWN][4];
#pragma unroll
      for (int m = 0; m < DOWN; ++m)
#pragma unroll
        for (int i = 0; i < 4; ++i) a[m][i] = left.word(top + 16 * m + group + i % 2 * 8, w + i / 2 * 4);
#pragma unroll
      for (int n = 0; n < ACROSS; ++n) {
        unsigned b[2] = {right.word(side + 8 * n + group, w), right.word(side + 8 * n + group, w + 4)};
#pragma unroll
        for (int m = 0; m < DOWN; ++m) multiply_add(T(), sums[m][n], a[m], b);
      }
    }
  }
#endif

  // Adds up the products of all the tiles that `fetch` brings into `a` and `b`, until it returns false.
  // With `relu`, the negative values of `a` count as zero.
  template <class A, class B, class Fetch> __device__ void add_all(A& a, B& b, bool relu, Fetch fetch) {
    __shared__ Left left;
    __shared__ Right right;
    for (bool more = fetch(); more;) {
      a.template put<T, Tf32>(left, relu);
      b.template put<T, Tf32>(right, false);
      __syncthreads();
      more = fetch();
      add(left, right);
      __syncthreads();
    }
  }
};

// M rows and N channels of `out`, as `start` plus the rows of `x` in `table` times their weights.
// Rows take their turns in the `order` of their `masks`, so that a block skips the offsets that
// none of its rows has. `start` has no rows, one for all, or all. `weight` has a row for each offset
// and input channel or, if `Transposed`, output channel.
//
// With `relu`, `x` is rectified first. The input gradient is `Transposed`, and there `relu` passes
// the gradient only where the `input` of the forward pass was positive.
template <int M, int N, bool Tf32, bool Transposed, class T, int Offsets, int C, int D, int W>
__device__ void convolve(long long item, Array<int, Offsets> table, Array<int, 1> masks,
                         Array<long long, 1> order, Array<T, C> x, Array<float, W> weight,
                         long long mirrored, long long relu, Array<T, D> start,
                         Array<T, D> input, Array<T, D> out) {
  constexpr int STRIPS = (D + N - 1) / N;
  // The fullest masks sort last, and their blocks should start first.
  long long first = ((table.rows - 1) / M - item / STRIPS) * M;
  int strip = item % STRIPS * N;

  __shared__ int targets[M], sources[M][Offsets];
  if (threadIdx.x < M) targets[threadIdx.x] = first + threadIdx.x < table.rows ? order[first + threadIdx.x] : -1;
  int offsets = 0;
  for (int r = primitive::lane(); r < M && first + r < table.rows; r += 32) offsets |= masks[first + r];
  for (int step = 1; step < 32; step *= 2) offsets |= __shfl_xor_sync(0xffffffff, offsets, step);
  __syncthreads();
  for (int i = threadIdx.x; i < M * Offsets; i += THREADS) {
    int r = i / Offsets, k = i % Offsets;
    sources[r][k] = targets[r] < 0 ? -1 : table.at(targets[r], k);
  }
  __syncthreads();

  using Left = Tile<T, M, true>;
  using Right = Tile<T, N, Transposed>;
  Product<T, Tf32, Left, Right> product;
  if (start.rows > 0)
    product.each([&](int r, int d, float& sum) {
      if (targets[r] >= 0 && strip + d < D) sum = start.at(start.rows > 1 ? targets[r] : 0, strip + d);
    });

  Fetched<Left, T> a;
  Fetched<Right, float> b;
  int c = 0;
  product.add_all(a, b, relu && !Transposed, [&] {
    if (offsets == 0) return false;
    int k = __ffs(offsets) - 1, filter = mirrored ? Offsets - 1 - k : k;
    a.fetch(x, c, [&](int r) { return sources[r][k]; });
    if constexpr (Transposed) b.fetch(weight, c, [&](int d) { return strip + d < D ? filter * D + strip + d : -1; });
    else b.fetch(weight, strip, [&](int r) { return c + r < C ? filter * C + c + r : -1; });
    c += DEPTH;
    if (c >= C) c = 0, offsets &= offsets - 1;
    return true;
  });
  if (Transposed && relu)
    product.each([&](int r, int d, float& sum) {
      if (targets[r] >= 0 && strip + d < D && float(input.at(targets[r], strip + d)) <= 0) sum = 0;
    });
  product.each([&](int r, int d, float& sum) {
    if (targets[r] >= 0 && strip + d < D) out.at(targets[r], strip + d) = sum;
  });
}

// M x N weights of one offset, summed over one part of the pairs that `list_pairs` lists.
// `partial` has a row for each part, offset and input channel.
template <int M, int N, bool Tf32, class T, int Listed, int C, int D>
__device__ void weight_gradient(long long item, Array<int, 1> counts,
                                Array<int, Listed> inputs, Array<int, Listed> outputs, Array<T, C> x,
                                Array<T, D> grad, long long relu, Array<float, D> partial) {
  constexpr int DOWN = (C + M - 1) / M, ACROSS = (D + N - 1) / N;
  int top = item / ACROSS % DOWN * M, side = item % ACROSS * N;
  long long job = item / (DOWN * ACROSS), jobs = partial.rows / C;

  using Left = Tile<T, M, false>;
  using Right = Tile<T, N, false>;
  Product<T, Tf32, Left, Right> product;
  Fetched<Left, T> a;
  Fetched<Right, T> b;
  // Lists and jobs both go by offset fastest, so every `jobs`-th list has this job's offset.
  long long list = job - jobs;
  int done = 0, count = 0;
  product.add_all(a, b, relu, [&] {
    for (; done >= count; done = 0, count = counts[list])
      if ((list += jobs) >= counts.rows) return false;
    a.fetch(x, top, [&](int p) { return done + p < count ? inputs.at(list, done + p) : -1; });
    b.fetch(grad, side, [&](int p) { return done + p < count ? outputs.at(list, done + p) : -1; });
    done += DEPTH;
    return true;
  });
  product.each([&](int c, int d, float& sum) {
    if (top + c < C && side + d < D) partial.at(job * C + top + c, side + d) = sum;
  });
}
