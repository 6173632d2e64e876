// The kernel language's primitives in CUDA C. `Lanes` is one value in each thread of a warp.
// Nothing is included, so NVRTC needs no CUDA headers.

#ifndef CHECK_INDEX
#define CHECK_INDEX(index, size)
#endif

// CuPy's transpiler spells tuples and `//` with these names.
namespace STD {
template <class A, class... Rest> struct tuple { A head; tuple<Rest...> rest; };
template <class A> struct tuple<A> { A head; };
template <class A, class B> using pair = tuple<A, B>;
template <class... A> __device__ tuple<A...> make_tuple(A... values) { return {values...}; }
template <class A, class B> __device__ pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <int I, class T> __device__ auto get(T values) {
  if constexpr (I == 0) return values.head;
  else return get<I - 1>(values.rest);
}
}  // namespace STD

template <class T> __device__ T _floor_divide(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// Half precision is only a way to store floats. All arithmetic is in float32.
struct float16 {
  unsigned short bits;
  float16() = default;
  __device__ float16(float x) : bits(to_float16(x)) {}
  __device__ operator float() const { return from_float16(bits); }
};

struct bfloat16 {
  unsigned short bits;
  bfloat16() = default;
  __device__ bfloat16(float x) {
    unsigned whole = __float_as_int(x);
    bits = x != x ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;  // ties go to even
  }
  __device__ operator float() const { return __int_as_float((unsigned)bits << 16); }
};

// The type that a stored element is computed in.
template <class T> struct Widened { using type = T; };
template <> struct Widened<float16> { using type = float; };
template <> struct Widened<bfloat16> { using type = float; };
template <class T> using Lanes = typename Widened<T>::type;

template <class T, int Width> struct Array {
  T* data;
  long long rows;
  __device__ T& at(long long row, long long column) const {
    CHECK_INDEX(row, rows);
    CHECK_INDEX(column, Width);
    return data[row * Width + column];
  }
  __device__ T& operator[](long long row) const { return at(row, 0); }
  template <class Pair> __device__ T& _indexing(Pair p) const { return at(p.head, p.rest.head); }
};

namespace primitive {
__device__ inline int lane() { return threadIdx.x % 32; }

template <class T, int W> __device__ long long len(Array<T, W> array) { return array.rows; }
template <class T, int W> __device__ long long width(Array<T, W>) { return W; }
template <class T> __device__ T min(T a, T b) { return b < a ? b : a; }
template <class T> __device__ T max(T a, T b) { return b > a ? b : a; }
template <class T> __device__ T abs(T x) { return x < 0 ? -x : x; }
__device__ inline float sqrt(float x) { return ::sqrtf(x); }
__device__ inline double sqrt(double x) { return ::sqrt(x); }
__device__ inline float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
__device__ inline float dot_add(float total, float a, float b) { return total + a * b; }
__device__ inline long long count_bits(long long x) { return __popcll(x); }
__device__ inline long long lane_bits(bool x) { return __ballot_sync(0xffffffff, x); }
__device__ inline long long float_bits(float x) { return __float_as_int(x); }
template <class T> __device__ T splat(T x) { return x; }
template <class T> __device__ T where(T condition, T yes, T no) { return condition ? yes : no; }
template <class A> __device__ void prefetch(A, long long, int) {}
__device__ inline void sync_lanes() { __syncwarp(); }

__device__ inline long long atomic_min(Array<long long, 1> array, long long index, long long value) {
  return atomicMin(&array[index], value);
}

__device__ inline long long equal_bits(Array<int, 1> array, long long start, long long stop, int value) {
  int bits = 0;
  for (int k = 0; k < 8 && start + k < stop; ++k) bits |= (array[start + k] == value) << k;
  return bits;
}

__device__ inline long long less_bits(Array<int, 1> array, long long start, long long stop, int value) {
  int bits = 0;
  for (int k = 0; k < 8 && start + k < stop; ++k) bits |= (array[start + k] < value) << k;
  return bits;
}

// Every run of `size` lanes gets its own sum.
template <class T> __device__ T fold(T value, int size) {
  for (int step = 1; step < size; step *= 2) value += __shfl_xor_sync(0xffffffff, value, step);
  return value;
}

template <class T> __device__ T lane_min(T value) {
  for (int step = 1; step < 32; step *= 2) value = min(value, __shfl_xor_sync(0xffffffff, value, step));
  return value;
}

template <class T, class E, int W> __device__ T lane_sum(T value, Array<E, W>, int column) {
  return fold(column + lane() < W ? value : T(0), 32);
}

template <class T, int W, class E, int Wide>
__device__ Lanes<T> load_spread(Array<T, W> array, long long row, int column, Array<E, Wide>) {
  column += lane();
  return column < Wide ? Lanes<T>(array.at(row, column / (Wide / W))) : Lanes<T>(0);
}

template <class T, int W, class E, int Wide>
__device__ void store_folded(Array<T, W> array, long long row, int column, Array<E, Wide>, Lanes<T> value) {
  value = fold(value, Wide / W);
  column += lane();
  if (column < Wide && column % (Wide / W) == 0) array.at(row, column / (Wide / W)) = value;
}

template <class T, int W> __device__ Lanes<T> load(Array<T, W> array, long long row, int column) {
  return load_spread(array, row, column, array);
}

template <class T, int W>
__device__ void store(Array<T, W> array, long long row, int column, Lanes<T> value) {
  store_folded(array, row, column, array, value);
}
}  // namespace primitive
