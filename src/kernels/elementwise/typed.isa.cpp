#include "kernels/elementwise/typed.h"

#include <type_traits>

#include "kernels/simd/double_math.h"
#include "kernels/simd/independent.h"

#if LISSOM_AVX2 || LISSOM_NEON

namespace lissom::LISSOM_ISA::typed {
namespace {

using enum ElementType;
using doubles::Doubles;

constexpr int vector_bytes = sizeof(Floats);

template <class T, int length>
struct VectorOf {
  typedef T Type __attribute__((vector_size(length * sizeof(T))));
};
template <class T, int length = vector_bytes / sizeof(T)>
using Vector = typename VectorOf<T, length>::Type;

template <class V>
LISSOM_INLINE V read(const void* source, int64_t index = 0) {
  V x;
  __builtin_memcpy(&x, static_cast<const char*>(source) + index * int64_t{sizeof x}, sizeof x);
  return x;
}

template <class V>
LISSOM_INLINE void write(void* target, int64_t index, V x) {
  __builtin_memcpy(static_cast<char*>(target) + index * int64_t{sizeof x}, &x, sizeof x);
}

// Loops take whole groups of elements. They share the code for the rest, which keeps each one small.

/// The bytes of an element of the result, and of each argument.
struct Sizes {
  uint8_t result;
  uint8_t arguments[3];
};

/// Runs a loop on a copy of the elements that fill no group, padded with zeros.
[[gnu::noinline]] void finish(const Block& block, BlockFunction loop, int group, Sizes sizes) {
  const int64_t rest = block.count & (group - 1), done = block.count - rest;
  alignas(vector_bytes) char buffers[4][8 * vector_bytes];
  for (int i = 0; i < 3 && sizes.arguments[i]; ++i) {
    const int64_t size = sizes.arguments[i];
    for (int64_t k = 0; k * vector_bytes < group * size; ++k) write(buffers[i], k, Ints{});
    __builtin_memcpy(buffers[i], static_cast<const char*>(block.arguments[i]) + done * size, rest * size);
  }
  loop({buffers[3], {buffers[0], buffers[1], buffers[2]}, group, block.settings});
  __builtin_memcpy(static_cast<char*>(block.result) + done * sizes.result, buffers[3], rest * sizes.result);
}

/// For a function of one or two vectors of T.
template <auto function, class T, int arity, int group = vector_bytes / sizeof(T)>
[[gnu::flatten]] void each_vector(const Block& block) {
  using V = Vector<T, group>;
  void* const y = block.result;
  const void *const a = block.arguments[0], *const b = block.arguments[1];
  const auto at = [=](uint64_t i) {
    if constexpr (arity == 1) return function(read<V>(a, i));
    if constexpr (arity == 2) return function(read<V>(a, i), read<V>(b, i));
  };
  const auto count = static_cast<uint64_t>(block.count);
  for (uint64_t i = 0; i < count / group; ++i) write(y, i, at(i));
  constexpr Sizes sizes{sizeof(at(0)) / group, {sizeof(T), (arity - 1) * sizeof(T)}};
  if (count % group) finish(block, each_vector<function, T, arity, group>, group, sizes);
}

/// For a function of single elements whose sizes differ, which the compiler vectorises better than we can
/// spell it. The first argument has the type A, and any others the type B.
template <auto function, class R, class A, int arity = 1, class B = A>
[[gnu::flatten]] void each_element(const Block& block) {
  constexpr int group = vector_bytes / lesser(sizeof(R), sizeof(A));
  auto* y = static_cast<R*>(block.result);
  const auto* a = static_cast<const A*>(block.arguments[0]);
  const auto *b = static_cast<const B*>(block.arguments[1]), *c = static_cast<const B*>(block.arguments[2]);
  const int64_t count = block.count;
  for (int64_t start = 0; start + group <= count; start += group) {
    LISSOM_INDEPENDENT
    for (int k = 0; k < group; ++k) {
      const int64_t i = start + k;
      if constexpr (arity == 1) y[i] = static_cast<R>(function(a[i]));
      if constexpr (arity == 2) y[i] = static_cast<R>(function(a[i], b[i]));
      if constexpr (arity == 3) y[i] = static_cast<R>(function(a[i], b[i], c[i]));
    }
  }
  constexpr Sizes sizes{sizeof(R), {sizeof(A), arity > 1 ? sizeof(B) : 0, arity > 2 ? sizeof(B) : 0}};
  if (count & (group - 1)) finish(block, each_element<function, R, A, arity, B>, group, sizes);
}

// Choosing by type. Booleans count as u8. `choose` takes a value of the type.

template <class Choose>
LISSOM_INLINE BlockFunction by_type(ElementType type, Choose choose) {
  switch (type) {
    case boolean:
    case u8: return choose(uint8_t{});
    case u16: return choose(uint16_t{});
    case u32: return choose(uint32_t{});
    case u64: return choose(uint64_t{});
    case i8: return choose(int8_t{});
    case i16: return choose(int16_t{});
    case i32: return choose(int32_t{});
    case i64: return choose(int64_t{});
    case f64: return choose(double{});
    default: return nullptr;
  }
}

/// For work in which an integer's sign plays no part.
template <class Choose>
LISSOM_INLINE BlockFunction by_width(ElementType type, Choose choose) {
  return by_type(type, [=]<class T>(T x) -> BlockFunction {
    if constexpr (std::is_integral_v<T>) {
      return choose(std::make_unsigned_t<T>{});
    } else {
      return choose(x);
    }
  });
}

// Arithmetic, on elements and on vectors alike.

constexpr auto sum = [](auto a, auto b) { return a + b; };
constexpr auto difference = [](auto a, auto b) { return a - b; };
constexpr auto product = [](auto a, auto b) { return a * b; };
constexpr auto quotient = [](auto a, auto b) { return a / b; };
constexpr auto least = [](auto a, auto b) { return a != a ? a : a < b ? a : b; };
constexpr auto most = [](auto a, auto b) { return a != a ? a : a > b ? a : b; };

template <class Real>
using Reals = Vector<Real>;
template <class Real>
using Wholes = Vector<int32_t, vector_bytes / sizeof(Real)>;

/// What does not fit gives the lowest value.
template <class Real>
LISSOM_INLINE Wholes<Real> truncated(Reals<Real> x) {
  constexpr Real limit = 0x1p31;
  return __builtin_convertvector((x < limit) & (x > -limit) ? x : -limit - Reals<Real>{}, Wholes<Real>);
}

template <class Real>
LISSOM_INLINE Wholes<Real> truncated_unsigned(Reals<Real> x) {
  constexpr Real limit = 0x1p31;
  const Reals<Real> half = x >= limit ? -limit - Reals<Real>{} : Reals<Real>{};
  return truncated<Real>(x + half) ^ __builtin_convertvector(half, Wholes<Real>);
}

/// As `truncated`, but to 64 bits. AVX2 converts those only one by one.
template <class Real>
[[gnu::flatten]] void truncate_long(const Block& block) {
  constexpr int group = lanes / 2;
  auto* const y = static_cast<int64_t*>(block.result);
  const auto* const x = static_cast<const Real*>(block.arguments[0]);
  int64_t i = 0;
  const int64_t count = block.count;
  for (; i + group <= count; i += group) {
    const Doubles reals = __builtin_convertvector(read<Vector<Real, group>>(x + i), Doubles);
    if (any(reinterpret_cast<Ints>(~(doubles::abs(reals) < 0x1p31)))) break;
    write(y + i, 0, __builtin_convertvector(__builtin_convertvector(reals, Wholes<double>), Vector<int64_t>));
  }
  for (; i < count; ++i) {
    const double real = x[i];
    y[i] = __builtin_fabs(real) < 0x1p63 ? static_cast<int64_t>(real) : INT64_MIN;
  }
}

/// NaN gives 0.
template <class Real>
LISSOM_INLINE Wholes<Real> saturated(Reals<Real> x) {
  constexpr Real limit = 0x1p31;
  const Reals<Real> above = x >= limit ? Real{-1} - Reals<Real>{} : Reals<Real>{};
  return truncated<Real>(x == x ? x : Reals<Real>{}) ^ __builtin_convertvector(above, Wholes<Real>);
}

/// Doubles hold such quotients so closely that they truncate to the same integer.
constexpr auto whole_quotient = [](Wholes<double> a, Wholes<double> b) {
  return truncated<double>(__builtin_convertvector(a, Doubles) / __builtin_convertvector(b, Doubles));
};

template <auto function>
constexpr auto on_pairs = []<class T>(T) -> BlockFunction { return each_vector<function, T, 2>; };

[[gnu::cold]] BlockFunction binary_loop(Binary operation, ElementType type) {
  switch (operation) {
    case Binary::add: return by_width(type, on_pairs<sum>);
    case Binary::sub: return by_width(type, on_pairs<difference>);
    case Binary::mul: return by_width(type, on_pairs<product>);
    case Binary::min: return by_type(type, on_pairs<least>);
    case Binary::max: return by_type(type, on_pairs<most>);
    case Binary::div:
      if (type == i32) return each_vector<whole_quotient, int32_t, 2, lanes / 2>;
      if (type == f64) return each_vector<quotient, double, 2>;
      return nullptr;
    default: return nullptr;
  }
}

bool has_zero(const int32_t* values, int64_t count) {
  Ints found{};
  for (; count >= lanes; count -= lanes, values += lanes) found |= read<Ints>(values) == 0;
  while (count-- > 0) {
    if (values[count] == 0) return true;
  }
  return any(found);
}

template <auto function>
constexpr BlockFunction on_doubles = each_vector<function, double, 1>;

LISSOM_INLINE Doubles negated(Doubles x) { return -x; }
LISSOM_INLINE Doubles reciprocal(Doubles x) { return 1.0 / x; }
LISSOM_INLINE Doubles ceiling(Doubles x) { return -doubles::floor(-x); }
LISSOM_INLINE Doubles sigmoid(Doubles x) { return 1.0 / (1.0 + doubles::exp(-x)); }
[[gnu::noinline]] Doubles sine(Doubles x, bool quarter_ahead) { return doubles::sine(x, quarter_ahead); }
LISSOM_INLINE Doubles sin(Doubles x) { return sine(x, false); }
LISSOM_INLINE Doubles cos(Doubles x) { return sine(x, true); }

[[gnu::cold]] BlockFunction unary_loop(Unary function) {
  switch (function) {
    case Unary::abs: return on_doubles<doubles::abs>;
    case Unary::neg: return on_doubles<negated>;
    case Unary::reciprocal: return on_doubles<reciprocal>;
    case Unary::sqrt: return on_doubles<doubles::sqrt>;
    case Unary::floor: return on_doubles<doubles::floor>;
    case Unary::ceil: return on_doubles<ceiling>;
    case Unary::round: return on_doubles<doubles::round>;
    case Unary::exp: return on_doubles<doubles::exp>;
    case Unary::tanh: return on_doubles<doubles::tanh>;
    case Unary::sigmoid: return on_doubles<sigmoid>;
    case Unary::sin: return on_doubles<sin>;
    case Unary::cos: return on_doubles<cos>;
    default: return nullptr;
  }
}

// Comparisons and bits.

constexpr auto is_equal = [](auto a, auto b) { return a == b; };
constexpr auto is_less = [](auto a, auto b) { return a < b; };
constexpr auto is_at_most = [](auto a, auto b) { return a <= b; };

template <auto function>
constexpr auto comparing = []<class T>(T) -> BlockFunction { return each_element<function, uint8_t, T, 2>; };

[[gnu::cold]] BlockFunction compare_loop(Comparison comparison, ElementType type) {
  if (comparison == Comparison::equal) return by_width(type, comparing<is_equal>);
  if (comparison == Comparison::less) return by_type(type, comparing<is_less>);
  return type == f64 ? comparing<is_at_most>(double{}) : nullptr;
}

template <class T, bool left>
LISSOM_INLINE Vector<T> shifted(Vector<T> x, Vector<T> count) {
  constexpr T last = 8 * sizeof(T) - 1;
  const auto within = (count & ~last) == 0;
  if constexpr (std::is_signed_v<T>) return x >> (within ? count : last + Vector<T>{});
  return within ? (left ? x << (count & last) : x >> (count & last)) : Vector<T>{};
}

template <class T, bool left>
constexpr BlockFunction shifting = each_vector<shifted<T, left>, T, 2>;

[[gnu::cold]] BlockFunction shift_loop(bool left, ElementType type) {
  if (left) return size_of(type) == 4 ? shifting<uint32_t, true> : shifting<uint64_t, true>;
  if (size_of(type) == 4) return type == i32 ? shifting<int32_t, false> : shifting<uint32_t, false>;
  return type == i64 ? shifting<int64_t, false> : shifting<uint64_t, false>;
}

constexpr auto chosen = []<class T>(uint8_t condition, T yes, T no) {
  const auto mask = static_cast<T>(static_cast<int8_t>(condition ? -1 : 0));
  return (yes & mask) | (no & ~mask);
};

[[gnu::cold]] BlockFunction select_loop(size_t element_size) {
  switch (element_size) {
    case 1: return each_element<chosen, int8_t, uint8_t, 3, int8_t>;
    case 2: return each_element<chosen, int16_t, uint8_t, 3, int16_t>;
    case 8: return each_element<chosen, int64_t, uint8_t, 3, int64_t>;
    default: return nullptr;
  }
}

// Conversions. Those that have no loop of their own pass through i32 or f32, where that changes nothing.

constexpr auto unchanged = [](auto x) { return x; };
constexpr auto is_nonzero = [](auto x) { return x != 0; };

template <class To, class From>
constexpr BlockFunction resizing = each_element<unchanged, To, From>;

void copy_elements(const Block& block) {
  __builtin_memmove(block.result, block.arguments[0], block.count * size_of(block.settings.to));
}

[[gnu::cold]] ConversionStep between_integers(ElementType from, ElementType to) {
  const size_t size = size_of(from), wanted = size_of(to);
  if (size == wanted) return {to, copy_elements};
  if (size == 8) return {wanted == 4 ? to : i32, resizing<uint32_t, uint64_t>};
  if (wanted == 1) return {to, size == 2 ? resizing<uint8_t, uint16_t> : resizing<uint8_t, uint32_t>};
  if (wanted == 2) {
    if (size == 4) return {to, resizing<uint16_t, uint32_t>};
    return {to, from == i8 ? resizing<int16_t, int8_t> : resizing<uint16_t, uint8_t>};
  }
  if (size == 4) return {to, from == i32 ? resizing<int64_t, int32_t> : resizing<uint64_t, uint32_t>};
  if (wanted == 8) to = i32;
  if (size == 2) return {to, from == i16 ? resizing<int32_t, int16_t> : resizing<uint32_t, uint16_t>};
  return {to, from == i8 ? resizing<int32_t, int8_t> : resizing<uint32_t, uint8_t>};
}

[[gnu::cold]] bool is_whole(ElementType type) { return type != f64 && binary_loop(Binary::add, type); }

[[gnu::cold]] ConversionStep conversion_step(ElementType from, ElementType to) {
  if (from == f16) return {to == f64 || is_whole(to) ? f32 : to};
  if (to == boolean) {
    if (from == f32) return {to, each_element<is_nonzero, uint8_t, float>};
    return {to,
            by_width(from, []<class T>(T) -> BlockFunction { return each_element<is_nonzero, uint8_t, T>; })};
  }
  if (from == f32 || from == f64) {
    if (to == f32 || to == f64) return {to, to == f32 ? resizing<float, double> : resizing<double, float>};
    if (to != i32 && !(is_whole(to) && size_of(to) < 4)) return {to};
    return {i32, from == f32 ? each_vector<saturated<float>, float, 1>
                             : each_vector<saturated<double>, double, 1>};
  }
  if (!is_whole(from)) return {to};
  if (is_whole(to)) return between_integers(from, to);
  if (to != f16 && to != f32 && to != f64) return {to};
  if (to == f16) to = f32;  // an integer that this rounds is infinite in f16
  if (from == u8 && to == f32) return {to, resizing<float, uint8_t>};
  if (from == i16 && to == f32) return {to, resizing<float, int16_t>};
  if (from == u16 && to == f32) return {to, resizing<float, uint16_t>};
  if (size_of(from) < 4) return between_integers(from, i32);
  if (from == i32) return {to, to == f32 ? resizing<float, int32_t> : resizing<double, int32_t>};
  if (from == u32) return {to, to == f32 ? resizing<float, uint32_t> : resizing<double, uint32_t>};
  return {to};
}

[[gnu::cold]] BlockFunction truncate_loop(ElementType from, ElementType to) {
  if (to == i32)
    return from == f32 ? each_vector<truncated<float>, float, 1> : each_vector<truncated<double>, double, 1>;
  if (to == i64) return from == f32 ? truncate_long<float> : truncate_long<double>;
  if (to != u32) return nullptr;
  return from == f32 ? each_vector<truncated_unsigned<float>, float, 1>
                     : each_vector<truncated_unsigned<double>, double, 1>;
}

/// A row's last store runs into the next row, or into the slack.
template <class T>
void repeat_elements(void* block, const void* source, int64_t rows, int64_t columns, int64_t row_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    const Vector<T> repeated = read<T>(source, row * row_stride) + Vector<T>{};
    char* const to = static_cast<char*>(block) + row * columns * int64_t{sizeof(T)};
    for (int64_t i = 0; i * int64_t{vector_bytes / sizeof(T)} < columns; ++i) write(to, i, repeated);
  }
}

void gather_block(void* block, const void* source, size_t element_size, int64_t rows, int64_t columns,
                  int64_t row_stride, int64_t column_stride) {
  switch (column_stride == 0 ? element_size : 0) {
    case 1: return repeat_elements<uint8_t>(block, source, rows, columns, row_stride);
    case 2: return repeat_elements<uint16_t>(block, source, rows, columns, row_stride);
    case 8: return repeat_elements<uint64_t>(block, source, rows, columns, row_stride);
    default:
      compiled_kernels<BlockKernels, Isa::LISSOM_ISA>().gather(block, source, element_size, rows, columns,
                                                               row_stride, column_stride);
  }
}

// Reductions, of at least one element.

template <auto combine, class T>
[[gnu::flatten]] void fold_rows(const ReductionTile& given) {
  using V = Vector<T>;
  constexpr int64_t width = vector_bytes / sizeof(T);
  const ReductionTile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const T* const x = static_cast<const T*>(tile.source) + row * tile.stride;
    T total = x[0];
    int64_t i = 1;
    if (tile.columns >= 2 * width) {
      V even = read<V>(x), odd = read<V>(x, 1);
      for (i = 2 * width; i + 2 * width <= tile.columns; i += 2 * width) {
        even = combine(even, read<V>(x + i));
        odd = combine(odd, read<V>(x + i, 1));
      }
      T parts[width];
      write(parts, 0, combine(even, odd));
      total = parts[0];
      for (int64_t k = 1; k < width; ++k) total = static_cast<T>(combine(total, parts[k]));
    }
    for (; i < tile.columns; ++i) total = static_cast<T>(combine(total, x[i]));
    static_cast<T*>(tile.target)[row] = total;
  }
}

template <auto combine, class T>
[[gnu::flatten]] void fold_columns(const ReductionTile& given) {
  using V = Vector<T>;
  constexpr int64_t width = vector_bytes / sizeof(T);
  const ReductionTile tile = given;
  T* const y = static_cast<T*>(tile.target);
  __builtin_memcpy(y, tile.source, tile.columns * sizeof(T));
  for (int64_t row = 1; row < tile.rows; ++row) {
    const T* const x = static_cast<const T*>(tile.source) + row * tile.stride;
    int64_t i = 0;
    for (; i + width <= tile.columns; i += width) write(y + i, 0, combine(read<V>(y + i), read<V>(x + i)));
    for (; i < tile.columns; ++i) y[i] = static_cast<T>(combine(y[i], x[i]));
  }
}

template <auto combine, class T>
LISSOM_INLINE ReductionFunction folding(bool each_row) {
  return each_row ? fold_rows<combine, T> : fold_columns<combine, T>;
}

template <auto combine>
LISSOM_INLINE ReductionFunction extreme(ElementType type, bool each_row) {
  switch (type) {
    case boolean:
    case u8: return folding<combine, uint8_t>(each_row);
    case i8: return folding<combine, int8_t>(each_row);
    case i32: return folding<combine, int32_t>(each_row);
    case i64: return folding<combine, int64_t>(each_row);
    case f64: return folding<combine, double>(each_row);
    default: return nullptr;
  }
}

[[gnu::cold]] ReductionFunction reduce_loop(Reduction reduction, ElementType type, bool each_row) {
  if (reduction == Reduction::max) return extreme<most>(type, each_row);
  if (reduction == Reduction::min) return extreme<least>(type, each_row);
  if (type == f64)
    return reduction == Reduction::sum ? folding<sum, double>(each_row) : folding<product, double>(each_row);
  return reduction == Reduction::sum && (type == i64 || type == u64) ? folding<sum, uint64_t>(each_row)
                                                                     : nullptr;
}

}  // namespace
}  // namespace lissom::LISSOM_ISA::typed

template <>
const lissom::TypedKernels& lissom::compiled_kernels<lissom::TypedKernels, lissom::Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA::typed;
  static constexpr TypedKernels loops = {
      .binary = binary_loop,
      .has_zero = has_zero,
      .unary = unary_loop,
      .compare = compare_loop,
      .shift = shift_loop,
      .select = select_loop,
      .convert = conversion_step,
      .truncate = truncate_loop,
      .gather = gather_block,
      .reduce = reduce_loop,
  };
  return loops;
}

#endif
