#include "format/graph_builder.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "format/known_opsets.h"
#include "format/scope.h"
#include "format/sort_nodes.h"
#include "graph/attribute_tensor.h"

namespace lissom {
namespace {

/// Roughly the most memory that inlining may take: nested calls can grow a tiny file exponentially.
constexpr size_t max_inlined_bytes = size_t{512} << 20;

struct Call;

/// Where a node is written: that gives its names and attribute references their meaning.
struct Site {
  const Scope& scope;
  const Call* call;  // null outside functions
};

/// A call of a local function, while it is being inlined.
struct Call {
  const NamedFunction& function;
  const NamedNode& node;
  Site caller;
  std::string prefix;  // for the names of its nodes and edges
};

/// An attribute that is no reference, and where it is written.
struct FoundAttribute {
  const NamedAttribute* attribute;  // null if a reference leads nowhere
  Site site;

  template <class T>
  const T* get() const {
    return attribute ? std::get_if<T>(&attribute->value) : nullptr;
  }
};

const NamedAttribute* find_named(std::span<const NamedAttribute> attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &NamedAttribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

FoundAttribute follow(const NamedAttribute* attribute, Site site) {
  const auto* reference = attribute ? std::get_if<AttributeReference>(&attribute->value) : nullptr;
  if (!reference) return {attribute, site};
  if (!site.call) {
    fail(ErrorCode::invalid_graph, "the attribute '{}' is a reference outside a function", attribute->name);
  }
  const FoundAttribute given =
      follow(find_named(site.call->node.attributes, reference->name), site.call->caller);
  if (given.attribute) return given;
  return {find_named(site.call->function.defaults, reference->name), site};
}

/// The tensor that an attribute of a Constant node stands for, or null.
std::shared_ptr<Constant> constant_in(const FoundAttribute& found) {
  if (const auto* constant = found.get<std::shared_ptr<Constant>>()) return *constant;
  const auto* content = found.get<std::unique_ptr<Attribute::Content>>();
  const std::optional<Tensor> tensor = content ? as_tensor(**content) : std::nullopt;
  return tensor ? Constant::of(*tensor) : nullptr;
}

bool is_constant(const NamedNode& node) {
  return node.type == "Constant" && node.domain.empty() && node.outputs().size() == 1;
}

/// As in ONNX Runtime, the first attribute is the value, whatever its name.
std::shared_ptr<Constant> constant_of(const NamedNode& node, Site site) {
  for (const NamedAttribute& attribute : node.attributes) {
    if (auto constant = constant_in(follow(&attribute, site))) return constant;
  }
  fail(ErrorCode::invalid_graph, "the Constant node for '{}' has no value", node.outputs()[0]);
}

size_t heap_size(const Attribute::Content& content) {
  if (const auto* text = std::get_if<std::string>(&content)) return text->size();
  if (const auto* list = std::get_if<std::vector<int64_t>>(&content)) return list->size() * sizeof(int64_t);
  if (const auto* list = std::get_if<std::vector<float>>(&content)) return list->size() * sizeof(float);
  size_t size = 0;
  if (const auto* texts = std::get_if<std::vector<std::string>>(&content)) {
    for (const std::string& text : *texts) size += sizeof(text) + text.size();
  }
  return size;
}

std::string_view label_of(const NamedNode& node) {
  return !node.name.empty() ? node.name : !node.outputs().empty() ? node.outputs()[0] : node.type;
}

size_t count_names(const NamedGraph& graph) {
  size_t count = graph.inputs.size() + graph.initializers.size() + graph.outputs.size();
  for (const NamedNode& node : graph.nodes) count += node.outputs().size();
  return count;
}

std::string function_key(std::string_view domain, std::string_view name, std::string_view overload) {
  return format_text("{}:{}{}:{}{}", domain.size(), domain, name.size(), name, overload);
}

void drop_trailing_nulls(Edges& edges) {
  while (!edges.empty() && !edges.back()) edges.pop_back();
}

class GraphBuilder {
 public:
  GraphBuilder(Model& model, std::span<const NamedFunction> functions, bool takes_attributes)
      : model_(model), takes_attributes_(takes_attributes) {
    for (const NamedFunction& function : functions) {
      if (!functions_.emplace(function_key(function.domain, function.body.name, function.overload), &function)
               .second) {
        fail(ErrorCode::invalid_graph, "the function '{}' is defined twice", function.body.name);
      }
    }
  }

  /// `outer` is null for the main graph.
  void build(OpenGraph& open, const NamedGraph& source, const Site* outer) {
    Graph& graph = open.graph;
    Scope scope(open, outer ? &outer->scope : nullptr, count_names(source));
    const Site site{scope, outer ? outer->call : nullptr};
    graph.name = source.name;
    add_constants(scope, source, site, nullptr);
    add_inputs(scope, source, site, !outer && model_.ir_version >= 4);
    add_nodes(scope, source, site, {});
    for (const ValueInfo& output : source.outputs) {
      Edge* edge = scope.resolve(output.name).value_or(nullptr);
      if (!edge) fail(ErrorCode::invalid_graph, "nothing defines the graph's output '{}'", output.name);
      spend(sizeof(output) + output.name.size());
      graph.add_output(edge);
      graph.declared_outputs.push_back(output);
    }
    sort_nodes(graph);
  }

 private:
  /// Initializers and Constant nodes. Exporters repeat their names: the last counts, with nodes after
  /// initializers.
  void add_constants(Scope& scope, const NamedGraph& source, Site site, const Scope* results) {
    const auto add = [&](std::string_view name, std::shared_ptr<Constant> constant) {
      if (name.empty()) return;
      Edge* edge = site.call ? nullptr : scope.find(name);
      make_constant(edge ? *edge : *define(scope, name, site, results), std::move(constant));
    };
    for (const auto& [name, constant] : source.initializers) add(name, constant);
    for (const NamedNode& node : source.nodes) {
      if (!is_constant(node)) continue;
      std::shared_ptr<Constant> constant = constant_of(node, site);
      if (constant.use_count() == 1) spend(constant->tensor.byte_size());
      add(node.outputs()[0], std::move(constant));
    }
  }

  /// An input that is also a constant stays a constant, unless callers may override it.
  void add_inputs(Scope& scope, const NamedGraph& source, Site site, bool overridable) {
    Graph& graph = scope.open.graph;
    const auto add = [&](Edge* edge, const ValueInfo& input) {
      graph.inputs.push_back(edge);
      graph.declared_inputs.push_back(input);
    };
    for (const ValueInfo& input : source.inputs) {
      const Edge* initializer = scope.find(input.name);
      if (!initializer || !initializer->constant) add(define(scope, input.name, site), input);
    }
    if (!overridable) return;
    for (const ValueInfo& input : source.inputs) {
      Edge* edge = scope.find(input.name);
      if (!edge->constant) continue;
      add(edge, input);
      if (ValueType& type = graph.declared_inputs.back().type; type.kind == ValueKind::none)
        type = {.kind = ValueKind::tensor, .element = edge->inferred.type};
      model_.input_defaults.push_back(std::move(edge->constant));
      edge->inferred = {};
    }
  }

  /// Defines all outputs before it resolves any input, so that nodes may come in any order.
  void add_nodes(Scope& scope, const NamedGraph& source, Site site, const Scope* results) {
    if (++depth_ > max_nesting) {
      fail(ErrorCode::invalid_graph, "subgraphs and function calls nest more than {} deep", max_nesting);
    }
    SmallVector<Edge*, 32> outputs;
    for (const NamedNode& node : source.nodes) {
      if (is_constant(node)) continue;
      for (const std::string_view name : node.outputs())
        outputs.push_back(name.empty() ? nullptr : define(scope, name, site, results));
    }
    size_t first = 0;
    for (const NamedNode& node : source.nodes) {
      if (is_constant(node)) continue;
      add_node(node, outputs.slice(first, first + node.outputs().size()), site);
      first += node.outputs().size();
    }
    for (const auto& [name, type] : source.values) {
      const Edge* edge = scope.find(name);
      if (!edge || type.kind == ValueKind::none) continue;
      spend(sizeof(ValueInfo) + edge->name.size() +
            (type.shape ? type.shape->size() * sizeof(Dimension) : 0));
      scope.open.graph.declared_types.try_emplace(edge->name, type);
    }
    --depth_;
  }

  void add_node(const NamedNode& source, std::span<Edge* const> outputs, Site site) {
    Node node;
    for (const std::string_view name : source.inputs()) {
      const std::optional<Edge*> edge = name.empty() ? nullptr : site.scope.resolve(name);
      if (!edge) {
        fail(ErrorCode::invalid_graph, "nothing defines the input '{}' of the {} node '{}'", name,
             source.type, label_of(source));
      }
      node.inputs.push_back(*edge);
    }
    node.outputs = outputs;
    drop_trailing_nulls(node.inputs);
    drop_trailing_nulls(node.outputs);
    spend(sizeof(node) + source.type.size() + source.domain.size() + source.names.size() * sizeof(Edge*));

    if (!functions_.empty()) {
      const auto found = functions_.find(function_key(source.domain, source.type, source.overload));
      if (found != functions_.end()) {
        return inline_call({*found->second, source, site, qualified(label_of(source), site) + '/'}, node);
      }
    }
    node.type = source.type;
    node.domain = source.domain;
    if (!source.name.empty()) node.name = qualified(source.name, site);
    node.opset = source.opset ? source.opset : opset_of(source.domain, site);
    add_attributes(node, source, site);
    site.scope.open.graph.add_node(std::move(node));
  }

  void add_attributes(Node& node, const NamedNode& source, Site site) {
    std::vector<OpenGraph> subgraphs;
    node.attributes.reserve(source.attributes.size());
    for (const NamedAttribute& attribute : source.attributes) {
      if (node.has(attribute.name)) {
        fail(ErrorCode::invalid_graph, "the {} node '{}' has the attribute '{}' twice", source.type,
             label_of(source), attribute.name);
      }
      spend(sizeof(Attribute) + attribute.name.size());
      const FoundAttribute found = follow(&attribute, site);
      if (const auto* content = found.get<std::unique_ptr<Attribute::Content>>()) {
        // Only a function can use an attribute twice.
        spend(heap_size(**content));
        calls_ || !takes_attributes_ ? node.attributes.emplace_back(attribute.name, **content)
                                     : node.attributes.emplace_back(attribute.name, std::move(**content));
      } else if (const auto* constant = found.get<std::shared_ptr<Constant>>()) {
        const LazyTensor& tensor = (*constant)->tensor;
        const bool is_mapped = (*constant)->file != nullptr;
        spend(is_mapped ? tensor.byte_size() : 0);
        node.attributes.emplace_back(attribute.name,
                                     Attribute::Content(is_mapped ? tensor.clone() : tensor.get()));
      } else if (const auto* body = found.get<std::shared_ptr<NamedGraph>>()) {
        const auto graph = std::make_shared<Graph>();
        build(subgraphs.emplace_back(*graph, site.scope.open), **body, &found.site);
        node.attributes.emplace_back(attribute.name, Attribute::Content(graph));
      }
    }
    if (!subgraphs.empty()) OpenGraph::close(node, subgraphs);
  }

  /// `arguments` has the call's inputs and outputs.
  void inline_call(const Call& call, const Node& arguments) {
    const NamedGraph& body = call.function.body;
    for (const Call* caller = call.caller.call; caller; caller = caller->caller.call) {
      if (&caller->function == &call.function) {
        fail(ErrorCode::invalid_graph, "the function '{}' calls itself", body.name);
      }
    }
    if (arguments.inputs.size() > body.inputs.size() || arguments.outputs.size() > body.outputs.size()) {
      fail(ErrorCode::invalid_graph, "the node '{}' has more inputs or outputs than the function '{}'",
           label_of(call.node), body.name);
    }
    ++calls_;
    OpenGraph& open = call.caller.scope.open;
    const size_t name_count = count_names(body);
    spend(name_count * sizeof(std::string));
    // ONNX Runtime pastes the body into the graph, so the names that it leaves undefined are the graph's.
    const Site* outermost = &call.caller;
    while (outermost->call) outermost = &outermost->call->caller;
    Scope scope(open, &outermost->scope, name_count);
    Scope results(open, nullptr, arguments.outputs.size());
    const Site site{scope, &call};
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      scope.define(body.inputs[i].name, i < arguments.inputs.size() ? arguments.inputs[i] : nullptr);
    }
    for (size_t i = 0; i < arguments.outputs.size(); ++i) {
      const std::string& name = body.outputs[i].name;
      if (arguments.outputs[i] && !results.defines(name)) results.define(name, arguments.outputs[i]);
    }
    add_constants(scope, body, site, &results);
    add_nodes(scope, body, site, &results);

    // What remains are results that repeat another, or that hand back an argument.
    for (size_t i = 0; i < arguments.outputs.size(); ++i) {
      Edge* result = scope.find(body.outputs[i].name);
      if (!arguments.outputs[i] || arguments.outputs[i]->producer || arguments.outputs[i]->constant) continue;
      if (!result) {
        fail(ErrorCode::invalid_graph, "nothing defines the output '{}' of the function '{}'",
             body.outputs[i].name, body.name);
      }
      open.graph.add_node({.type = "Identity",
                           .opset = opset_of("", site),
                           .inputs = {result},
                           .outputs = {arguments.outputs[i]}});
    }
    --calls_;
  }

  int opset_of(std::string_view domain, Site site) {
    const OpsetImport* own = site.call ? find_import(site.call->function.opsets, domain) : nullptr;
    if (const OpsetImport* shared = find_import(model_.opsets, domain)) return (own ? own : shared)->version;
    // Tools often add nodes of another domain and forget its import. ONNX Runtime then takes the newest.
    const int version = own ? own->version : newest_known_opset(domain).value_or(1);
    if (model_.opsets.size() < max_list_length) model_.opsets.push_back({std::string(domain), version});
    return version;
  }

  /// In a function, `results` has the caller's edges under the names of the function's outputs.
  Edge* define(Scope& scope, std::string_view name, Site site, const Scope* results = nullptr) {
    Edge* edge = results ? results->find(name) : nullptr;
    if (!edge) {
      spend(sizeof(Edge));
      edge = scope.open.graph.add_edge();
      edge->name = qualified(name, site);
    }
    scope.define(name, edge);
    return edge;
  }

  std::string qualified(std::string_view name, Site site) {
    if (!site.call) return std::string(name);
    spend(site.call->prefix.size() + name.size());
    return site.call->prefix + std::string(name);
  }

  void spend(size_t bytes) {
    if (calls_ == 0) return;
    if (bytes > budget_) fail(ErrorCode::invalid_graph, "the model's functions expand to too large a graph");
    budget_ -= bytes;
  }

  Model& model_;
  bool takes_attributes_;
  std::map<std::string, const NamedFunction*> functions_;
  int depth_ = 0;
  int calls_ = 0;  // that are being inlined
  size_t budget_ = max_inlined_bytes;
};

Model build_from(const NamedModel& source, bool takes_attributes) {
  Model model = {source.ir_version, source.opsets, source.metadata, source.path};
  OpenGraph open(model.graph);
  GraphBuilder(model, source.functions, takes_attributes).build(open, source.graph, nullptr);
  return model;
}

}  // namespace

Model build_model(const NamedModel& source) { return build_from(source, false); }
Model build_model(NamedModel&& source) { return build_from(source, true); }

}  // namespace lissom
