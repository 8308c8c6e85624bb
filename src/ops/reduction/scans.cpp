// Operators that walk along one axis in order: the position of an extreme, and cumulative results.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/reduce/accumulation.h"
#include "kernels/reduce/extremes.h"
#include "ops/elementwise/program.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

/// Emits a step that hands out runs of neighbouring lines: their number, the first's number, and its offset.
/// Lines that are not innermost are neighbours within one position of the outer axes.
template <class Task>
void emit_lines(Binding& binding, const Lines& lines, double cost_per_element, Task task) {
  binding.step(
      [task, count = lines.outer * lines.inner, length = lines.length, inner = lines.inner,
       threads = binding.threads_for(cost_per_element * static_cast<double>(lines.x.size()))](Run& run) {
        constexpr int64_t cache_line = 16;  // in elements
        run.parallel_ranges(threads, count, inner > 1 ? cache_line : 1, [&](int64_t line, int64_t end, int) {
          while (line < end) {
            const int64_t column = line % inner,
                          neighbours = inner > 1 ? std::min(end - line, inner - column) : end - line;
            task(run, neighbours, line, (line - column) * length + column);
            line += neighbours;
          }
        });
      });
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

void bind_arg(Binding& binding, bool largest) {
  const bool is_scalar = binding.rank(0) == 0;
  const size_t axis = is_scalar ? 0 : normalize_axis(binding.node.integer("axis"), binding.rank(0));
  Operand x = binding.strided_input(0);
  if (size_of(x.type) <= 2) x = binding.converted(x, f32);  // which holds all their values
  const Lines lines = lines_along(binding, is_scalar ? binding.reshaped(x, Shape{1}) : x, axis, axis + 1);
  Shape shape = lines.x.shape;
  shape[axis] = 1;
  const Operand positions = binding.temporary(i64, std::move(shape), lines.order);
  const bool last = binding.node.has("select_last_index") && binding.node.integer("select_last_index");
  emit_lines(binding, lines, lines.x.type == f32 ? cost::vector_function : cost::scalar,
             [find = extreme_finder(lines.x.type, lines.length), source = lines.x.ref, target = positions.ref,
              size = static_cast<int64_t>(size_of(lines.x.type)), length = lines.length, inner = lines.inner,
              largest, last](Run& run, int64_t count, int64_t first, int64_t offset) {
               find({run.data<int64_t>(target) + first, run.data(source) + offset * size, count, length,
                     inner, largest, last});
             });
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
          .bind = [](Binding& binding) { bind_arg(binding, largest); }};
}

struct Sum {
  static constexpr double identity = 0;
  static constexpr Reduction reduction = Reduction::sum;
  auto operator()(auto a, auto b) const { return a + b; }
};

struct Product {
  static constexpr double identity = 1;
  static constexpr Reduction reduction = Reduction::product;
  auto operator()(auto a, auto b) const { return a * b; }
};

struct LogSumExp {
  static constexpr double identity = -HUGE_VAL;
  double operator()(double a, double b) const {
    if (std::isinf(a) && a == b) return a;
    return std::max(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
  }
};

/// A RunningKernel whose totals stay in a register, one column after another.
template <class T, class Combine>
void run_down_columns(const RunningRows& job) {
  const int64_t rows = job.rows, stride = job.stride;
  for (int64_t column = 0; column < job.columns; ++column) {
    T* const totals = static_cast<T*>(job.totals) + column;
    const T* const terms = static_cast<const T*>(job.terms) + column;
    T total = *totals;
    for (int64_t row = 0, at = 0; row < rows; ++row, at += stride)
      totals[at + stride] = total = Combine()(total, terms[at]);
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

/// `x` is in a type that the kernels take. `along` is for an innermost axis, and `across` for the others.
void emit_cumulative(Binding& binding, Operand x, double identity, RunningKernel along,
                     RunningKernel across) {
  const auto flag = [&](const char* name) {
    return binding.node.has(name) && binding.node.integer(name) != 0;
  };
  const size_t axis = cumulative_axis(binding).value();
  const ElementType type = x.type;
  const auto size = static_cast<int64_t>(size_of(type));
  if (size == 4) x.type = f32;  // so that it is only arranged, and not widened
  const Lines lines = lines_along(binding, x, axis, axis + 1);
  const int64_t length = lines.length, inner = lines.inner, stride = flag("reverse") ? -inner : inner;
  emit_lines(binding, lines, inner > 1 ? cost::vector_function : cost::scalar,
             [=, source = lines.x.ref, target = binding.output_as(0, type, lines.order).ref,
              start = flag("exclusive") ? binding.scalar(identity, type).ref : Ref()](
                 Run& run, int64_t count, int64_t, int64_t offset) {
               if (stride < 0) offset += (length - 1) * inner;
               std::byte* const totals = run.data(target) + offset * size;
               const std::byte* const terms = run.data(source) + offset * size;
               const int64_t spacing = (inner > 1 ? 1 : length) * size,
                             skipped = start || length == 1 ? 0 : stride * size;
               for (int64_t at = 0; at < count * spacing; at += spacing) {
                 const std::byte* const first = start ? run.data(start) : terms + at;
                 size == 4 ? std::memcpy(totals + at, first, 4) : std::memcpy(totals + at, first, 8);
                 if (inner == 1) along({totals + at, terms + at + skipped, length - 1, 1, stride});
               }
               if (inner > 1) across({totals, terms + skipped, length - 1, count, stride});
             });
}

template <class Combine>
void bind_cumulative(Binding& binding) {
  const Operand& x = binding.strided_input(0);
  const ElementType type = size_of(x.type) == 4 ? x.type : lane_type(x.type);
  emit_cumulative(binding, binding.converted(x, type), Combine::identity,
                  type == f32          ? run_down_columns<float, Combine>
                  : type == f64        ? run_down_columns<double, Combine>
                  : size_of(type) == 4 ? run_down_columns<uint32_t, Combine>
                                       : run_down_columns<uint64_t, Combine>,
                  running_kernel<Combine::reduction>(type));
}

void bind_log_cum_sum_exp(Binding& binding) {
  constexpr RunningKernel kernel = run_down_columns<double, LogSumExp>;
  emit_cumulative(binding, binding.converted(binding.strided_input(0), f64), LogSumExp::identity, kernel,
                  kernel);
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
