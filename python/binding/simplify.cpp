#include "simplify.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "convert.h"
#include "format/onnx/reader.h"
#include "gil.h"
#include "passes/declarations.h"
#include "passes/resolve.h"
#include "passes/save.h"
#include "passes/simplify/simplify.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

using Counts = std::map<std::string, int64_t>;
using Fixed = std::vector<std::pair<std::string, Shape>>;

void count_operators(const Graph& graph, Counts& counts) {
  for (const auto& node : graph.nodes) {
    ++counts[node->type];
    for_each_subgraph(*node, [&](const Graph& subgraph) { count_operators(subgraph, counts); });
  }
}

nb::dict to_dict(const Counts& counts) {
  nb::dict dict;
  for (const auto& [name, count] : counts) dict[to_str(name)] = count;
  return dict;
}

/// The inputs that have defaults become constants.
void freeze_defaults(Model& model) {
  for (Graph& graph = model.graph; !model.input_defaults.empty(); model.input_defaults.pop_back()) {
    make_constant(*graph.inputs.back(), std::move(model.input_defaults.back()));
    graph.inputs.pop_back();
    graph.declared_inputs.pop_back();
  }
}

/// Each name is that of a free dimension, with its size, or else that of an input, with its shape.
void fix_sizes(Graph& graph, const Fixed& fixed) {
  Options options;
  std::map<std::string, bool> is_dimension;
  for (const ValueInfo& input : graph.declared_inputs) {
    for (const Dimension& dimension : input.type.shape.value_or(std::vector<Dimension>()))
      is_dimension[dimension.name] |= dimension.size < 0 && !dimension.name.empty();
  }
  for (const auto& [name, sizes] : fixed) {
    if (sizes.size() == 1 && is_dimension[name]) {
      options.dimensions.emplace_back(name, sizes[0]);
      continue;
    }
    const auto input = std::ranges::find(graph.declared_inputs, name, &ValueInfo::name);
    check(input != graph.declared_inputs.end() && input->type.kind == ValueKind::tensor,
          "the model has no free dimension and no input tensor '{}' to fix at {}", name, sizes);
    auto& shape = input->type.shape;
    if (!shape) shape.emplace(sizes.size());
    check(shape->size() == sizes.size(), "the input '{}' has rank {}, not {}", name, shape->size(),
          sizes.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      Dimension& dimension = (*shape)[axis];
      check(dimension.size < 0 || dimension.size == sizes[axis], "axis {} of the input '{}' is fixed at {}",
            axis, name, dimension.size);
      dimension = {.size = sizes[axis]};
    }
  }
  declare_inputs(graph, options);
}

/// Returns the counts of the operators before and after, and of the rewrites.
nb::tuple simplify_file(const nb::bytes& source, const nb::bytes& target, const nb::dict& sizes, bool freeze,
                        bool expands_weights) {
  const std::string source_path(source.c_str(), source.size()), target_path(target.c_str(), target.size());
  Fixed fixed;
  for (const auto [name, numbers] : sizes) {
    Shape& shape = fixed.emplace_back(to_bytes(name), Shape()).second;
    for (const nb::handle number : numbers) shape.push_back(nb::cast<int64_t>(number));
  }
  Counts before, after, rewrites;
  {
    const GilReleased released;
    Options options;
    options.on_warning = [](std::string_view) {};
    options.on_rewrite = [&](std::string_view rewrite, std::string_view, std::string_view declined) {
      if (declined.empty()) ++rewrites[std::string(rewrite)];
    };
    Model model = read_onnx_file(source_path, options);
    count_operators(model.graph, before);
    if (freeze) freeze_defaults(model);
    fix_sizes(model.graph, fixed);
    resolve_operators(model, options);
    simplify_for_file(model, options, expands_weights);
    complete_outputs(model.graph);
    count_operators(model.graph, after);
    save_model(model, {.path = target_path, .annotates = true});
  }
  return nb::make_tuple(to_dict(before), to_dict(after), to_dict(rewrites));
}

}  // namespace

void define_simplify(nb::module_& module) {
  module.def("simplify", simplify_file, "source"_a, "target"_a, "sizes"_a, "freeze"_a,
             "expands_weights"_a = false);
}

}  // namespace lissom::python
