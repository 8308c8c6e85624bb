// Chains of nodes that only move or retype elements, and more of those that turn out to do nothing.
#include <algorithm>

#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/inference.h"
#include "passes/simplify/rules.h"

namespace lissom {

std::optional<Shape> constant_list(const Node& node, std::string_view attribute, size_t input) {
  const Edge* edge = input < node.inputs.size() ? node.inputs[input] : nullptr;
  if (!edge) return Shape(node.integers(attribute));
  if (!edge->constant) return std::nullopt;
  return Shape(converted(edge->constant->tensor, ElementType::i64).values<const int64_t>());
}

namespace {

constexpr Declined unknown_rank = "the rank is not known";
constexpr Declined shared_inner = "other nodes read the inner result";

Edge* list_constant(Rewriter& graph, const Shape& numbers, const Node& reader, const char* role) {
  Edge* edge = graph.constant(Tensor::of<int64_t>({std::ssize(numbers)}, numbers));
  edge->name = format_text("{}_{}", reader.label(), role);
  return edge;
}

bool all_are(const std::optional<Shape>& numbers, int64_t value) {
  return numbers && std::ranges::count(*numbers, value) == std::ssize(*numbers);
}

Declined drop_zero_term(const Match& match, Rewriter& graph) {
  if (match["x"]->inferred.type == ElementType::undefined) return "the type is not known";
  return graph.replace(match, match["x"]);
}

Declined drop_dropout(const Match& match, Rewriter& graph) {
  const Edges& inputs = match.root().inputs;
  if (inputs.size() > 2 && inputs[2] && scalar_value(inputs[2]) != 0.0) return "it may be training";
  return graph.replace(match, match["x"]);
}

Declined drop_empty_padding(const Match& match, Rewriter& graph) {
  if (!all_are(constant_list(match.root(), "pads", 1), 0)) return "it may pad";
  return graph.replace(match, match["x"]);
}

Declined drop_whole_slice(const Match& match, Rewriter& graph) {
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (!dims || dims != match.root().outputs[0]->inferred.dims ||
      !all_are(constant_list(match.root(), "", 4), 1))
    return "it may leave something out";
  return graph.replace(match, match["x"]);
}

/// Whether every value of one type is one of the other too.
bool holds_all(ElementType wide, ElementType narrow) {
  using enum ElementType;
  if (!types::numbers.contains(wide) || !(types::numbers | TypeSet{boolean}).contains(narrow)) return false;
  if (narrow == boolean) return true;
  if (size_of(wide) <= size_of(narrow)) return false;
  if (types::floats.contains(narrow)) return types::floats.contains(wide);
  return !types::unsigned_integers.contains(wide) || types::unsigned_integers.contains(narrow);
}

Declined skip_exact_cast(const Match& match, Rewriter& graph) {
  const ElementType first = match["x"]->inferred.type, middle = match["inner"]->inferred.type;
  const ElementType last = match.root().outputs[0]->inferred.type;
  // A float that an integer type cannot hold does not wrap around as an integer does.
  const bool same_rounding = types::floats.contains(first) == types::floats.contains(middle);
  if (!holds_all(middle, first) || (last != first && !(same_rounding && types::numbers.contains(last))))
    return "the inner cast may change the result";
  return graph.reconnect(match, {match["x"]});
}

Shape permutation_of(const Node& transpose, size_t rank) {
  Shape order = transpose.integers("perm");
  for (size_t axis = order.empty() ? rank : 0; axis-- > 0;) order.push_back(static_cast<int64_t>(axis));
  for (int64_t& axis : order) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  return order;
}

Declined compose_transposes(const Match& match, Rewriter& graph) {
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (!dims) return unknown_rank;
  Shape order = permutation_of(match.root(), dims->size());
  if (match["inner"]) {
    const Shape first = permutation_of(match.node("inner"), dims->size());
    for (int64_t& axis : order) axis = first[axis];
  }
  if (std::ranges::is_sorted(order)) return graph.replace(match, match["x"]);
  if (!match["inner"]) return "it moves an axis";
  return graph.substitute(match, match.root(), "Transpose", {match["x"]}, {{"perm", order}});
}

/// A constant target for a Reshape from one shape to another, which holds for empty tensors too.
std::optional<Shape> reshape_target(std::span<const Dim> from, std::span<const Dim> to) {
  Shape copying, open;
  for (const Dim size : to) {
    if (size.known() && size.value() <= 0) return std::nullopt;
    const bool own = open.size() < from.size() && size == from[open.size()];
    open.push_back(size.known() ? size.value() : -1);
    if (size.known() || own) copying.push_back(size.known() ? size.value() : 0);
  }
  if (copying.size() == to.size()) return copying;
  return std::ranges::count(open, -1) == 1 ? std::optional(open) : std::nullopt;
}

Declined reshape_to(const Match& match, Rewriter& graph, const Shape& target) {
  Edge* sizes = list_constant(graph, target, match.root(), "shape");
  return graph.substitute(match, match.root(), "Reshape", {match["x"], sizes}, {});
}

Declined leave_one_size_open(const Match& match, Rewriter& graph) {
  const std::optional<Dims>& sizes = match["shape"]->inferred.values;
  if (match["shape"]->constant || !sizes) return "the target is not computed from known sizes";
  const std::optional<Shape> target = reshape_target({}, *sizes);
  return target ? reshape_to(match, graph, *target) : "more than one size is open";
}

Declined compose_reshapes(const Match& match, Rewriter& graph) {
  const Node& root = match.root();
  const std::optional<Dims>&from = match["x"]->inferred.dims, &to = root.outputs[0]->inferred.dims;
  if (from && from == to) return graph.replace(match, match["x"]);
  if (match["inner"]->uses > 1) return shared_inner;
  if (root.type == "Reshape") {
    const std::optional<Shape> target = constant_list(root, "", 1);
    if (target && std::ranges::count(*target, 0) == 0)
      return graph.reconnect(match, {match["x"], root.inputs[1]});
  }
  if (!from || !to) return unknown_rank;
  const std::optional<Shape> target = reshape_target(*from, *to);
  return target ? reshape_to(match, graph, *target) : "more than one size is open";
}

Declined compose_unsqueezes(const Match& match, Rewriter& graph) {
  const Node& root = match.root();
  const std::optional<Dims>& dims = root.outputs[0]->inferred.dims;
  const auto first = constant_list(match.node("inner"), "axes", 1), second = constant_list(root, "axes", 1);
  if (!dims || !first || !second) return unknown_rank;
  const auto inner = axis_flags(*first, dims->size() - second->size()),
             outer = axis_flags(*second, dims->size());
  Shape axes;
  for (size_t axis = 0, kept = 0; axis < dims->size(); ++axis) {
    if (outer[axis] || inner[kept++]) axes.push_back(static_cast<int64_t>(axis));
  }
  if (root.has("axes")) return graph.substitute(match, root, "Unsqueeze", {match["x"]}, {{"axes", axes}});
  return graph.reconnect(match, {match["x"], list_constant(graph, axes, root, "axes")});
}

Declined compose_slices(const Match& match, Rewriter& graph) {
  const Node& root = match.root();
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (!dims || root.has("starts")) return unknown_rank;
  if (match["inner"]->uses > 1) return shared_inner;
  constexpr const char* roles[] = {"starts", "ends", "axes", "steps"};
  Shape lists[4];
  auto& [starts, ends, axes, steps] = lists;
  for (const Node* slice : {&match.node("inner"), &match.root()}) {
    for (size_t i = 0; i < 4; ++i) {
      const std::optional<Shape> list = constant_list(*slice, "", i + 1);
      if (!list) return "a bound is computed";
      lists[i].append(*list);
    }
    for (int64_t axis = 0; axes.size() < starts.size(); ++axis) axes.push_back(axis);
    steps.resize(starts.size(), 1);
  }
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(normalize_axis(axis, dims->size()));
    if (std::find(axes.begin(), &axis, axis) != &axis) return "both cut the same axis";
  }
  Edges inputs = {match["x"]};
  for (size_t i = 0; i < 4; ++i) inputs.push_back(list_constant(graph, lists[i], root, roles[i]));
  return graph.reconnect(match, std::move(inputs));
}

Declined flatten_concatenation(const Match& match, Rewriter& graph) {
  const Node& root = match.root();
  Edges inputs;
  for (Edge* input : root.inputs) {
    const Node* inner = input->producer;
    if (inner && inner->op == root.op && input->uses == 1 && inner->integer("axis") == root.integer("axis")) {
      inputs.append(inner->inputs);
    } else {
      inputs.push_back(input);
    }
  }
  return inputs == root.inputs ? "no part is a concatenation of its own" : graph.reconnect(match, inputs);
}

constexpr Rewrite basic_layout_rules[] = {
    {"plus zero", "x + 0", drop_zero_term},
    {"minus zero", "x - 0", drop_zero_term},
    {"dropout", "Dropout(x, ...)", drop_dropout},
    {"two transposes", "Transpose(inner:Transpose(x))", compose_transposes, "Transpose"},
    {"transpose to the same order", "Transpose(x)", compose_transposes},
};

constexpr Rewrite further_layout_rules[] = {
    {"padding by nothing", "Pad(x, ...)", drop_empty_padding},
    {"slice of everything", "Slice(x, ...)", drop_whole_slice},
    {"two casts", "Cast(inner:Cast(x))", skip_exact_cast},
    {"reshape with one open size", "Reshape(x, shape)", leave_one_size_open, "Reshape"},
    {"two unsqueezes", "Unsqueeze(inner:Unsqueeze(x, ...), ...)", compose_unsqueezes, "Unsqueeze"},
    {"two reshapes",
     "Reshape|Flatten|Squeeze|Unsqueeze(inner:Reshape|Flatten|Squeeze|Unsqueeze(x, ...), ...)",
     compose_reshapes, "Reshape"},
    {"two slices", "Slice(inner:Slice(x, ...), ...)", compose_slices},
    {"two concatenations", "Concat(x, ...)", flatten_concatenation},
};

}  // namespace

std::span<const Rewrite> basic_layout_rewrites() { return basic_layout_rules; }
std::span<const Rewrite> further_layout_rewrites() { return further_layout_rules; }

}  // namespace lissom
