// The Reduce operators, and global pooling.
#include <cmath>

#include "base/types/element_traits.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"

namespace lissom {
namespace {

using enum ElementType;

/// The means by which a formula reduces.
struct Reducer {
  Term operator()(Reduction reduction, Term x) const {
    return x.program->read(reduce(binding, reduction, x.program->evaluate(x), axes));
  }

  Binding& binding;
  const AxisSet& axes;
};

/// From the input in its lane type to the result, which keeps the reduced axes.
using Formula = Term(const Reducer& over, Term x);

Term as_real(Term x) { return x.type() == f32 ? x : x.program->convert(x, f64); }

Term sum(const Reducer& over, Term x) { return over(Reduction::sum, x); }
Term product_of(const Reducer& over, Term x) { return over(Reduction::product, x); }
Term sum_of_squares(const Reducer& over, Term x) { return sum(over, apply(Unary::square, x)); }
Term l1_norm(const Reducer& over, Term x) { return sum(over, apply(Unary::abs, x)); }
Term l2_norm(const Reducer& over, Term x) { return apply(Unary::sqrt, sum_of_squares(over, as_real(x))); }

Term log_sum(const Reducer& over, Term x) {
  return cast(apply(Unary::log, sum(over, as_real(x))), over.binding.type(0));
}

/// That of nothing is 0.
Term mean(const Reducer& over, Term x) {
  if (over.binding.strided_input(0).size() == 0) return sum(over, x);
  return x.program->read(average(over.binding, x.program->evaluate(x), over.axes));
}

template <Reduction reduction>
Term extreme(const Reducer& over, Term x) {
  const ElementType type = over.binding.type(0);
  if (over.binding.strided_input(0).size() != 0) return over(reduction, x.program->raw_input(0));
  if (x.type() != i64 || type == i64) return over(reduction, x);
  // No elements give the limit of their own type, not of the lane's.
  const bool is_signed = types::signed_integers.contains(type);
  const double limit = std::ldexp(1, type == boolean ? 1 : bit_width(type) - is_signed);
  const Term result = over(reduction, x);
  return reduction == Reduction::max ? apply(Binary::max, result, number(is_signed ? -limit : 0, x))
                                     : apply(Binary::min, result, number(limit - 1, x));
}

Term log_sum_exp(const Reducer& over, Term x) {
  x = as_real(x);
  const Term top = over(Reduction::max, x);
  const Term is_finite = compare(Comparison::less, apply(Unary::abs, top), number(HUGE_VAL, x));
  const Term shift = x.program->read(x.program->evaluate(select(is_finite, top, number(0, x))));
  return apply(Unary::log, sum(over, apply(Unary::exp, x - shift))) + shift;
}

Term lp_norm(const Reducer& over, Term x) {
  const auto p = static_cast<double>(over.binding.node.integer("p"));
  return power(sum(over, power(apply(Unary::abs, x), number(p, x))), number(1 / p, x));
}

void bind_formula(Binding& binding, const AxisSet& axes, Formula formula) {
  Program program(binding);
  // As doubles, these saturate where they would overflow.
  const bool saturates = binding.type(0) == i32 || binding.type(0) == u32;
  const Term x = saturates ? as_real(program.raw_input(0)) : program.input(0);
  const Term result = formula({binding, axes}, x);
  const Operand kept = program.evaluate(program.convert(result, binding.output_type(0)));
  binding.set_output(0, binding.reshaped(kept, binding.output_shape(0)));
}

/// Nothing if they are not known yet.
std::optional<AxisSet> reduced_axes(Inference& op) {
  const size_t rank = op.rank(0);
  // PyTorch reduces a scalar along the axis 0 or -1.
  const bool none_given = rank == 0 || (op.has_input(1) && op.dims(1) == Dims{0});
  const std::optional<Shape> axes = none_given ? Shape() : op.read_list("axes", 1);
  if (!axes) return std::nullopt;
  if (axes->empty())
    return AxisSet(rank, !op.node.has("noop_with_empty_axes") || !op.node.integer("noop_with_empty_axes"));
  AxisSet flags(rank);
  for (const int64_t axis : *axes) flags[normalize_axis(axis, rank)] = true;
  return flags;
}

void infer_reduce(Inference& op) {
  const bool keeps = op.node.integer("keepdims") != 0;
  const std::optional<AxisSet> axes = reduced_axes(op);
  if (!axes) {
    if (keeps) op.set_dims(0, unknown_dims(op.rank(0)));
    return;
  }
  Dims dims;
  for (size_t axis = 0; axis < axes->size(); ++axis) {
    if (keeps || !(*axes)[axis]) dims.push_back((*axes)[axis] ? 1 : op.dims(0)[axis]);
  }
  op.set_dims(0, std::move(dims));
}

template <Formula formula>
constexpr Operator reducing(const char* name, const char* versions = "1 11 13 18",
                            const char* types = "T=numbers") {
  return {.name = name,
          .versions = versions,
          .inputs = "data:T axes:int64?@18..",
          .outputs = "reduced:T",
          .types = types,
          .attributes = "axes:ints?@..17 keepdims:flag=1 noop_with_empty_axes:int=0@18..",
          .infer = infer_reduce,
          .bind = [](Binding& binding) { bind_formula(binding, reduced_axes(binding).value(), formula); },
          .traits = {.family = Family::reduction}};
}

void infer_global_pool(Inference& op) {
  check(op.rank(0) >= 2, "the input must be [batch, channels, ...], not {}", op.dims(0));
  if (op.node.has("p")) check(op.node.integer("p") > 0, "p must be positive, not {}", op.node.integer("p"));
  Dims dims(op.dims(0).slice(0, 2));
  dims.resize(op.rank(0), 1);
  op.set_dims(0, std::move(dims));
}

template <Formula formula>
constexpr Operator global_pool(const char* name, const char* versions = "1 22", const char* attributes = "") {
  return {.name = name,
          .versions = versions,
          .inputs = "X:T",
          .outputs = "Y:T",
          .types = "T=floats",
          .attributes = attributes,
          .infer = infer_global_pool,
          .bind = [](Binding& binding) {
            bind_formula(binding, axis_range(2, binding.rank(0), binding.rank(0)), formula);
          }};
}

}  // namespace

extern const Operator op_ReduceL1 = reducing<l1_norm>("ReduceL1");
extern const Operator op_ReduceL2 = reducing<l2_norm>("ReduceL2");
extern const Operator op_ReduceLogSum = reducing<log_sum>("ReduceLogSum", "1 11 13 18 28");
extern const Operator op_ReduceLogSumExp = reducing<log_sum_exp>("ReduceLogSumExp", "1 11 13 18 28");
extern const Operator op_ReduceMax =
    reducing<extreme<Reduction::max>>("ReduceMax", "1 11 12 13 18 20", "T=numbers|bool");
extern const Operator op_ReduceMean = reducing<mean>("ReduceMean");
extern const Operator op_ReduceMin =
    reducing<extreme<Reduction::min>>("ReduceMin", "1 11 12 13 18 20", "T=numbers|bool");
extern const Operator op_ReduceProd = reducing<product_of>("ReduceProd");
extern const Operator op_ReduceSumSquare = reducing<sum_of_squares>("ReduceSumSquare");

/// Its axes became an input earlier than the others'.
extern const Operator op_ReduceSum = {
    .name = "ReduceSum",
    .versions = "1 11 13",
    .inputs = "data:T axes:int64?@13..",
    .outputs = "reduced:T",
    .types = "T=numbers",
    .attributes = "axes:ints?@..12 keepdims:flag=1 noop_with_empty_axes:int=0@13..",
    .infer = infer_reduce,
    .bind = reducing<sum>("").bind,
    .traits = {.family = Family::reduction},
};

extern const Operator op_GlobalAveragePool = global_pool<mean>("GlobalAveragePool");
extern const Operator op_GlobalLpPool = global_pool<lp_norm>("GlobalLpPool", "1 2 22", "p:int=2");
extern const Operator op_GlobalMaxPool = global_pool<extreme<Reduction::max>>("GlobalMaxPool");

}  // namespace lissom
