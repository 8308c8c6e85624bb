// Operators that walk along one axis in order: the position of an extreme, and cumulative results.
#include <algorithm>
#include <cmath>

#include "ops/elementwise/program.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

/// The line [index / inner, :, index % inner] for each index in a range.
struct LineRange {
  void* target;
  const void* source;
  int64_t begin, end;
  int64_t length, inner;
  bool reverse;
  bool exclusive;

  int64_t step() const { return reverse ? -inner : inner; }
  /// Where a walk along a line starts.
  int64_t start(int64_t index) const {
    return (index / inner * length + (reverse ? length - 1 : 0)) * inner + index % inner;
  }
};

using LineFunction = void (*)(const LineRange&);

void emit_lines(Binding& binding, LineFunction function, const Lines& lines, Ref target, bool reverse,
                bool exclusive) {
  binding.step([=, source = lines.x.ref, count = lines.outer * lines.inner, length = lines.length,
                inner = lines.inner,
                threads = binding.threads_for(cost::scalar * static_cast<double>(lines.x.size()))](Run& run) {
    run.parallel_ranges(threads, count, 1, [&](int64_t begin, int64_t end, int) {
      function({run.data(target), run.data(source), begin, end, length, inner, reverse, exclusive});
    });
  });
}

/// The first extreme, or if `reverse` the last. No number beats a NaN at the start, and a later NaN beats
/// none.
template <class T, bool largest>
void find_extremes(const LineRange& range) {
  const int64_t step = range.inner;
  const int64_t length = range.length;
  const bool last = range.reverse;
  for (int64_t index = range.begin; index < range.end; ++index) {
    const T* line = static_cast<const T*>(range.source) + index / step * length * step + index % step;
    T best = *line;
    int64_t position = 0;
    for (int64_t i = 1; i < length; ++i) {
      const T value = line[i * step];
      if (!(largest ? value >= best : value <= best) || (value == best && !last)) continue;
      best = value;
      position = i;
    }
    static_cast<int64_t*>(range.target)[index] = position;
  }
}

void infer_arg(Inference& op) {
  Dims dims = op.dims(0);
  if (dims.empty()) return op.set_dims(0, {});  // PyTorch takes a scalar for a line of one
  const size_t axis = normalize_axis(op.node.integer("axis"), dims.size());
  const bool no_elements = dims[axis] == 0;
  dims[axis] = 1;
  check(!no_elements || may_equal(product(dims), 0), "axis {} has no elements to choose from", axis);
  if (!op.node.integer("keepdims")) dims.erase(axis);
  op.set_dims(0, std::move(dims));
}

template <bool largest>
void bind_arg(Binding& binding) {
  const bool is_scalar = binding.rank(0) == 0;
  const size_t axis = is_scalar ? 0 : normalize_axis(binding.node.integer("axis"), binding.rank(0));
  const Operand& x = binding.strided_input(0);
  const Lines lines = lines_along(binding, is_scalar ? binding.reshaped(x, Shape{1}) : x, axis, axis + 1);
  Shape shape = lines.x.shape;
  shape[axis] = 1;
  const Operand positions = binding.temporary(i64, std::move(shape), lines.order);
  const ElementType type = lines.x.type;
  const LineFunction function = type == f32   ? find_extremes<float, largest>
                                : type == f64 ? find_extremes<double, largest>
                                : type == i64 ? find_extremes<int64_t, largest>
                                              : find_extremes<uint64_t, largest>;
  const bool last = binding.node.has("select_last_index") && binding.node.integer("select_last_index");
  emit_lines(binding, function, lines, positions.ref, last, false);
  binding.set_output(0, binding.reshaped(positions, binding.output_shape(0)));
}

template <bool largest>
constexpr Operator arg_extreme(const char* name) {
  return {.name = name,
          .versions = "1 11 12 13",
          .inputs = "data:T",
          .outputs = "reduced:int64",
          .types = "T=numbers",
          .attributes = "axis:int=0 keepdims:flag=1 select_last_index:int=0@12..",
          .infer = infer_arg,
          .bind = bind_arg<largest>};
}

struct Sum {
  static constexpr double identity = 0;
  auto operator()(auto a, auto b) const { return a + b; }
};

struct Product {
  static constexpr double identity = 1;
  auto operator()(auto a, auto b) const { return a * b; }
};

struct LogSumExp {
  static constexpr double identity = -HUGE_VAL;
  double operator()(double a, double b) const {
    if (std::isinf(a) && a == b) return a;
    return std::max(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
  }
};

template <class T, class Combine>
void accumulate(const LineRange& range) {
  const int64_t step = range.step();
  for (int64_t index = range.begin; index < range.end; ++index) {
    auto total = static_cast<T>(Combine::identity);
    for (int64_t i = 0, at = range.start(index); i < range.length; ++i, at += step) {
      const T next = Combine()(total, static_cast<const T*>(range.source)[at]);
      static_cast<T*>(range.target)[at] = range.exclusive ? total : next;
      total = next;
    }
  }
}

/// Nothing if it is not known yet.
std::optional<size_t> cumulative_axis(Inference& op) {
  const std::optional<int64_t> axis = op.has_input(1) ? op.read_integer(1) : op.node.integer("axis");
  return axis ? std::optional(normalize_axis(*axis, op.rank(0))) : std::nullopt;
}

void infer_cumulative(Inference& op) {
  cumulative_axis(op);
  same_shape(op);
}

void emit_cumulative(Binding& binding, const Operand& x, LineFunction function) {
  const auto flag = [&](const char* name) {
    return binding.node.has(name) && binding.node.integer(name) != 0;
  };
  const size_t axis = cumulative_axis(binding).value();
  const Lines lines = lines_along(binding, x, axis, axis + 1);
  emit_lines(binding, function, lines, binding.output_as(0, lines.x.type, lines.order).ref, flag("reverse"),
             flag("exclusive"));
}

template <class Combine>
void bind_cumulative(Binding& binding) {
  const ElementType type = lane_type(binding.type(0));
  emit_cumulative(binding, binding.strided_input(0),
                  type == f32   ? accumulate<float, Combine>
                  : type == f64 ? accumulate<double, Combine>
                                : accumulate<uint64_t, Combine>);
}

void bind_log_cum_sum_exp(Binding& binding) {
  emit_cumulative(binding, binding.converted(binding.strided_input(0), f64), accumulate<double, LogSumExp>);
}

template <class Combine>
constexpr Operator cumulative(const char* name, const char* versions) {
  return {.name = name,
          .versions = versions,
          .inputs = "x:T axis:T2",
          .outputs = "y:T",
          .types = "T=numbers T2=int32|int64",
          .attributes = "exclusive:int=0 reverse:int=0",
          .infer = infer_cumulative,
          .bind = bind_cumulative<Combine>};
}

}  // namespace

extern const Operator op_ArgMax = arg_extreme<true>("ArgMax");
extern const Operator op_ArgMin = arg_extreme<false>("ArgMin");
extern const Operator op_CumProd = cumulative<Product>("CumProd", "26");
extern const Operator op_CumSum = cumulative<Sum>("CumSum", "11 14");

extern const Operator op_LogCumSumExp = {
    .name = "LogCumSumExp",
    .versions = "29",
    .inputs = "X:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = "axis:int=0",
    .infer = infer_cumulative,
    .bind = bind_log_cum_sum_exp,
};

}  // namespace lissom
