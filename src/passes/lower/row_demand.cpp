#include "passes/lower/row_demand.h"

#include <algorithm>

#include "base/text.h"
#include "base/types/element_traits.h"
#include "ops/core/inference.h"
#include "ops/core/registry.h"
#include "passes/rewriting/rules.h"

namespace lissom {
namespace {

constexpr InputSet every_input = UINT16_MAX;

Demand sum_of(Demand a, Demand b) {
  if (a.selection == Demand::none || a == b) return b;
  return b.selection == Demand::none ? a : Demand{Demand::all};
}

bool is_nonzero(const Node& node, std::string_view attribute) {
  return node.has(attribute) && node.integer(attribute) != 0;
}

/// Whether an element may be an error, which must be found in any row.
bool checks_elements(const Node& node) {
  const ElementType type = node.inputs[0]->inferred.type;
  return type == ElementType::string || (has_word("Div Mod", node.type) && types::integers.contains(type));
}

/// A fused node computes what its fallback does, so it works row by row if all of that does.
RowAxes axes_of_fused(const Node& node, int32_t axis) {
  const Graph& fallback = *node.unfused;
  Demands demands(fallback);
  demands.add(fallback.outputs[0], {0, axis});
  for (size_t i = fallback.nodes.size(); i-- > 0;) {
    const Node& inner = *fallback.nodes[i];
    const bool is_partial = demands.of(inner).is_partial();
    if (is_partial == demands.pass_through(inner).empty() || inner.type == "Reshape") return {};
  }
  // Nothing can select rows inside it: no value may be needed in two ways, and no constant in part.
  for (const auto& inner : fallback.nodes) {
    const RowAxes axes = demands.pass_through(*inner);  // which adds no more
    for (size_t i = 0; i < axes.size(); ++i) {
      const Edge* input = inner->inputs[i];
      if (axes[i] == whole_input) continue;
      if (input->constant || !demands.of(input).is_partial()) return {};
      if (input->producer && !demands.of(*input->producer).is_partial()) return {};
    }
  }
  RowAxes axes;
  for (const Edge* input : node.inputs) {
    // A repeated input is read at its first place.
    const Demand demand =
        demands.of(fallback.inputs[std::ranges::find(node.inputs, input) - node.inputs.begin()]);
    if (input && !input->constant && demand.selection == Demand::none) return {};
    axes.push_back(demand.is_partial() ? demand.axis : whole_input);
  }
  return axes;
}

/// If it keeps the axes up to this one, and the sizes after it are numbers.
RowAxes axes_of_reshape(const Node& node, const Dims& result, int32_t axis) {
  const Dims& input = *node.inputs[0]->inferred.dims;
  const size_t kept = axis + 1;
  if (node.inputs.size() != 2 || input.size() < kept) return {};
  if (!std::ranges::equal(input.slice(0, kept), result.slice(0, kept))) return {};
  const Dim row = product(result.from(kept));
  return row.known() && row != 0 && row == product(input.from(kept)) ? RowAxes{axis, whole_input} : RowAxes();
}

RowAxes axes_of_transpose(const Node& node, int32_t rank, int32_t axis) {
  const int64_t from = node.has("perm") ? node.integers("perm")[axis] : rank - 1 - axis;
  return {static_cast<int32_t>(from < 0 ? from + rank : from)};
}

/// The operator's traits, with the row inputs that its family implies. It has none if it mixes the rows.
Traits row_traits(const Node& node, int32_t rank, int32_t axis) {
  Traits traits = node.op->traits;
  if (traits.family == Family::unary || traits.family == Family::broadcasting ||
      node.op->infer == broadcast_shape) {
    // Before opset 7, that attribute aligned the inputs in another way.
    if (!node.has("broadcast") && !checks_elements(node)) traits.row_inputs = every_input;
    return traits;
  }
  if (least_rank(node.inputs[0]) != static_cast<size_t>(rank)) return {};
  if (traits.family == Family::reduction) return {.row_inputs = inputs_at<0>};  // a reduced axis has one row
  if (traits.family == Family::quantization && !is_nonzero(node, "block_size"))
    return {.row_inputs = inputs_at<0>, .row_parameters = inputs_at<1, 2>};
  const int64_t first = node.has("axis") ? node.integer("axis") : -1;
  return axis < (first < 0 ? first + rank : first) && !is_nonzero(node, "transA") ? traits : Traits();
}

RowAxes axes_of(const Node& node, const Dims& result, int32_t axis) {
  const auto is_unknown = [](const Edge* edge) { return edge && !edge->inferred.dims; };
  if (node.inputs.empty() || !node.inputs[0] || node.op->traits.random || result[axis] == 1 ||
      std::ranges::any_of(node.inputs, is_unknown) || std::ranges::any_of(node.outputs, is_unknown)) {
    return {};
  }
  const auto rank = static_cast<int32_t>(result.size());
  if (node.unfused) return axes_of_fused(node, axis);
  if (node.type == "Reshape") return axes_of_reshape(node, result, axis);
  if (node.type == "Transpose") return axes_of_transpose(node, rank, axis);

  const Traits traits = row_traits(node, rank, axis);
  if (!traits.row_inputs || (traits.row_inputs == every_input && node.inputs.size() > 16)) return {};
  RowAxes axes(node.inputs.size(), whole_input);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!node.inputs[i]) continue;
    const Dims& dims = *node.inputs[i]->inferred.dims;
    const int32_t own = axis + static_cast<int32_t>(dims.size()) - rank;
    if (!(traits.row_inputs >> i & 1)) {
      if (traits.row_parameters >> i & 1 && product(dims) != 1) return {};
      if (dims.size() > 2 && axis != rank - 2) return {};  // a stack of matrices may run along the axis
    } else if (traits.flattens_rows && i > 0) {
      if (dims.size() != 2 || !dims[1].known() || dims[0] != product(result.slice(0, rank - 1))) return {};
      if (!find_operator("Concat") || !find_operator("Reshape") || !find_operator("Shape")) return {};
      axes[i] = rank == 2 ? 0 : flattened_input;
    } else if (own > axis || (own >= 0 && dims[own] != 1 && dims[own] != result[axis])) {
      return {};
    } else if (own >= 0 && dims[own] != 1) {
      axes[i] = own;
    }
  }
  return std::ranges::count(axes, whole_input) < std::ssize(axes) ? axes : RowAxes();
}

}  // namespace

Demand Demands::of(const Node& node) const {
  Demand demand;
  for (const Edge* output : node.outputs) {
    if (output) demand = sum_of(demand, of(output));
  }
  return demand;
}

void Demands::add(const Edge* edge, Demand demand) {
  if (edge) by_edge_[edge->id] = sum_of(of(edge), demand);
}

RowAxes Demands::pass_through(const Node& node) {
  const Demand demand = of(node);
  RowAxes axes;
  const Edge* result = node.outputs[0];
  if (demand.is_partial() && result && least_rank(result) > static_cast<size_t>(demand.axis))
    axes = axes_of(node, *result->inferred.dims, demand.axis);
  // The shape of the whole first input tells where the rows of a flattened one are.
  const bool is_whole = axes.empty() || std::ranges::count(axes, flattened_input) > 0;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    add(node.inputs[i], is_whole || axes[i] < 0 ? Demand{Demand::all} : Demand{demand.selection, axes[i]});
  return axes;
}

}  // namespace lissom
