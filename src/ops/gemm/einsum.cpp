// Einsum: every operand becomes a view with one axis for each label, and pairs of them a MatMul.

#include <algorithm>

#include "ops/elementwise/formula.h"
#include "ops/reduction/reduce.h"
#include "ops/shape/copy_batch.h"

namespace lissom {
namespace {

/// Labels are numbered from 0, the output's first and in its order.
struct Equation {
  std::vector<Shape> inputs;  // the label of each axis
  size_t output_rank = 0;
  Dims sizes;  // by label
};

/// A letter's code, or for an axis of the ellipsis its negative distance from the ellipsis's end.
Shape symbols_of(std::string_view term, int64_t ellipsis_rank) {
  const size_t dots = term.find("...");
  Shape symbols;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      for (int64_t axis = -ellipsis_rank; axis < 0; ++axis) symbols.push_back(axis);
      i += 2;
      continue;
    }
    const char letter = term[i];
    check((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
          "a term of the equation must be letters and at most one ellipsis");
    symbols.push_back(letter);
  }
  return symbols;
}

Equation parse(const Inference& op) {
  std::string text(op.node.text("equation"));
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view terms = std::string_view(text).substr(0, arrow);
  const size_t count = std::ranges::count(terms, ',') + 1;
  check(count == op.input_count(), "the equation has {} terms, but there are {} inputs", count,
        op.input_count());

  Equation equation;
  Shape all;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view term = take_until(terms, ',');
    const int64_t spare = std::ssize(op.dims(i)) - std::ssize(symbols_of(term, 0));
    const Shape& symbols = equation.inputs.emplace_back(symbols_of(term, spare));
    check(symbols.size() == op.rank(i), "the term '{}' does not fit an input of rank {}", term, op.rank(i));
    ellipsis_rank = std::max(ellipsis_rank, spare);
    all.append(symbols);
  }
  Shape labels =
      symbols_of(arrow == text.npos ? "..." : std::string_view(text).substr(arrow + 2), ellipsis_rank);
  for (char letter = 'A'; arrow == text.npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) labels.push_back(letter);
  }
  for (const int64_t symbol : labels) {
    check(std::ranges::count(labels, symbol) == 1 && std::ranges::count(all, symbol) > 0,
          "each letter of the output must appear once there, and in an input");
  }
  equation.output_rank = labels.size();

  for (size_t i = 0; i < count; ++i) {
    Shape& axes = equation.inputs[i];
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const size_t label = std::ranges::find(labels, axes[axis]) - labels.begin();
      if (label == labels.size()) labels.push_back(axes[axis]);
      axes[axis] = static_cast<int64_t>(label);
      const Dim size = op.dims(i)[axis],
                first = op.dims(i)[std::ranges::find(axes, axes[axis]) - axes.begin()];
      check(may_equal(size, first), "a diagonal cannot run over sizes {} and {}", first, size);
      equation.sizes.resize(labels.size(), 1);
      equation.sizes[label] = broadcast({&equation.sizes[label], 1}, {&size, 1})[0];
    }
  }
  return equation;
}

void infer_einsum(Inference& op) {
  const Equation equation = parse(op);
  op.set_dims(0, equation.sizes.slice(0, equation.output_rank));
}

/// With size 1 along the labels that it lacks. A repeated label takes the diagonal.
Operand by_label(const Operand& x, const Shape& labels, size_t label_count) {
  Operand view = x;
  view.shape = Shape(label_count, 1);
  view.strides = Shape(label_count, 0);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    view.shape[labels[axis]] = x.shape[axis];
    view.strides[labels[axis]] += x.strides[axis];
  }
  return view;
}

/// Sums over the labels that are not needed later, and along which `other` does not vary.
Operand summed_alone(Binding& op, const Operand& x, const AxisSet& needed, const Shape& other) {
  AxisSet axes(x.rank(), false);
  for (size_t i = 0; i < x.rank(); ++i) axes[i] = !needed[i] && x.shape[i] > 1 && other[i] == 1;
  return std::ranges::count(axes, true) > 0 ? reduce(op, Reduction::sum, x, axes) : x;
}

/// The product, summed over the labels that are not needed later.
Operand contracted(Binding& op, const Operand& a, const Operand& b, const AxisSet& needed) {
  Shape batch, rows, depth, columns;
  // In memory order, so that axes which lie together merge without a copy.
  for (const int64_t label : a.axis_order()) {
    if (a.shape[label] > 1) (b.shape[label] == 1 ? rows : needed[label] ? batch : depth).push_back(label);
  }
  for (const int64_t label : b.axis_order()) {
    if (a.shape[label] == 1) columns.push_back(label);
  }
  if (depth.empty()) {
    Program program(op);
    return program.evaluate(program.read(a) * program.read(b));
  }
  const auto matrices = [&](const Operand& x, const Shape& first, const Shape& second) {
    Operand view = x;
    view.shape.clear();
    view.strides.clear();
    Shape merged;
    for (const Shape* group : {&std::as_const(batch), &first, &second}) {
      if (group != &batch) merged.push_back(1);
      for (const int64_t label : *group) {
        view.shape.push_back(x.shape[label]);
        view.strides.push_back(x.strides[label]);
        if (group == &batch) merged.push_back(1);
        merged.back() *= x.shape[label];
      }
    }
    return op.reshaped(view, merged);
  };
  const Operand product = op.call("MatMul", {matrices(a, rows, depth), matrices(b, depth, columns)});
  Shape labels = batch, sizes;
  labels.append(rows);
  labels.append(columns);
  for (const int64_t label : labels) sizes.push_back(std::max(a.shape[label], b.shape[label]));
  return by_label(op.reshaped(product, sizes), labels, a.rank());
}

void bind_einsum(Binding& op) {
  const Equation equation = parse(op);
  const size_t label_count = equation.sizes.size(), count = op.input_count();
  const ElementType type = op.type(0);
  if (std::ranges::count(equation.sizes, Dim(0)) > 0)
    return op.set_output(0, zero_of(op, type).expanded(op.output_shape(0)));

  const auto operand = [&](size_t i) {
    const Operand view = by_label(op.strided_input(i), equation.inputs[i], label_count);
    return count == 1 ? view : op.converted(view, lane_type(type));
  };
  const auto needed_after = [&](size_t input) {
    AxisSet needed = axis_range(0, equation.output_rank, label_count);
    for (size_t later = input + 1; later < count; ++later) {
      for (const int64_t label : equation.inputs[later]) needed[label] = true;
    }
    return needed;
  };
  Operand result = operand(0);
  if (count == 1) result = summed_alone(op, result, needed_after(0), Shape(label_count, 1));
  for (size_t i = 1; i < count; ++i) {
    const AxisSet needed = needed_after(i);
    const Operand next = summed_alone(op, operand(i), needed, result.shape);
    result = contracted(op, summed_alone(op, result, needed, next.shape), next, needed);
  }
  result.shape.resize(equation.output_rank);
  result.strides.resize(equation.output_rank);
  op.set_output(0, op.converted(result, type));
}

}  // namespace

extern const Operator op_Einsum = {
    .name = "Einsum",
    .versions = "12 28",
    .inputs = "Inputs:T+",
    .outputs = "Output:T",
    .types = "T=numbers",
    .attributes = "equation:string",
    .infer = infer_einsum,
    .bind = bind_einsum,
    .calls = "MatMul",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
