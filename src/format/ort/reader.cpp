// A .ort file holds an ONNX graph as ONNX Runtime has optimised it. What it adds for that engine's own
// kernels (edges, type constraints, deferred rewrites) is skipped: the graph is whole without it.
#include "format/ort/reader.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/check.h"
#include "base/types/element_traits.h"
#include "format/known_opsets.h"
#include "format/ort/flatbuffer.h"
#include "format/ort/slots.h"
#include "format/tensor_storage.h"

namespace lissom {
namespace {

float to_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

FlatList at_most(const FlatList& list, size_t limit, const char* what) {
  check(list.size() <= limit, "there are more than {} {}", limit, what);
  return list;
}

Shape decode_shape(const FlatList& sizes) {
  Shape shape(at_most(sizes, max_stored_rank, "dimensions").size());
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = static_cast<int64_t>(sizes.number(i));
  return shape;
}

ValueType decode_type(const FlatTable& source, int depth) {
  check(depth <= max_nesting, "types nest more than {} deep", max_nesting);
  ValueType type;
  const uint64_t kind = source.number(TypeSlot::kind, 1);
  if (kind == 0 || kind > 3) return type;
  type.kind = kind == 1 ? ValueKind::tensor : kind == 2 ? ValueKind::sequence : ValueKind::map;
  const FlatTable content = source.table(TypeSlot::content);
  // A sequence has its items' type; the others have an element type, and then a shape or the values' type.
  if (type.kind != ValueKind::sequence) {
    const auto element = static_cast<int64_t>(content.number(TensorTypeSlot::element, 4));
    if (element) type.element = element_type_from(element);
  }
  const FlatTable detail = content.table(type.kind == ValueKind::sequence ? 0 : TensorTypeSlot::shape);
  if (type.kind != ValueKind::tensor) {
    type.contained = std::make_shared<const ValueType>(decode_type(detail, depth + 1));
  } else if (detail) {
    const FlatList dimensions = at_most(detail.list(0), max_stored_rank, "dimensions");
    type.shape.emplace();
    for (size_t i = 0; i < dimensions.size(); ++i) {
      const FlatTable value = dimensions.table(i).table(0);
      Dimension& dimension = type.shape->emplace_back();
      dimension.name = value.text(DimensionSlot::name);
      if (value.number(DimensionSlot::kind, 1) != 1) continue;
      dimension.size = std::max<int64_t>(static_cast<int64_t>(value.number(DimensionSlot::size, 8)), -1);
    }
  }
  return type;
}

/// Inputs and outputs are listed by name, and have their types among those of all the graph's values.
void decode_signature(NamedGraph& graph, const FlatTable& source) {
  std::vector<std::pair<std::string_view, ValueInfo*>> wanted;
  for (const int slot : {GraphSlot::inputs, GraphSlot::outputs}) {
    std::vector<ValueInfo>& infos = slot == GraphSlot::inputs ? graph.inputs : graph.outputs;
    const FlatList names = source.list(slot);
    for (size_t i = 0; i < names.size(); ++i) infos.push_back({std::string(names.text(i))});
    for (ValueInfo& info : infos) wanted.emplace_back(info.name, &info);
  }
  const auto by_name = [](const auto& a, const auto& b) { return a.first < b.first; };
  std::make_heap(wanted.begin(), wanted.end(), by_name);  // a third of std::sort's code
  std::sort_heap(wanted.begin(), wanted.end(), by_name);
  const FlatList values = source.list(GraphSlot::values);
  for (size_t i = 0; i < values.size(); ++i) {
    const FlatTable value = values.table(i);
    const std::pair<std::string_view, ValueInfo*> key(value.text(ValueSlot::name), nullptr);
    auto found = std::lower_bound(wanted.begin(), wanted.end(), key, by_name);
    for (; found != wanted.end() && found->first == key.first; ++found) {
      found->second->type = decode_type(value.table(ValueSlot::type), 0);
    }
  }
}

class OrtDecoder {
 public:
  OrtDecoder(std::shared_ptr<const MappedFile> file, bool keeps_types)
      : file_(std::move(file)), keeps_types_(keeps_types) {}

  void decode(NamedModel& model, const FlatTable& root) {
    const std::string_view version = root.text(FileSlot::version);
    if (version != "5" && version != "6") {
      fail(ErrorCode::not_implemented,
           "its .ort format is '{}', and only 5 and 6 are read: use the .onnx file that it was made from",
           version.substr(0, 16));
    }
    const FlatTable source = root.table(FileSlot::model);
    const FlatTable graph_table = source.table(ModelSlot::graph);
    if (!graph_table) fail(ErrorCode::invalid_protobuf, "it has no graph");

    model.ir_version = static_cast<int64_t>(source.number(ModelSlot::ir_version, 8));
    Metadata& metadata = model.metadata;
    metadata.producer_name = source.text(ModelSlot::producer_name);
    metadata.producer_version = source.text(ModelSlot::producer_version);
    metadata.domain = source.text(ModelSlot::domain);
    metadata.version = static_cast<int64_t>(source.number(ModelSlot::version, 8));
    metadata.description = source.text(ModelSlot::description);
    metadata.graph_description = source.text(ModelSlot::graph_description);
    const FlatList entries = source.list(ModelSlot::metadata);
    for (size_t i = 0; i < entries.size(); ++i) {
      const FlatTable entry = entries.table(i);
      metadata.custom.emplace_back(entry.text(PairSlot::key), entry.text(PairSlot::value));
    }

    decode_graph(model.graph, graph_table, 0);
    // The converter imports every domain that it knows, at its newest version, used or not.
    const FlatList imports = at_most(source.list(ModelSlot::opsets), max_list_length, "opset imports");
    for (size_t i = 0; i < imports.size(); ++i) {
      const FlatTable import = imports.table(i);
      const std::string_view domain = canonical_domain(import.text(PairSlot::key));
      const uint64_t opset = import.number(PairSlot::value, 8);
      check(opset <= INT32_MAX, "{} is no opset version", opset);
      if (uses(domain)) model.opsets.push_back({std::string(domain), static_cast<int>(opset)});
    }
    check_opsets_are_known(model.opsets);
  }

 private:
  bool uses(std::string_view domain) const { return std::ranges::find(domains_, domain) != domains_.end(); }

  void decode_graph(NamedGraph& graph, const FlatTable& source, int depth) {
    check(depth <= max_nesting, "subgraphs nest more than {} deep", max_nesting);
    for (const int slot : {GraphSlot::initializers, GraphSlot::sparse_initializers}) {
      const FlatList tensors = source.list(slot);
      for (size_t i = 0; i < tensors.size(); ++i) {
        graph.initializers.push_back(decode_tensor(tensors.table(i), slot == GraphSlot::sparse_initializers));
      }
    }
    const FlatList nodes = source.list(GraphSlot::nodes);
    for (size_t i = 0; i < nodes.size(); ++i) decode_node(graph.nodes.emplace_back(), nodes.table(i), depth);
    decode_signature(graph, source);
    const FlatList values = source.list(GraphSlot::values);
    for (size_t i = 0; keeps_types_ && i < values.size(); ++i) {
      const FlatTable value = values.table(i);
      graph.values.push_back(
          {std::string(value.text(ValueSlot::name)), decode_type(value.table(ValueSlot::type), 0)});
    }
  }

  void decode_node(NamedNode& node, const FlatTable& source, int depth) {
    node.name = source.text(NodeSlot::name);
    node.type = source.text(NodeSlot::type);
    node.domain = canonical_domain(source.text(NodeSlot::domain));
    check(!node.type.empty(), "the node '{}' names no operator", node.name);
    check(!source.number(NodeSlot::is_compiled, 4), "the node '{}' was compiled for an accelerator",
          node.name);
    if (!uses(node.domain)) {
      check(domains_.size() < max_list_length, "there are more than {} domains", max_list_length);
      domains_.push_back(node.domain);
    }
    for (const int slot : {NodeSlot::inputs, NodeSlot::outputs}) {
      node.input_count = static_cast<uint32_t>(node.names.size());
      const FlatList names = source.list(slot);
      for (size_t i = 0; i < names.size(); ++i) node.names.push_back(names.text(i));
    }
    const FlatList attributes = at_most(source.list(NodeSlot::attributes), max_list_length, "attributes");
    for (size_t i = 0; i < attributes.size(); ++i) {
      decode_attribute(node.attributes.emplace_back(), attributes.table(i), depth);
    }
  }

  void decode_attribute(NamedAttribute& attribute, const FlatTable& source, int depth) {
    attribute.name = source.text(AttributeSlot::name);
    // Types are numbered from 1, in the order of the slots that hold their values.
    const uint64_t type = source.number(AttributeSlot::type, 4);
    check(type >= 1 && type <= 8, "the attribute '{}' has the unsupported type {}", attribute.name, type);
    const int slot = AttributeSlot::type + static_cast<int>(type);
    if (slot == AttributeSlot::tensor) {
      attribute.value = decode_tensor(source.table(slot), false).constant;
    } else if (slot == AttributeSlot::graph) {
      const auto graph = std::make_shared<NamedGraph>();
      decode_graph(*graph, source.table(slot), depth + 1);
      attribute.value = graph;
    } else {
      attribute.value = std::make_unique<Attribute::Content>(decode_content(source, slot));
    }
  }

  static Attribute::Content decode_content(const FlatTable& source, int slot) {
    if (slot == AttributeSlot::real) return to_float(source.number(slot, 4));
    if (slot == AttributeSlot::integer) return static_cast<int64_t>(source.number(slot, 8));
    if (slot == AttributeSlot::text) return std::string(source.text(slot));
    const FlatList list = source.list(slot, slot == AttributeSlot::integers ? 8 : 4);
    const auto collect = [&](auto item) {
      std::vector<decltype(item(0))> items(list.size());
      for (size_t i = 0; i < items.size(); ++i) items[i] = item(i);
      return items;
    };
    if (slot == AttributeSlot::reals) return collect([&](size_t i) { return to_float(list.number(i)); });
    if (slot == AttributeSlot::texts) return collect([&](size_t i) { return std::string(list.text(i)); });
    return collect([&](size_t i) { return static_cast<int64_t>(list.number(i)); });
  }

  NamedConstant decode_tensor(const FlatTable& source, bool sparse) {
    const FlatTable values = sparse ? source.table(SparseSlot::values) : source;
    const std::string_view name = values.text(TensorSlot::name);
    try {
      const std::shared_ptr<Constant> stored = decode_dense(values);
      if (!sparse) return {name, stored};
      const Shape shape = decode_shape(source.list(SparseSlot::shape, 8));
      const uint64_t size = static_cast<uint64_t>(element_count(shape)) * size_of(stored->tensor.type());
      check(size <= dense_budget_, "a sparse tensor of shape {} is too large to be made dense", shape);
      dense_budget_ -= size;
      const std::shared_ptr<Constant> indices = decode_dense(source.table(SparseSlot::indices));
      return {name, Constant::of(dense_from_sparse(shape, stored->tensor, indices->tensor))};
    } catch (const Error& error) {
      fail(error.code(), "the tensor '{}': {}", name, error.what());
    }
  }

  std::shared_ptr<Constant> decode_dense(const FlatTable& source) const {
    const ElementType type = element_type_from(static_cast<int64_t>(source.number(TensorSlot::type, 4)));
    const Shape shape = decode_shape(source.list(TensorSlot::shape, 8));
    if (type != ElementType::string) {
      check(!source.has(TensorSlot::external_offset) || source.has(TensorSlot::raw),
            "its data is external, as only a training checkpoint's may be");
      return constant_from_stored(type, shape, source.list(TensorSlot::raw, 1).bytes(), file_);
    }
    const FlatList list = source.list(TensorSlot::texts);
    std::vector<std::string_view> texts;
    for (size_t i = 0; i < list.size(); ++i) texts.push_back(list.text(i));
    return Constant::of(Tensor::of(shape, texts));
  }

  std::shared_ptr<const MappedFile> file_;
  bool keeps_types_;
  std::vector<std::string_view> domains_{""};  // of the nodes so far
  uint64_t dense_budget_ = max_dense_bytes;
};

}  // namespace

bool is_ort_format(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && std::memcmp(bytes.data() + 4, "ORTM", 4) == 0;
}

void decode_ort_model(NamedModel& model, std::span<const std::byte> bytes,
                      std::shared_ptr<const MappedFile> file, bool keeps_types) {
  try {
    FlatBuffer buffer(bytes);
    OrtDecoder(std::move(file), keeps_types).decode(model, buffer.root());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    throw Error(ErrorCode::invalid_graph, error.what());
  }
}

}  // namespace lissom
