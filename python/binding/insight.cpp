#include "insight.h"

#include <map>
#include <set>

#include "convert.h"
#include "descriptions.h"
#include "gil.h"
#include "graph/model.h"
#include "lissom/insight.h"
#include "ops/core/schema.h"
#include "ort/core/session_options.h"
#include "runtime/profile/step_profile.h"

namespace lissom::python {
namespace {

nb::tuple names_of(std::span<Edge* const> edges) {
  return nb::tuple(list_of(edges, [](const Edge* edge) { return to_str(edge ? edge->name : ""); }));
}

bool is_supported(const Node& node) {
  const Operator* op = node.op ? node.op : find_operator(node.domain, node.type);
  return node.op || (op && node.domain != internal_domain && schema_of(*op, node.opset).since > 0);
}

/// The nodes of a graph and of its subgraphs, and the numbers that they store.
class Outline {
 public:
  explicit Outline(const Model& model) {
    add(model.graph, 0);
    for (const auto& constant : model.input_defaults) count(*constant);
  }

  /// (name, domain, operator, inputs, outputs, origins, depth, supported)
  nb::list nodes;
  /// The 16-bit floating-point types that nodes cast to.
  std::set<std::string> cast_types;

  nb::dict parameters() const {
    nb::dict by_type;
    for (const auto& [type, count] : counts_) by_type[to_str(type)] = count;
    return by_type;
  }

 private:
  void add(const Graph& graph, int depth) {
    for (const auto& node : graph.nodes) {
      for_each_subgraph(*node, [&](const Graph& subgraph) { add(subgraph, depth + 1); });
      std::vector<std::string> origins;
      list_origins(*node, origins);
      nodes.append(nb::make_tuple(to_str(node->label()), to_str(node->domain), to_str(node->type),
                                  names_of(node->inputs), names_of(node->outputs),
                                  nb::tuple(list_of(origins, to_str)), depth, is_supported(*node)));
      count_packed(*node);
      if (node->type == "Cast") note_cast(*node);
      if (node->domain == ml_domain) count_attributes(*node);
    }
    for (const auto& edge : graph.edges) {
      if (edge->constant) count(*edge->constant);
    }
  }

  void note_cast(const Node& node) {
    const Attribute* attribute = node.find_attribute("to");
    const auto* to = attribute ? std::get_if<int64_t>(&attribute->content) : nullptr;
    for (const ElementType type : {ElementType::f16, ElementType::bf16}) {
      if (to && *to == static_cast<int64_t>(type)) cast_types.emplace(name_of(type));
    }
  }

  void count(const Constant& constant) {
    if (counted_.insert(&constant).second)
      counts_[std::string(name_of(constant.tensor.type()))] += constant.tensor.size();
  }

  /// MatMulNBits and its like keep several weights in a byte.
  void count_packed(const Node& node) {
    const auto number = [&](const char* name, int32_t absent) {
      const Attribute* attribute = node.find_attribute(name);
      const auto* value = attribute ? std::get_if<int64_t>(&attribute->content) : nullptr;
      return value && *value > 0 && *value <= INT32_MAX ? *value : absent;
    };
    const Edge* weights = node.inputs.size() > 1 ? node.inputs[1] : nullptr;
    const int64_t count = number("K", 0) * number("N", 0), bits = number("bits", 4);
    if (!weights || !weights->constant || count == 0 || count / 8 > weights->constant->tensor.size()) return;
    if (counted_.insert(weights->constant.get()).second) counts_[std::to_string(bits) + "-bit"] += count;
  }

  /// Classical models keep their numbers in attributes.
  void count_attributes(const Node& node) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.kind() == AttributeKind::reals)
        counts_["float"] += std::ssize(node.reals(attribute.name));
      if (attribute.kind() != AttributeKind::tensor) continue;
      const Tensor& tensor = node.tensor(attribute.name);
      counts_[std::string(name_of(tensor.type()))] += tensor.size();
    }
  }

  std::set<const Constant*> counted_;
  std::map<std::string, int64_t> counts_;
};

nb::dict describe_model(const Model& model) {
  const Outline outline(model);
  const std::span inputs(model.graph.declared_inputs);
  nb::dict fields, opsets;
  for (const OpsetImport& opset : model.opsets) opsets[to_str(opset.domain)] = opset.version;
  fields["ir_version"] = model.ir_version;
  fields["opsets"] = opsets;
  fields["metadata"] = describe_metadata(model.metadata);
  fields["inputs"] = list_of(inputs.first(inputs.size() - model.input_defaults.size()), describe_value);
  fields["overridable"] = list_of(inputs.last(model.input_defaults.size()), describe_value);
  fields["outputs"] = list_of(model.graph.declared_outputs, describe_value);
  fields["nodes"] = outline.nodes;
  fields["parameters"] = outline.parameters();
  fields["cast_types"] = list_of(outline.cast_types, to_str);
  return fields;
}

void follow_loading(OrtSessionOptions& options, nb::handle on_stage, nb::handle on_rewrite) {
  options.engine.on_stage = [function = shared_object(on_stage)](std::string_view stage, Model& model) {
    const nb::gil_scoped_acquire gil;
    (*function)(to_str(stage), describe_model(model));
  };
  options.engine.on_rewrite = [function = shared_object(on_rewrite)](std::string_view rewrite,
                                                                     std::string_view node,
                                                                     std::string_view declined) {
    const nb::gil_scoped_acquire gil;
    (*function)(to_str(rewrite), to_str(node), to_str(declined));
  };
}

void watch(OrtSessionOptions& options, const nb::list& names, bool survivors, nb::handle on_value) {
  Watch wanted{.survivors = survivors};
  for (const nb::handle name : names) wanted.names.push_back(to_bytes(name));
  wanted.on_value = [function = shared_object(on_value)](std::string_view name, Value& value) {
    const nb::gil_scoped_acquire gil;
    const nb::object replacement = (*function)(to_str(name), to_object(value));
    std::vector<nb::object> borrowed;
    if (!replacement.is_none()) value = to_value(replacement, {}, borrowed).clone();
  };
  watch_values(options.engine, std::move(wanted));
}

}  // namespace

void define_insight(nb::module_& module) {
  module.def("follow_loading", follow_loading);
  module.def("watch_values", watch);
  module.def("measure_peak_flops", measure_peak_flops, nb::call_guard<GilReleased>());
  module.def("measure_bandwidth", measure_bandwidth, nb::call_guard<GilReleased>());
}

}  // namespace lissom::python
