#include "runtime/tiling/chain.h"

#include <algorithm>
#include <optional>

#include "ops/core/operator.h"

namespace lissom {
namespace {

constexpr size_t most_links = 16, most_edges = 64;
/// Every tile reads all the weights, so they must stay in cache beside it.
constexpr double most_weight_bytes = 384 << 10;

/// A node's shape rule, applied to whole images.
class LinkInference final : public Inference {
 public:
  LinkInference(const Chain& chain, const Chain::Link& link) : Inference(*link.node) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!has_input(i)) continue;
      const Constant* constant = node.inputs[i]->constant.get();
      inputs_[i] = {
          .kind = ValueKind::tensor,
          .type = constant ? constant->tensor.type() : ElementType::f32,
          .dims = to_dims(constant ? constant->tensor.shape() : chain.images[link.inputs[i]].shape)};
    }
    apply_rule(true);
  }

  /// Empty unless it is an image of f32.
  Shape image_shape(size_t output) const {
    const Inferred& inferred = outputs_[output];
    if (declined() || !has_output(output) || inferred.type != ElementType::f32 || !inferred.dims) return {};
    const Shape shape = to_numbers(*inferred.dims).value_or(Shape());
    return shape.size() < 3 || shape[2] < 2 || element_count(shape) == 0 ? Shape() : shape;
  }

  std::optional<Tensor> peek_tensor(size_t input) override {
    const Constant* constant = has_input(input) ? node.inputs[input]->constant.get() : nullptr;
    return constant && constant->tensor.data() ? std::optional(constant->tensor.get()) : std::nullopt;
  }

 private:
  void demand(size_t) override { guard(false); }
};

class ChainFinder {
 public:
  explicit ChainFinder(OperandOf operand_of) : operand_of_(operand_of) {}

  /// Returns false if the node cannot be a link. May throw if it is invalid.
  bool add(const Node& node) {
    const Locality* locality = locality_of(node);
    Chain::Link link{.node = &node};
    if (!locality || !find_inputs(link)) return false;
    const LinkInference inference(chain, link);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (inference.image_shape(i).empty()) return false;
    }
    if (!locality->holds(inference)) return false;

    const Shape shape = inference.image_shape(0);
    if (chain.links.empty()) batch_ = shape[0], rank_ = shape.size();
    weight_bytes_ += link.weight_bytes;
    if (shape[0] != batch_ || shape.size() != rank_ || weight_bytes_ > most_weight_bytes) return false;
    if (!find_inputs_with_rows(link)) return false;
    if (locality->footprint && !take_footprint(link, locality->footprint(inference), shape)) return false;
    link.rows = shape[2];
    append(link, inference);
    return true;
  }

  Chain chain;

 private:
  bool find_inputs(Chain::Link& link) {
    for (Edge* edge : link.node->inputs) {
      const bool is_image = edge && !edge->constant;
      link.inputs.push_back(is_image ? image_of(edge) : Chain::none);
      if (is_image && link.inputs.back() == Chain::none) return false;
      if (edge && !is_image) link.weight_bytes += static_cast<double>(edge->constant->tensor.byte_size());
    }
    return true;
  }

  int image_of(Edge* edge) {
    const auto known = std::ranges::find(chain.images, edge, &Chain::Image::edge);
    if (known != chain.images.end()) return static_cast<int>(known - chain.images.begin());
    const Operand& operand = operand_of_(*edge);
    if (operand.kind != ValueKind::tensor || operand.type != ElementType::f32 || operand.size() == 0)
      return Chain::none;
    chain.images.push_back({.edge = edge, .shape = operand.shape, .given = operand});
    return static_cast<int>(chain.images.size() - 1);
  }

  /// An input with rows is cut with the result, so it must not be broadcast along the batch.
  bool find_inputs_with_rows(const Chain::Link& link) {
    for (const int input : link.inputs) {
      if (input == Chain::none) continue;
      Chain::Image& image = chain.images[input];
      image.has_rows = broadcast_size(image.shape, 2, rank_) > 1;
      if (image.has_rows && (image.shape.size() != rank_ || image.shape[0] != batch_)) return false;
    }
    return true;
  }

  /// Each row's window must meet the image.
  bool take_footprint(Chain::Link& link, Footprint footprint, const Shape& result) const {
    if (link.inputs[0] == Chain::none || !chain.images[link.inputs[0]].has_rows) return false;
    link.window = std::move(footprint.window);
    link.flops = 2 * static_cast<double>(element_count(result)) * static_cast<double>(footprint.terms);
    const WindowAxis& rows = link.window[0];
    return rows.pad_begin >= 0 && std::max(rows.pad_begin, rows.pad_end) < extent_of(rows);
  }

  void append(Chain::Link& link, const LinkInference& inference) {
    const auto number = static_cast<int>(chain.links.size());
    for (size_t i = 0; i < link.node->outputs.size(); ++i) {
      link.outputs.push_back(static_cast<int>(chain.images.size()));
      chain.images.push_back(
          {.edge = link.node->outputs[i], .shape = inference.image_shape(i), .maker = number});
    }
    for (const int input : link.inputs) {
      if (input != Chain::none) chain.images[input].readers.push_back(number);
    }
    chain.links.push_back(std::move(link));
  }

  OperandOf operand_of_;
  int64_t batch_ = 0;
  size_t rank_ = 0;
  double weight_bytes_ = 0;
};

bool starts_with_a_large_image(const Node& node, OperandOf operand_of) {
  constexpr int64_t least_elements = 32 << 10;
  if (node.inputs.empty() || !node.inputs[0]) return false;
  const Operand& input = operand_of(*node.inputs[0]);
  return input.rank() >= 3 && input.size() >= least_elements;
}

}  // namespace

bool Chain::Image::outlives(int end) const {
  return std::ranges::count_if(readers, [&](int reader) { return reader < end; }) < int64_t{edge->uses};
}

Nodes tileable_nodes(Nodes nodes) {
  size_t count = 0;
  bool has_window = false;
  for (; count < std::min(nodes.size(), most_links); ++count) {
    const Node& node = *nodes[count];
    if (!node.op->locality && !node.op->as_vector_operation) break;
    if (node.inputs.size() + node.outputs.size() > most_edges) break;
    has_window |= node.op->locality && node.op->locality->footprint;
  }
  return nodes.first(has_window && count > 1 ? count : 0);
}

Chain find_chain(Nodes tileable, OperandOf operand_of) {
  ChainFinder finder(operand_of);
  if (!starts_with_a_large_image(*tileable[0], operand_of)) return {};
  try {
    for (size_t i = 0; i < tileable.size() && finder.add(*tileable[i]);) ++i;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): binding the node will report it
  }
  return std::move(finder.chain);
}

}  // namespace lissom
