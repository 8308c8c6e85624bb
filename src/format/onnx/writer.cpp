// The numbers are the field numbers of onnx.proto.
#include "format/onnx/writer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/os/atomic_file.h"
#include "format/external_data.h"
#include "format/onnx/proto_writer.h"
#include "format/tensor_storage.h"
#include "format/value_names.h"

namespace lissom {
namespace {

constexpr uint64_t max_message_size = INT32_MAX;

ProtoWriter encode_entry(std::string_view key, std::string_view value) {
  ProtoWriter entry;
  entry.text(1, key);
  entry.text(2, value);
  return entry;
}

ProtoWriter encode_shape(const std::vector<Dimension>& shape) {
  ProtoWriter list;
  for (const Dimension& dimension : shape) {
    ProtoWriter dim;
    if (dimension.size >= 0) {
      dim.integer(1, dimension.size);
    } else if (!dimension.name.empty()) {
      dim.text(2, dimension.name);
    }
    list.message(1, dim);
  }
  return list;
}

ProtoWriter encode_type(const ValueType& type) {
  static constexpr uint8_t field_of_kind[] = {0, 1, 4, 5, 9, 0, 8};
  const bool has_element = type.kind != ValueKind::sequence && type.kind != ValueKind::optional;
  ProtoWriter details;
  if (has_element) details.integer(1, static_cast<int64_t>(type.element));
  if (type.shape) details.message(2, encode_shape(*type.shape));
  if (type.contained) details.message(has_element ? 2 : 1, encode_type(*type.contained));
  ProtoWriter choice;
  if (type.kind != ValueKind::none) choice.message(field_of_kind[static_cast<int>(type.kind)], details);
  return choice;
}

ProtoWriter encode_value_info(std::string_view name, const ValueType& type) {
  ProtoWriter info;
  info.text(1, name);
  const bool untyped_tensor = type.kind == ValueKind::tensor && type.element == ElementType::undefined;
  if (type.kind != ValueKind::none && !untyped_tensor) info.message(2, encode_type(type));
  return info;
}

ValueType proven_type(const Inferred& inferred) {
  ValueType type{.kind = inferred.kind, .element = inferred.type};
  if (!inferred.dims) return type;
  type.shape.emplace();
  for (const Dim dim : *inferred.dims) type.shape->push_back({.size = dim.known() ? dim.value() : -1});
  return type;
}

using Placer = FunctionRef<std::optional<ExternalRange>(std::string_view name, const Constant& initializer)>;

ProtoWriter encode_tensor(std::string_view name, const Constant& constant,
                          const std::optional<ExternalRange>& range = {}) {
  const LazyTensor& tensor = constant.tensor;
  ProtoWriter out;
  for (const int64_t size : tensor.shape()) out.integer(1, size);
  out.integer(2, static_cast<int64_t>(tensor.type()));
  out.text(8, name);
  if (range) {
    out.message(13, encode_entry("location", range->location));
    out.message(13, encode_entry("offset", format_text("{}", range->offset)));
    out.message(13, encode_entry("length", format_text("{}", range->length)));
    out.integer(14, 1);
  } else if (tensor.type() == ElementType::string) {
    for (const std::string_view text : tensor.values<std::string_view>()) out.text(6, text);
  } else {
    out.bytes(9, stored_form(constant));
  }
  return out;
}

/// ValueNames gives the names, and says which graph has each constant as an initializer.
class ModelEncoder {
 public:
  ModelEncoder(const Model& model, bool annotates, Placer place)
      : model_(model), annotates_(annotates), place_(place), names_(model.graph) {}

  ProtoWriter encode() {
    const Metadata& metadata = model_.metadata;
    ProtoWriter out;
    out.integer(1, std::max<int64_t>(model_.ir_version, 4));  // before 4, initializers had to be inputs
    out.text(2, metadata.producer_name);
    out.text(3, metadata.producer_version);
    out.text(4, metadata.domain);
    out.integer(5, metadata.version);
    out.text(6, metadata.description);
    out.message(7, encode_main_graph());
    for (const OpsetImport& opset : model_.opsets) {
      ProtoWriter import;
      import.text(1, opset.domain);
      import.integer(2, opset.version);
      out.message(8, import);
    }
    for (const auto& [key, value] : metadata.custom) out.message(14, encode_entry(key, value));
    return out;
  }

 private:
  ProtoWriter encode_main_graph() {
    const Graph& graph = model_.graph;
    ProtoWriter out = encode_graph(graph, {}, nullptr);
    const auto overridable = std::span(graph.declared_inputs).last(model_.input_defaults.size());
    for (size_t i = 0; i < overridable.size(); ++i) {
      out.message(5, encode_initializer(overridable[i].name, *model_.input_defaults[i]));
    }
    add_initializers(out, graph);
    out.text(10, model_.metadata.graph_description);
    return out;
  }

  void add_initializers(ProtoWriter& out, const Graph& graph) {
    for (const auto& [name, constant] : names_.close(graph))
      out.message(5, encode_initializer(name, *constant));
  }

  ProtoWriter encode_graph(const Graph& graph, std::span<const std::string_view> captures,
                           const Node* owner) {
    ProtoWriter out;
    out.text(2, graph.name.empty() ? "graph" : std::string_view(graph.name));
    GraphNames names = names_.open(graph, captures, owner);
    for (size_t i = 0; i < graph.declared_inputs.size(); ++i)
      out.message(11, encode_value_info(names.edges[graph.inputs[i]->id], graph.declared_inputs[i].type));
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      out.message(12, encode_value_info(names.outputs[i], graph.declared_outputs[i].type));
    for (const auto& node : graph.nodes) out.message(1, encode_node(*node, names));
    for (const auto& [name, edge] : names.copies) {
      ProtoWriter identity;
      identity.text(1, names_.name_of(edge, names));
      identity.text(2, name);
      identity.text(4, "Identity");
      out.message(1, identity);
    }
    for (const auto& edge : graph.edges) {
      const auto declared = graph.declared_types.find(edge->name);
      const bool is_proven = annotates_ && edge->inferred.kind == ValueKind::tensor &&
                             edge->inferred.type != ElementType::undefined;
      if (!edge->producer || (!is_proven && declared == graph.declared_types.end())) continue;
      if (std::ranges::find(graph.outputs, edge.get()) == graph.outputs.end())
        out.message(13, encode_value_info(names.edges[edge->id],
                                          is_proven ? proven_type(edge->inferred) : declared->second));
    }
    if (owner) add_initializers(out, graph);
    return out;
  }

  ProtoWriter encode_node(const Node& node, GraphNames& names) {
    ProtoWriter out;
    const size_t own = node.inputs.size() - node.capture_count;
    SmallVector<std::string_view, 4> captures;
    for (const Edge* input : node.inputs.slice(0, own)) out.text(1, names_.name_of(input, names));
    for (const Edge* input : node.inputs.from(own))
      captures.push_back(
          names_.name_of(input->constant && has_root_subgraphs(node) ? nullptr : input, names));
    for (const Edge* output : node.outputs) out.text(2, names_.name_of(output, names));
    if (!node.name.empty()) out.text(3, node.name);
    out.text(4, node.type);
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.is_default) out.message(5, encode_attribute(node, attribute, captures));
    }
    if (!node.domain.empty()) out.text(7, node.domain);
    return out;
  }

  ProtoWriter encode_attribute(const Node& node, const Attribute& attribute,
                               std::span<const std::string_view> captures) {
    static constexpr uint8_t type_of_kind[] = {2, 1, 3, 7, 6, 8, 4, 5, 13};
    const std::string& name = attribute.name;
    ProtoWriter out;
    out.text(1, name);
    switch (attribute.kind()) {
      case AttributeKind::integer: out.integer(3, node.integer(name)); break;
      case AttributeKind::real: out.real(2, node.real(name)); break;
      case AttributeKind::text: out.text(4, node.text(name)); break;
      case AttributeKind::tensor: out.message(5, encode_tensor({}, *Constant::of(node.tensor(name)))); break;
      case AttributeKind::graph: out.message(6, encode_graph(node.graph(name), captures, &node)); break;
      case AttributeKind::type:
        out.message(14, encode_type(*std::get_if<ValueType>(&attribute.content)));
        break;
      case AttributeKind::reals:
        for (const float value : node.reals(name)) out.real(7, value);
        break;
      case AttributeKind::integers:
        for (const int64_t value : node.integers(name)) out.integer(8, value);
        break;
      case AttributeKind::texts:
        for (const std::string& value : node.texts(name)) out.text(9, value);
        break;
    }
    out.integer(20, type_of_kind[static_cast<int>(attribute.kind())]);
    return out;
  }

  ProtoWriter encode_initializer(std::string_view name, const Constant& constant) {
    const bool is_text = constant.tensor.type() == ElementType::string;
    return encode_tensor(name, constant, is_text ? std::nullopt : place_(name, constant));
  }

  const Model& model_;
  bool annotates_;
  Placer place_;
  ValueNames names_;
};

/// The file beside a model that takes its large initializers. It is made with the first of them.
class DataFile {
 public:
  DataFile(const OnnxOutput& output, std::string location)
      : output_(output), location_(std::move(location)) {}

  std::optional<ExternalRange> place(const Constant& constant) {
    const uint64_t length = stored_size(constant.tensor.type(), constant.tensor.size());
    if (location_.empty() || length == 0 || length < output_.min_data_bytes) return std::nullopt;
    const uint64_t alignment = length >= output_.min_aligned_bytes ? output_.data_alignment : 0;
    const uint64_t gap = -size_ % std::max<uint64_t>(alignment, sizeof padding);
    contents_.emplace_back(gap, &constant);
    size_ += gap + length;
    return ExternalRange{location_, size_ - length, length};
  }

  void commit() const {
    if (contents_.empty()) return;
    if (output_.data_sink) return emit([&](std::string_view piece) { output_.data_sink(piece, size_); });
    AtomicFile file(data_path(output_.path, location_), output_.path);
    emit([&](std::string_view piece) { file.write(piece); });
    file.commit();
  }

 private:
  static constexpr char padding[64] = {};  // so that the tensors can be read where they are mapped

  void emit(FunctionRef<void(std::string_view)> write) const {
    for (const auto& [gap, constant] : contents_) {
      for (uint64_t done = 0; done < gap; done += sizeof padding)
        write({padding, static_cast<size_t>(std::min<uint64_t>(gap - done, sizeof padding))});
      const Tensor stored = stored_form(*constant);
      write({static_cast<const char*>(stored.data()), stored.byte_size()});
    }
  }

  const OnnxOutput& output_;
  std::string location_;
  std::vector<std::pair<uint64_t, const Constant*>> contents_;  // each after a gap
  uint64_t size_ = 0;
};

/// Returns false, with nothing written, if the model is too large for one message.
bool write_with_data_file(const Model& model, const OnnxOutput& output, std::string location) {
  DataFile data(output, std::move(location));
  const auto place = [&](std::string_view name, const Constant& constant) {
    return output.place ? output.place(name, constant) : data.place(constant);
  };
  const ProtoWriter message = ModelEncoder(model, output.annotates, place).encode();
  const uint64_t size = message.size();
  if (size > max_message_size) return false;
  std::optional<AtomicFile> file;
  if (!output.sink) file.emplace(output.path);
  message.emit([&](std::string_view piece) {
    if (!piece.empty()) file ? file->write(piece) : output.sink(piece, size);
  });
  data.commit();
  if (file) file->commit();
  return true;
}

}  // namespace

void write_onnx(const Model& model, const OnnxOutput& output) {
  if (write_with_data_file(model, output, output.data_file)) return;
  const bool may_add_file = !output.sink && !output.place && output.data_file.empty();
  check(may_add_file && write_with_data_file(model, output, file_name_of(output.path) + ".data"),
        "the model is too large for ONNX's limit of 2 GB: more of its initializers must be external data");
}

std::string write_onnx_bytes(const Model& model) {
  std::string bytes;
  write_onnx(model, {.sink = [&](std::string_view piece, uint64_t) { bytes += piece; }});
  return bytes;
}

}  // namespace lissom
