#include "partition/channels_last.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "base/types/convert.h"
#include "graph/graph_copy.h"
#include "ops/core/operand.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

/// The operators that ONNX Runtime defines in channels_last_domain, so that providers may have them.
constexpr const char* image_operators =
    "AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalMaxPool "
    "GridSample "
    "InstanceNormalization LRN MaxPool QLinearConv Resize SpaceToDepth";
constexpr const char* contributed_image_operators = "FusedConv QLinearAveragePool QLinearGlobalAveragePool";

/// Whether the node is one of ONNX's own operators of this family.
bool is_in(const Node& node, Family family) {
  return node.domain.empty() && node.op->traits.family == family;
}

size_t rank_of(const Edge* edge) { return edge && edge->inferred.dims ? edge->inferred.dims->size() : 0; }

bool is_single_value(const Edge* edge) { return edge->inferred.dims && product(*edge->inferred.dims) == 1; }

bool quantizes_whole_tensor(const Node& node, std::string_view type) {
  return node.type == type && is_single_value(node.inputs[1]);
}

/// The permutation that undoes channels_last_order.
Shape channels_first_order(size_t rank) {
  Shape order = {0, static_cast<int64_t>(rank) - 1};
  for (size_t axis = 2; axis < rank; ++axis) order.push_back(static_cast<int64_t>(axis) - 1);
  return order;
}

template <class List>
List permuted(const List& list, const Shape& order) {
  List result;
  for (const int64_t axis : order) result.push_back(list[static_cast<size_t>(axis)]);
  return result;
}

/// Where an axis of an image goes.
int64_t moved_axis(int64_t axis, size_t rank) {
  return channels_first_order(rank)[static_cast<size_t>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis)];
}

/// The axes of a reduction of the channels-last image. Empty unless they are known, and either all axes are
/// kept or those that remain are in the same order in both layouts.
Shape moved_axes(const Node& reduction) {
  const size_t rank = rank_of(reduction.inputs[0]);
  Shape axes = reduction.integers("axes");
  if (const Edge* given = reduction.inputs.size() > 1 ? reduction.inputs[1] : nullptr;
      given && given->constant)
    axes = converted(given->constant->tensor, ElementType::i64).values<const int64_t>();
  if (!reduction.outputs[0]->inferred.dims) return {};  // and so the axes are unchecked
  for (int64_t& axis : axes) axis = moved_axis(axis, rank);
  std::ranges::sort(axes);
  const bool drops_channels = !axes.empty() && axes.back() == moved_axis(1, rank);
  const auto spatial =
      std::ranges::count_if(axes, [&](int64_t axis) { return axis > 0 && axis < moved_axis(1, rank); });
  return reduction.integer("keepdims") || drops_channels || static_cast<size_t>(spatial) == rank - 2
             ? axes
             : Shape();
}

bool has_fixed_geometry(const Node& resize) {
  const auto rank = static_cast<int64_t>(rank_of(resize.inputs[0]));
  return !resize.has("axes") && std::ranges::all_of(resize.inputs.from(1), [&](const Edge* list) {
    return !list || (list->constant && list->constant->tensor.size() % rank == 0);
  });
}

class LayoutConverter {
 public:
  LayoutConverter(const Model& model, const Graph& source)
      : copy_(result_.graph), twins_(source.edges.size()), is_native_(source.edges.size()) {
    const auto import = std::ranges::find(model.opsets, "", &OpsetImport::domain);
    if (import != model.opsets.end()) opset_ = import->version;
    copy_.begin(source);
  }

  void add(const Node& node, size_t position, bool claimed, bool chosen) {
    const Node* added = nullptr;
    if (chosen) {
      added = add_image_operator(node);
    } else if (claimed && is_one_of(node, "Transpose") && is_native_[node.inputs[0]->id] &&
               node.has("perm") && node.outputs[0]->inferred.dims) {
      added = add_transpose_of_twin(node);
    } else if (claimed && is_in(node, Family::reduction) && is_native_[node.inputs[0]->id] &&
               !moved_axes(node).empty()) {
      added = add_reduction(node);
    } else if (claimed && follows_its_inputs(node)) {
      added = add_follower(node);
    } else {
      added = result_.graph.add_node(copy_.translated(node));
      if (claimed && quantizes_whole_tensor(node, "DequantizeLinear"))
        is_native_[node.outputs[0]->id] = is_native_[node.inputs[0]->id];
    }
    result_.origins[added] = position;
  }

  ChannelsLastGraph finish(const Graph& source) {
    copy_.end(source);
    // A pruned node's address may be given to another.
    std::unordered_map<const Node*, size_t> origins;
    for (const auto& node : result_.graph.nodes) origins.insert(result_.origins.extract(node.get()));
    return {std::move(result_.graph), std::move(origins)};
  }

 private:
  bool follows_its_inputs(const Node& node) const {
    const auto native = [&](const Edge* edge) { return edge && is_native_[edge->id]; };
    if (std::ranges::any_of(node.outputs, [](const Edge* edge) { return rank_of(edge) < 3; })) return false;
    if (is_in(node, Family::unary) || quantizes_whole_tensor(node, "QuantizeLinear"))
      return native(node.inputs[0]);
    if (is_one_of(node, "Pad"))
      return native(node.inputs[0]) && node.inputs.size() > 1 && node.inputs.size() < 4 &&
             node.inputs[1]->constant;
    if (is_one_of(node, "Split")) return native(node.inputs[0]) && node.has("axis");
    // Before opset 7, attributes say how to broadcast.
    if (!is_one_of(node, "Concat") && (!is_in(node, Family::broadcasting) || node.opset < 7)) return false;
    const size_t rank = rank_of(node.outputs[0]);
    const auto fits = [&](const Edge* edge) {
      return rank_of(edge) == rank || edge->constant || is_single_value(edge);
    };
    return std::ranges::all_of(node.inputs, fits) && std::ranges::any_of(node.inputs, [&](const Edge* edge) {
             return native(edge) && rank_of(edge) == rank;
           });
  }

  const Node* add_image_operator(const Node& node) {
    Node turned = copy_.translated(node);
    const size_t rank = rank_of(node.inputs[0]);
    turned.inputs[0] = twin(node.inputs[0], rank);
    if (node.type == "Resize") {
      for (size_t i = 1; i < node.inputs.size(); ++i) {
        if (node.inputs[i]) turned.inputs[i] = reordered_list(node.inputs[i]->constant->tensor, rank);
      }
    }
    turned.domain = channels_last_domain;
    return add_with_twin_outputs(node, std::move(turned));
  }

  const Node* add_follower(const Node& node) {
    Node turned = copy_.translated(node);
    const size_t rank = rank_of(node.outputs[0]);
    const size_t images =
        is_one_of(node, "Concat") || is_in(node, Family::broadcasting) ? node.inputs.size() : 1;
    for (size_t i = 0; i < images; ++i) {
      const Edge* input = node.inputs[i];
      if (rank_of(input) == rank || !is_single_value(input)) turned.inputs[i] = twin(input, rank);
    }
    if (is_one_of(node, "Concat Split")) turned.set({"axis", moved_axis(node.integer("axis"), rank)});
    if (is_one_of(node, "Pad")) turned.inputs[1] = reordered_list(node.inputs[1]->constant->tensor, rank);
    return add_with_twin_outputs(node, std::move(turned));
  }

  const Node* add_reduction(const Node& node) {
    Node turned = copy_.translated(node);
    const Shape axes = moved_axes(node);
    turned.inputs[0] = twin(node.inputs[0], rank_of(node.inputs[0]));
    if (node.has("axes")) {
      turned.set({"axes", axes});
    } else {
      turned.inputs[1] = result_.graph.add_constant(Tensor::of<int64_t>({std::ssize(axes)}, axes));
    }
    return node.integer("keepdims") ? add_with_twin_outputs(node, std::move(turned))
                                    : result_.graph.add_node(std::move(turned));
  }

  /// The model's own Transpose absorbs the one that would restore the layout.
  const Node* add_transpose_of_twin(const Node& node) {
    const size_t rank = rank_of(node.inputs[0]);
    const Shape order = permuted(channels_first_order(rank), node.integers("perm"));
    Edge* source = twin(node.inputs[0], rank);
    if (!std::ranges::is_sorted(order)) return transpose(source, copy_(node.outputs[0]), order);
    copy_.identify(node.outputs[0], source);
    return nullptr;
  }

  const Node* add_with_twin_outputs(const Node& node, Node turned) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (const Edge* output = node.outputs[i]) {
        turned.outputs[i] = twins_[output->id] = new_twin(*output);
        is_native_[output->id] = true;
      }
    }
    const Node* added = result_.graph.add_node(std::move(turned));
    for (const Edge* output : node.outputs) {
      if (output) transpose(twins_[output->id], copy_(output), channels_first_order(rank_of(output)));
    }
    return added;
  }

  /// The value with its channels last. A constant is first given `rank` axes.
  Edge* twin(const Edge* edge, size_t rank) {
    if (edge->constant) return constant_twin(*edge, rank);
    if (twins_[edge->id]) return twins_[edge->id];
    const Node* producer = edge->producer;
    if (producer && is_one_of(*producer, "Transpose") &&
        Shape(producer->integers("perm")) == channels_first_order(rank)) {
      return copy_(producer->inputs[0]);
    }
    Edge* result = twins_[edge->id] = new_twin(*edge);
    if (producer && quantizes_whole_tensor(*producer, "DequantizeLinear")) {
      // The node that reads the result must see its quantisation, and not a Transpose.
      Node dequantize = copy_.translated(*producer);
      dequantize.inputs[0] = twin(producer->inputs[0], rank);
      dequantize.outputs = {result};
      result_.graph.add_node(std::move(dequantize));
    } else {
      transpose(copy_(edge), result, channels_last_order(rank));
    }
    return result;
  }

  Edge* constant_twin(const Edge& edge, size_t rank) {
    edge.constant->align();
    const Tensor& tensor = edge.constant->tensor;
    Shape shape(rank - tensor.rank(), 1);
    shape.append(tensor.shape());
    if (shape[1] == 1 || element_count(shape.from(2)) == 1)
      return result_.graph.add_constant(tensor.reshaped(permuted(shape, channels_last_order(rank))));
    Edge* whole = result_.graph.add_constant(tensor.reshaped(shape));
    return transpose(whole, new_twin(*whole), channels_last_order(rank))->outputs[0];
  }

  /// One of Resize's or Pad's lists, which have an entry for each axis, or two such runs.
  Edge* reordered_list(const Tensor& list, size_t rank) {
    Tensor result(list.type(), list.shape());
    const Shape order = channels_last_order(rank);
    const size_t width = size_of(list.type());
    for (size_t i = 0; i < static_cast<size_t>(list.size()); ++i) {
      const size_t from = i - i % rank + static_cast<size_t>(order[i % rank]);
      std::memcpy(static_cast<char*>(result.data()) + i * width,
                  static_cast<const char*>(list.data()) + from * width, width);
    }
    return result_.graph.add_constant(std::move(result));
  }

  Edge* new_twin(const Edge& edge) {
    Edge* result = result_.graph.add_edge(edge.name + "_nhwc");
    result->inferred = {edge.inferred.kind, edge.inferred.type,
                        permuted(*edge.inferred.dims, channels_last_order(edge.inferred.dims->size()))};
    return result;
  }

  Node* transpose(Edge* from, Edge* to, const Shape& order) {
    Node node = {.type = "Transpose", .opset = opset_, .inputs = {from}, .outputs = {to}};
    node.set({"perm", order});
    resolve(node, *find_operator("", node.type));
    return result_.graph.add_node(std::move(node));
  }

  ChannelsLastGraph result_;
  GraphCopy copy_;
  int opset_ = 1;
  // By the source's Edge::id.
  std::vector<Edge*> twins_;
  std::vector<bool> is_native_;  // computed with its channels last
};

}  // namespace

bool needs_channels_last(const Node& node, const Provider& provider) {
  // Kernels take either layout, and WebGPU's 0.4 gets some 1-D convolutions wrong with their channels last.
  if (provider.has_kernels() && rank_of(node.outputs[0]) < 4) return false;
  if (node.inputs.empty() || rank_of(node.inputs[0]) < 3 ||
      rank_of(node.outputs[0]) != rank_of(node.inputs[0]))
    return false;
  if (std::ranges::any_of(node.outputs.from(1), [](const Edge* edge) { return edge != nullptr; }))
    return false;
  if (node.type == "Resize" && !has_fixed_geometry(node)) return false;
  if (node.type == "FusedConv" && node.inputs.size() > 3) return false;
  const bool contributed = node.domain == microsoft_domain &&
                           has_word(contributed_image_operators, node.type) &&
                           !(node.has("channels_last") && node.integer("channels_last"));
  return (contributed || is_one_of(node, image_operators)) && provider.wants_channels_last(node);
}

ChannelsLastGraph with_channels_last(const Model& model, const Graph& source, std::span<const Claim> claims,
                                     const std::vector<bool>& chosen) {
  LayoutConverter converter(model, source);
  for (size_t i = 0; i < source.nodes.size(); ++i)
    converter.add(*source.nodes[i], i, claims[i].taken(), chosen[i]);
  return converter.finish(source);
}

}  // namespace lissom
