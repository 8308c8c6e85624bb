#include "format/ort/writer.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/check.h"
#include "base/os/atomic_file.h"
#include "format/ort/flat_writer.h"
#include "format/ort/slots.h"
#include "format/tensor_storage.h"
#include "format/value_names.h"

namespace lissom {
namespace {

using FlatRefs = std::vector<FlatRef>;
using NameSet = std::set<std::string_view>;

/// What is gathered of a graph while its nodes are written.
struct GraphContents {
  /// A node's links to others, as triples: the other node, the position of the output, and that of the input.
  struct Links {
    std::vector<int32_t> inputs, outputs;
  };
  /// The node is -1 for the graph's inputs.
  struct Source {
    int32_t node, output;
  };

  void note_read(std::string_view name, int32_t node, int32_t input) {
    const auto found = sources.find(name);
    if (found == sources.end()) {
      outer_names.insert(name);
    } else if (const Source source = found->second; source.node >= 0) {
      for (const int32_t number : {source.node, source.output, input}) links[node].inputs.push_back(number);
      for (const int32_t number : {node, source.output, input}) links[source.node].outputs.push_back(number);
    }
  }

  GraphNames names;
  NameSet& outer_names;  // that it reads, itself or in its subgraphs
  std::vector<Links> links;
  std::map<std::string_view, Source> sources;
  std::map<std::string_view, FlatRef> types;
  std::set<std::string> node_names;
};

/// ValueNames says which graph has each constant as an initializer.
class OrtEncoder {
 public:
  OrtEncoder(const Model& model, FunctionRef<OrtOperator(const Node&)> operator_of,
             FunctionRef<ValueType(const Edge&)> type_of)
      : model_(model), operator_of_(operator_of), type_of_(type_of), names_(model.graph) {}

  void write(const std::string& path) {
    const FlatRef model = encode_model();
    const FlatRef root = out_.table({{FileSlot::version, out_.text("6")},
                                     {FileSlot::model, model},
                                     {FileSlot::constraints, out_.table({{0, encode_pairs(operators_)}})}});
    AtomicFile file(path);
    out_.finish(root, "ORTM", [&](std::string_view piece) { file.write(piece); });
    file.commit();
  }

 private:
  FlatRef encode_model() {
    const Metadata& metadata = model_.metadata;
    NameSet initializers;
    const FlatRef graph = encode_graph(model_.graph, {}, initializers, nullptr);
    FlatRefs opsets, entries;
    for (const auto& [domain, version] : model_.opsets) {
      opsets.push_back(out_.table(
          {{PairSlot::key, out_.text(domain)}, {PairSlot::value, static_cast<uint64_t>(version), 8}}));
    }
    for (const auto& [key, value] : metadata.custom) entries.push_back(encode_pair(key, out_.text(value)));
    const int64_t ir_version = std::max<int64_t>(model_.ir_version, 4);  // before, initializers were inputs
    return out_.table({{ModelSlot::ir_version, static_cast<uint64_t>(ir_version), 8},
                       {ModelSlot::opsets, out_.list(opsets)},
                       {ModelSlot::producer_name, out_.text(metadata.producer_name)},
                       {ModelSlot::producer_version, out_.text(metadata.producer_version)},
                       {ModelSlot::domain, out_.text(metadata.domain)},
                       {ModelSlot::version, static_cast<uint64_t>(metadata.version), 8},
                       {ModelSlot::description, out_.text(metadata.description)},
                       {ModelSlot::graph, graph},
                       {ModelSlot::graph_description, out_.text(metadata.graph_description)},
                       {ModelSlot::metadata, out_.list(entries)}});
  }

  FlatRef encode_graph(const Graph& graph, std::span<const std::string_view> captures, NameSet& outer_names,
                       const Node* owner) {
    GraphContents contents{.names = names_.open(graph, captures, owner), .outer_names = outer_names};
    if (!contents.names.copies.empty()) fail(ErrorCode::fail, "an output has no node of its own");
    contents.links.resize(graph.nodes.size());
    FlatRefs inputs, outputs, nodes, links, values;
    for (size_t i = 0; i < graph.declared_inputs.size(); ++i) {
      const std::string_view name = declare(graph.inputs[i], contents);
      contents.sources[name] = {-1, 0};
      inputs.push_back(out_.text(name));
    }
    for (const auto& node : graph.nodes)
      nodes.push_back(encode_node(*node, static_cast<int32_t>(nodes.size()), contents));
    for (const std::string_view name : contents.names.outputs) outputs.push_back(out_.text(name));
    for (const GraphContents::Links& each : contents.links) {
      links.push_back(out_.table({{LinksSlot::node, links.size(), 4},
                                  {LinksSlot::inputs, out_.numbers<int32_t>(each.inputs, 3)},
                                  {LinksSlot::outputs, out_.numbers<int32_t>(each.outputs, 3)}}));
    }
    const FlatRefs initializers = encode_initializers(graph, contents);
    for (const auto& [name, type] : contents.types)
      values.push_back(out_.table({{ValueSlot::name, out_.text(name)}, {ValueSlot::type, type}}));
    return out_.table({{GraphSlot::initializers, out_.list(initializers)},
                       {GraphSlot::values, out_.list(values)},
                       {GraphSlot::nodes, out_.list(nodes)},
                       {GraphSlot::node_count, nodes.size(), 4},
                       {GraphSlot::links, out_.list(links)},
                       {GraphSlot::inputs, out_.list(inputs)},
                       {GraphSlot::outputs, out_.list(outputs)}});
  }

  FlatRefs encode_initializers(const Graph& graph, GraphContents& contents) {
    FlatRefs tensors;
    const auto overridable = std::span(model_.graph.declared_inputs).last(model_.input_defaults.size());
    for (size_t i = 0; &graph == &model_.graph && i < overridable.size(); ++i)
      tensors.push_back(encode_tensor(overridable[i].name, *model_.input_defaults[i]));
    for (const auto& [name, constant] : names_.close(graph)) {
      contents.outer_names.erase(name);
      tensors.push_back(encode_tensor(name, *constant));
      if (contents.types.contains(name)) continue;
      ValueType type{.kind = ValueKind::tensor, .element = constant->tensor.type()};
      type.shape.emplace();
      for (const int64_t size : constant->tensor.shape()) type.shape->push_back({.size = size});
      contents.types[name] = encode_type(type);
    }
    return tensors;
  }

  /// Gives the edge's name, and lists it among the graph's values. So is the empty one of an omitted edge.
  std::string_view declare(const Edge* edge, GraphContents& contents) {
    const std::string_view name = names_.name_of(edge, contents.names);
    if (FlatRef& type = contents.types[name]; edge && type == FlatRef()) type = encode_type(type_of_(*edge));
    return name;
  }

  FlatRef encode_node(const Node& node, int32_t index, GraphContents& contents) {
    const size_t own = node.inputs.size() - node.capture_count;
    FlatRefs inputs, outputs, attributes, implicit_inputs;
    for (const Edge* input : node.inputs.slice(0, own)) {
      const std::string_view name = declare(input, contents);
      if (input) contents.note_read(name, index, static_cast<int32_t>(inputs.size()));
      inputs.push_back(out_.text(name));
    }
    // A constant is named only once a subgraph reads it.
    SmallVector<std::string_view, 4> captures;
    for (const Edge* input : node.inputs.from(own))
      captures.push_back(names_.name_of(input->constant ? nullptr : input, contents.names));
    NameSet captured;
    for (const Attribute& attribute : node.attributes)
      attributes.push_back(encode_attribute(node, attribute, captures, captured));
    for (const std::string_view name : captured) {
      contents.note_read(name, index, static_cast<int32_t>(own + implicit_inputs.size()));
      implicit_inputs.push_back(out_.text(name));
    }
    for (const Edge* output : node.outputs) {
      const std::string_view name = declare(output, contents);
      contents.sources[name] = {index, static_cast<int32_t>(outputs.size())};
      outputs.push_back(out_.text(name));
    }

    std::string name = node.name;
    while (!name.empty() && !contents.node_names.insert(name).second) name += format_text("_{}", index);
    const OrtOperator op = operator_of_(node);
    FlatRef& constraints = operators_[format_text("{}:{}:{}", node.domain, node.type, op.since)];
    if (constraints == FlatRef()) constraints = encode_constraints(op);
    return out_.table({{NodeSlot::name, out_.text(name)},
                       {NodeSlot::domain, out_.text(node.domain)},
                       {NodeSlot::since, static_cast<uint64_t>(op.since), 4},
                       {NodeSlot::index, static_cast<uint64_t>(index), 4},
                       {NodeSlot::type, out_.text(node.type)},
                       {NodeSlot::provider, out_.text("CPUExecutionProvider")},
                       {NodeSlot::inputs, out_.list(inputs)},
                       {NodeSlot::outputs, out_.list(outputs)},
                       {NodeSlot::attributes, out_.list(attributes)},
                       {NodeSlot::input_counts, out_.numbers<int32_t>(op.input_counts)},
                       {NodeSlot::captures, out_.list(implicit_inputs)}});
  }

  /// Defaults are written too, since a minimal build cannot look them up.
  FlatRef encode_attribute(const Node& node, const Attribute& attribute,
                           std::span<const std::string_view> captures, NameSet& captured) {
    const std::string& name = attribute.name;
    const FlatField value = [&]() -> FlatField {
      switch (attribute.kind()) {
        case AttributeKind::integer:
          return {AttributeSlot::integer, static_cast<uint64_t>(node.integer(name)), 8};
        case AttributeKind::real: return {AttributeSlot::real, std::bit_cast<uint32_t>(node.real(name)), 4};
        case AttributeKind::text: return {AttributeSlot::text, out_.text(node.text(name))};
        case AttributeKind::integers: return {AttributeSlot::integers, out_.numbers(node.integers(name))};
        case AttributeKind::reals: return {AttributeSlot::reals, out_.numbers(node.reals(name))};
        case AttributeKind::texts: return {AttributeSlot::texts, encode_texts(node.texts(name))};
        case AttributeKind::tensor:
          return {AttributeSlot::tensor, encode_tensor({}, *Constant::of(node.tensor(name)))};
        case AttributeKind::graph:
          return {AttributeSlot::graph, encode_graph(node.graph(name), captures, captured, &node)};
        case AttributeKind::type: break;
      }
      fail(ErrorCode::invalid_argument,
           "the .ort format cannot hold the attribute '{}' of '{}', which is a type", name, node.label());
    }();
    // Types are numbered from 1, in the order of the slots that hold their values.
    const auto type = static_cast<uint64_t>(value.slot - AttributeSlot::type);
    return out_.table({{AttributeSlot::name, out_.text(name)}, {AttributeSlot::type, type, 4}, value});
  }

  FlatRef encode_tensor(std::string_view name, const Constant& constant) {
    const LazyTensor& tensor = constant.tensor;
    const FlatField elements =
        tensor.type() == ElementType::string
            ? FlatField(TensorSlot::texts, encode_texts(tensor.values<std::string_view>()))
            : FlatField(TensorSlot::raw, out_.bytes(stored_form(constant)));
    return out_.table({{TensorSlot::name, out_.text(name)},
                       {TensorSlot::shape, out_.numbers<int64_t>(tensor.shape())},
                       {TensorSlot::type, static_cast<uint64_t>(tensor.type()), 4},
                       elements});
  }

  FlatRef encode_type(const ValueType& type) {
    const FlatRef detail = type.contained ? encode_type(*type.contained)
                           : type.shape   ? encode_shape(*type.shape)
                                          : FlatRef();
    const FlatRef content =
        type.kind == ValueKind::sequence
            ? out_.table({{0, detail}})
            : out_.table({{TensorTypeSlot::element, static_cast<uint64_t>(type.element), 4},
                          {TensorTypeSlot::shape, detail}});
    const uint64_t kind = type.kind == ValueKind::tensor ? 1 : type.kind == ValueKind::sequence ? 2 : 3;
    return out_.table({{TypeSlot::content, content}, {TypeSlot::kind, kind, 1}});
  }

  FlatRef encode_shape(const std::vector<Dimension>& shape) {
    FlatRefs dimensions;
    for (const auto& [size, name] : shape) {
      FlatRef& dimension = dimensions_[{size, name}];
      if (dimension == FlatRef()) {
        const FlatRef value =
            size >= 0 ? out_.table({{DimensionSlot::kind, 1, 1},
                                    {DimensionSlot::size, static_cast<uint64_t>(size), 8}})
            : name.empty()
                ? out_.table({})
                : out_.table({{DimensionSlot::kind, 2, 1}, {DimensionSlot::name, out_.text(name)}});
        dimension = out_.table({{0, value}});
      }
      dimensions.push_back(dimension);
    }
    return out_.table({{0, out_.list(dimensions)}});
  }

  FlatRef encode_constraints(const OrtOperator& op) {
    std::map<std::string, FlatRef> constraints;
    for (const auto& [name, ports] : op.constraints) {
      FlatRefs list;
      for (const auto& [is_output, index] : ports)
        list.push_back(out_.table({{PortSlot::index, index, 4}, {PortSlot::is_output, is_output, 1}}));
      constraints[name] = out_.list(list);
    }
    return encode_pairs(constraints);
  }

  FlatRef encode_pair(std::string_view key, FlatRef value) {
    return out_.table({{PairSlot::key, out_.text(key)}, {PairSlot::value, value}});
  }

  FlatRef encode_pairs(const std::map<std::string, FlatRef>& pairs) {
    FlatRefs list;
    for (const auto& [key, value] : pairs) list.push_back(encode_pair(key, value));
    return out_.list(list);
  }

  template <class Text>
  FlatRef encode_texts(std::span<const Text> texts) {
    FlatRefs list;
    for (const Text& text : texts) list.push_back(out_.text(text));
    return out_.list(list);
  }

  const Model& model_;
  FunctionRef<OrtOperator(const Node&)> operator_of_;
  FunctionRef<ValueType(const Edge&)> type_of_;
  ValueNames names_;
  FlatWriter out_;
  std::map<std::string, FlatRef> operators_;  // their constraints, by "domain:name:since"
  std::map<std::pair<int64_t, std::string>, FlatRef> dimensions_;
};

}  // namespace

void write_ort_file(const Model& model, const std::string& path,
                    FunctionRef<OrtOperator(const Node&)> operator_of,
                    FunctionRef<ValueType(const Edge&)> type_of) {
  OrtEncoder(model, operator_of, type_of).write(path);
}

}  // namespace lissom
