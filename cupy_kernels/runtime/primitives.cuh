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

template <class T, int W> __device__ T lane_sum(T value, Array<float, W>, int column) {
  return fold(column + lane() < W ? value : T(0), 32);
}

template <class T, int W, int Wide>
__device__ T load_spread(Array<T, W> array, long long row, int column, Array<T, Wide>) {
  column += lane();
  return column < Wide ? array.at(row, column / (Wide / W)) : T(0);
}

// The value must have the array's own precision, as on the CPU.
template <class T, int W, int Wide>
__device__ void store_folded(Array<T, W> array, long long row, int column, Array<T, Wide>, T value) {
  value = fold(value, Wide / W);
  column += lane();
  if (column < Wide && column % (Wide / W) == 0) array.at(row, column / (Wide / W)) = value;
}

template <class T, int W> __device__ T load(Array<T, W> array, long long row, int column) {
  return load_spread(array, row, column, array);
}

template <class T, int W> __device__ void store(Array<T, W> array, long long row, int column, T value) {
  store_folded(array, row, column, array, value);
}
}  // namespace primitive
