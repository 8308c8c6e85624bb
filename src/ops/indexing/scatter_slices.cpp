#include "ops/indexing/scatter_slices.h"

#include <type_traits>
#include <utility>

#include "base/types/element_traits.h"
#include "kernels/copy/strided_copy.h"
#include "kernels/reduce/accumulation.h"
#include "ops/indexing/lookup.h"

namespace lissom {
namespace {

struct Slices {
  std::byte* output;
  const std::byte* updates;
  std::span<const int64_t> positions;
  int64_t extent;  // slices in the output
  int64_t length;  // elements in each
  Run* run;        // which keeps new strings
};

template <class T>
struct Complex {
  T real, imaginary;
};

/// Integers wrap around, and a NaN wins every comparison.
template <class T>
void combine(T* y, const T* x, int64_t count, ScatterReduction reduction) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = 0; i < count; ++i) {
    switch (reduction) {
      case ScatterReduction::mul:
        y[i] = static_cast<T>(static_cast<Wrapping>(y[i]) * static_cast<Wrapping>(x[i]));
        break;
      case ScatterReduction::max: y[i] = x[i] > y[i] || x[i] != x[i] ? x[i] : y[i]; break;
      case ScatterReduction::min: y[i] = x[i] < y[i] || x[i] != x[i] ? x[i] : y[i]; break;
      default: y[i] = static_cast<T>(static_cast<Wrapping>(y[i]) + static_cast<Wrapping>(x[i]));
    }
  }
}

template <class T>
void combine(Complex<T>* y, const Complex<T>* x, int64_t count, ScatterReduction reduction) {
  for (int64_t i = 0; i < count; ++i) {
    const auto [a, b] = y[i];
    const auto [c, d] = x[i];
    y[i] = reduction == ScatterReduction::add ? Complex<T>{a + c, b + d}
                                              : Complex<T>{a * c - b * d, a * d + b * c};
  }
}

template <class T>
void reduce_slices(const Slices& slices, ScatterReduction reduction) {
  const auto* update = reinterpret_cast<const T*>(slices.updates);
  for (const int64_t position : slices.positions) {
    const bool is_plain = position >= 0 && position < slices.extent;
    T* const slice = reinterpret_cast<T*>(slices.output) +
                     (is_plain ? position : checked_index(position, slices.extent)) * slices.length;
    combine(slice, update, slices.length, reduction);
    update += slices.length;
  }
}

/// The mean of `count` numbers. For integers it is exact and rounds down, and no sum overflows.
template <class T>
class Mean {
 public:
  explicit Mean(size_t count) : count_(static_cast<T>(count)) {}

  void add(T x) {
    if constexpr (std::is_integral_v<T>) {
      T rest = x % count_;
      const bool borrows = std::is_signed_v<T> && static_cast<int64_t>(rest) < 0;
      rest += remainder_ + (borrows ? count_ : 0);
      total_ += static_cast<uint64_t>(x / count_) - borrows + (rest >= count_);
      remainder_ = rest % count_;
    } else {
      total_ += x;
    }
  }
  T result() const { return static_cast<T>(std::is_integral_v<T> ? total_ : total_ / count_); }

 private:
  T count_;
  std::conditional_t<std::is_integral_v<T>, uint64_t, T> total_ = 0;  // of the quotients, for integers
  T remainder_ = 0;
};

template <class T>
void average_slices(const Slices& slices, ScatterReduction) {
  // The updates of each slice, as a linked list.
  std::vector<int64_t> first(static_cast<size_t>(slices.extent), -1);
  std::vector<int64_t> next(slices.positions.size());
  for (int64_t u = std::ssize(next); u-- > 0;) {
    next[u] = std::exchange(first[checked_index(slices.positions[u], slices.extent)], u);
  }
  for (int64_t slice = 0; slice < slices.extent; ++slice) {
    size_t count = 1;
    for (int64_t u = first[slice]; u >= 0; u = next[u]) ++count;
    for (int64_t i = 0; count > 1 && i < slices.length; ++i) {
      T& element = reinterpret_cast<T*>(slices.output)[slice * slices.length + i];
      Mean<T> mean(count);
      mean.add(element);
      for (int64_t u = first[slice]; u >= 0; u = next[u]) {
        mean.add(reinterpret_cast<const T*>(slices.updates)[u * slices.length + i]);
      }
      element = mean.result();
    }
  }
}

void append_strings(const Slices& slices, ScatterReduction) {
  const auto* update = reinterpret_cast<const std::string_view*>(slices.updates);
  for (const int64_t position : slices.positions) {
    auto* slice = reinterpret_cast<std::string_view*>(slices.output) +
                  checked_index(position, slices.extent) * slices.length;
    for (int64_t i = 0; i < slices.length; ++i)
      slice[i] = slices.run->keep_text(std::string(slice[i]).append(*update++));
  }
}

struct Reducer {
  ElementType type;                                          // in which it works
  void (*apply)(const Slices&, ScatterReduction) = nullptr;  // null if updates replace
  ScatterKernel kernel = nullptr;                            // instead
};

Reducer reducer_for(ElementType type, ScatterReduction reduction) {
  using enum ElementType;
  if (reduction == ScatterReduction::none) return {type};
  if (type == string && reduction == ScatterReduction::add) return {string, append_strings};
  const bool mean = reduction == ScatterReduction::mean;
  if (!mean) {
    const Reduction vector_reduction = reduction == ScatterReduction::add   ? Reduction::sum
                                       : reduction == ScatterReduction::mul ? Reduction::product
                                       : reduction == ScatterReduction::max ? Reduction::max
                                                                            : Reduction::min;
    const ElementType wide = type == f16 || type == bf16 ? f32 : type;
    if (const ScatterKernel kernel = scatter_kernel(wide, vector_reduction)) return {wide, nullptr, kernel};
  }
  if (type == u64) return {u64, mean ? average_slices<uint64_t> : reduce_slices<uint64_t>};
  if (types::integers.contains(type) || (type == boolean && !mean)) {
    return {i64, mean ? average_slices<int64_t> : reduce_slices<int64_t>};
  }
  if (types::floats.contains(type)) return {f64, mean ? average_slices<double> : reduce_slices<double>};
  check((type == complex64 || type == complex128) &&
            (reduction == ScatterReduction::add || reduction == ScatterReduction::mul),
        "this reduction is not defined for {}", type);
  return {type, type == complex64 ? reduce_slices<Complex<float>> : reduce_slices<Complex<double>>};
}

}  // namespace

void emit_scatter(Binding& op, const Operand& base, const Operand& positions, const Operand& updates,
                  ScatterReduction reduction) {
  const Shape shape = op.output_shape(0);
  if (updates.size() == 0) return op.set_output(0, base.expanded(shape));
  const Reducer reducer = reducer_for(base.type, reduction);
  const Operand start = op.converted(base, reducer.type).expanded(shape);
  const Operand list = op.converted(op.arranged(updates), reducer.type);
  const Operand output = op.output_as(0, reducer.type);
  if (list.ref.buffer != start.ref.buffer && positions.ref.buffer != start.ref.buffer) {
    op.allow_in_place(output, start);
  }
  const int64_t count = positions.size(), length = list.size() / count, extent = output.size() / length;
  op.step([copy = StridedCopy(size_of(output.type), shape, output.strides, start.strides), from = start.ref,
           to = output.ref, places = positions.ref, items = list.ref, count, length, extent, reducer,
           reduction, threads = op.threads_for(0.2 * static_cast<double>(output.size()))](Run& run) {
    if (run.data(to) != run.data(from)) {
      run.parallel_ranges(threads, copy.piece_count(), 1, [&](int64_t begin, int64_t end, int) {
        copy.run(run.data(to), run.data(from), begin, end);
      });
    }
    const std::span<const int64_t> indices(run.data<int64_t>(places), static_cast<size_t>(count));
    if (reducer.apply)
      return reducer.apply({run.data(to), run.data(items), indices, extent, length, &run}, reduction);
    const int64_t bytes = length * static_cast<int64_t>(size_of(reducer.type));
    const int64_t moved =
        reducer.kernel
            ? reducer.kernel({run.data(to), run.data(items), indices.data(), count, extent, length, length})
            : scatter_items(run.data(to), run.data(items), indices.data(), count, {bytes, extent, bytes});
    if (moved < count) checked_index(indices[moved], extent);
  });
}

}  // namespace lissom
