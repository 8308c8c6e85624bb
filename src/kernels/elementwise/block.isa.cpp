#include "kernels/elementwise/block.h"

#include "kernels/elementwise/unary.h"
#include "kernels/simd/independent.h"
#include "kernels/simd/vector_math.h"

namespace lissom::LISSOM_ISA {
namespace {

void unary(const Block& block) {
  compiled_kernels<UnaryKernels, Isa::LISSOM_ISA>().apply(
      block.settings.unary, static_cast<float*>(block.result), 0,
      static_cast<const float*>(block.arguments[0]), 0, 1, block.count);
}

/// Applies a function to the arguments with the given indices.
template <int... argument, class Function>
LISSOM_INLINE void map_vectors(const Block& block, Function function) {
  auto* result = static_cast<float*>(block.result);
  const float* sources[] = {static_cast<const float*>(block.arguments[argument])...};
  const int64_t count = block.count;
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    const Floats first = function(load(sources[argument] + i)...);
    const Floats second = function(load(sources[argument] + i + lanes)...);
    store(result + i, first);
    store(result + i + lanes, second);
  }
  for (; i < count; i += lanes) {
    store_up_to(result + i, function(load_up_to(sources[argument] + i, count - i)...), count - i);
  }
}

template <Binary operation>
void binary(const Block& block) {
  map_vectors<0, 1>(block, [](Floats a, Floats b) {
    if constexpr (operation == Binary::add) return a + b;
    if constexpr (operation == Binary::sub) return a - b;
    if constexpr (operation == Binary::mul) return a * b;
    if constexpr (operation == Binary::div) return a / b;
    if constexpr (operation == Binary::min) return minimum(a, b);
    if constexpr (operation == Binary::max) return maximum(a, b);
    if constexpr (operation == Binary::prelu) return select(a < 0.0f, a * b, a);
  });
}

void multiply_add(const Block& block) {
  map_vectors<0, 1, 2>(block, [](Floats a, Floats b, Floats c) { return a * b + c; });
}

#if LISSOM_AVX2 || LISSOM_AVX512
constexpr int f16_group = 8;
LISSOM_INLINE void widen_group(void* floats, const void* halves) {
  _mm256_storeu_ps(static_cast<float*>(floats),
                   _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(halves))));
}
LISSOM_INLINE void narrow_group(void* halves, const void* floats) {
  _mm_storeu_si128(
      static_cast<__m128i*>(halves),
      _mm256_cvtps_ph(_mm256_loadu_ps(static_cast<const float*>(floats)), _MM_FROUND_TO_NEAREST_INT));
}
#elif LISSOM_NEON
constexpr int f16_group = 4;
LISSOM_INLINE void widen_group(void* floats, const void* halves) {
  store(static_cast<float*>(floats),
        vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(static_cast<const uint16_t*>(halves)))));
}
LISSOM_INLINE void narrow_group(void* halves, const void* floats) {
  vst1_u16(static_cast<uint16_t*>(halves), vreinterpret_u16_f16(vcvt_f16_f32(load(floats))));
}
#endif

#if LISSOM_AVX2 || LISSOM_AVX512 || LISSOM_NEON
template <class To, class From, void convert_group(void*, const void*)>
void convert_groups(const Block& block) {
  auto* to = static_cast<To*>(block.result);
  const auto* from = static_cast<const From*>(block.arguments[0]);
  int64_t left = block.count;
  for (; left >= f16_group; left -= f16_group, to += f16_group, from += f16_group) convert_group(to, from);
  if (left == 0) return;
  From last[f16_group] = {};
  To converted[f16_group];
  __builtin_memcpy(last, from, left * sizeof(From));
  convert_group(converted, last);
  __builtin_memcpy(to, converted, left * sizeof(To));
}

constexpr BlockFunction widen_f16 = convert_groups<float, uint16_t, widen_group>;
constexpr BlockFunction narrow_f16 = convert_groups<uint16_t, float, narrow_group>;
#else
constexpr BlockFunction widen_f16 = nullptr;
constexpr BlockFunction narrow_f16 = nullptr;
#endif

/// For loops that mix element sizes, which the compiler vectorises well given groups of a fixed length.
template <class Body>
LISSOM_INLINE void for_each_index(int64_t count, Body body) {
  constexpr int group = sizeof(Floats);
  int64_t start = 0;
  for (; start + group <= count; start += group) {
    LISSOM_INDEPENDENT
    for (int i = 0; i < group; ++i) body(start + i);
  }
  for (; start < count; ++start) body(start);
}

template <class T, Comparison comparison>
void compare(const Block& block) {
  auto* result = static_cast<uint8_t*>(block.result);
  const auto* a = static_cast<const T*>(block.arguments[0]);
  const auto* b = static_cast<const T*>(block.arguments[1]);
  for_each_index(block.count, [=](int64_t i) {
    if constexpr (comparison == Comparison::equal) result[i] = a[i] == b[i];
    if constexpr (comparison == Comparison::less) result[i] = a[i] < b[i];
    if constexpr (comparison == Comparison::less_or_equal) result[i] = a[i] <= b[i];
  });
}

template <Bitwise operation>
void bitwise(const Block& block) {
  auto* result = static_cast<uint8_t*>(block.result);
  const auto* a = static_cast<const uint8_t*>(block.arguments[0]);
  const auto* b = static_cast<const uint8_t*>(block.arguments[1]);
  for_each_index(block.count * static_cast<int64_t>(size_of(block.settings.to)), [=](int64_t i) {
    if constexpr (operation == Bitwise::both) result[i] = a[i] & b[i];
    if constexpr (operation == Bitwise::either) result[i] = a[i] | b[i];
    if constexpr (operation == Bitwise::different) result[i] = a[i] ^ b[i];
  });
}

template <size_t size>
LISSOM_INLINE void copy_element(void* target, int64_t target_index, const void* source,
                                int64_t source_index) {
  constexpr int64_t step = size;
  __builtin_memmove(static_cast<char*>(target) + target_index * step,
                    static_cast<const char*>(source) + source_index * step, size);
}

template <size_t size>
void select_elements(const Block& block) {
  const auto* condition = static_cast<const uint8_t*>(block.arguments[0]);
  if constexpr (size == sizeof(float)) {
    auto* result = static_cast<uint32_t*>(block.result);
    const auto* yes = static_cast<const uint32_t*>(block.arguments[1]);
    const auto* no = static_cast<const uint32_t*>(block.arguments[2]);
    for_each_index(block.count, [=](int64_t i) {
      const uint32_t mask = condition[i] ? ~0u : 0u;
      result[i] = (yes[i] & mask) | (no[i] & ~mask);
    });
  } else {
    for (int64_t i = 0; i < block.count; ++i) {
      copy_element<size>(block.result, i, block.arguments[condition[i] ? 1 : 2], i);
    }
  }
}

template <size_t size>
void gather_elements(void* block, const void* source, int64_t rows, int64_t columns, int64_t row_stride,
                     int64_t column_stride) {
  for (int64_t row = 0, next = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      copy_element<size>(block, next++, source, row * row_stride + i * column_stride);
    }
  }
}

/// For a column stride of 0 or 1. A row's last store runs into the next row, or into the slack.
void gather_vectors(float* block, const float* source, int64_t rows, int64_t columns, int64_t row_stride,
                    bool repeats) {
  for (int64_t row = 0; row < rows; ++row, block += columns) {
    const float* elements = source + row * row_stride;
    if (repeats) {
      int32_t bits;
      __builtin_memcpy(&bits, elements, sizeof bits);
      for (int64_t i = 0; i < columns; i += lanes) store(block + i, from_bits(splat_int(bits)));
    } else {
      for (int64_t i = 0; i < columns; i += lanes) store(block + i, load_up_to(elements + i, columns - i));
    }
  }
}

void gather(void* block, const void* source, size_t element_size, int64_t rows, int64_t columns,
            int64_t row_stride, int64_t column_stride) {
  if (element_size == sizeof(float) && (column_stride == 0 || column_stride == 1)) {
    return gather_vectors(static_cast<float*>(block), static_cast<const float*>(source), rows, columns,
                          row_stride, column_stride == 0);
  }
  const auto size = static_cast<int64_t>(element_size);
  const int64_t row_bytes = columns * size;
  if (row_bytes >= 16 && (column_stride == 1 || (column_stride == 0 && size == 1))) {
    for (int64_t row = 0; row < rows; ++row) {
      char* to = static_cast<char*>(block) + row * row_bytes;
      const char* from = static_cast<const char*>(source) + row * row_stride * size;
      column_stride ? __builtin_memcpy(to, from, row_bytes) : __builtin_memset(to, *from, row_bytes);
    }
    return;
  }
  switch (element_size) {
    case 1: return gather_elements<1>(block, source, rows, columns, row_stride, column_stride);
    case 2: return gather_elements<2>(block, source, rows, columns, row_stride, column_stride);
    case 4: return gather_elements<4>(block, source, rows, columns, row_stride, column_stride);
    case 8: return gather_elements<8>(block, source, rows, columns, row_stride, column_stride);
    default: return gather_elements<16>(block, source, rows, columns, row_stride, column_stride);
  }
}

constexpr BlockKernels table = {
    .unary = unary,
    .binary = {nullptr, binary<Binary::add>, binary<Binary::sub>, binary<Binary::mul>, binary<Binary::div>,
               binary<Binary::min>, binary<Binary::max>, binary<Binary::prelu>},
    .multiply_add = multiply_add,
    .widen_f16 = widen_f16,
    .narrow_f16 = narrow_f16,
    .compare_f32 = {compare<float, Comparison::equal>, compare<float, Comparison::less>,
                    compare<float, Comparison::less_or_equal>},
    .bitwise = {bitwise<Bitwise::both>, bitwise<Bitwise::either>, bitwise<Bitwise::different>},
    .select = {select_elements<1>, select_elements<2>, select_elements<4>, select_elements<8>,
               select_elements<16>},
    .gather = gather,
};

}  // namespace
}  // namespace lissom::LISSOM_ISA

template <>
const lissom::BlockKernels& lissom::compiled_kernels<lissom::BlockKernels, lissom::Isa::LISSOM_ISA>() {
  return LISSOM_ISA::table;
}
