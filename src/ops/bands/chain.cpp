#include "ops/bands/chain.h"

#include <algorithm>

#include "graph/graph.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/elementwise/program.h"

namespace lissom {
namespace {

constexpr size_t most_links = 16, most_edges = 64;
/// Every band reads all the weights, so they must stay in cache beside it.
constexpr double most_weight_bytes = 384 << 10;

enum class Locality { none, convolution, pool, pointwise, concatenation, split };

Locality locality_of(const Node& node) {
  using enum Locality;
  if (!node.domain.empty() && node.domain != internal_domain) return none;
  if (node.type == "Conv" || node.type == "FusedConv") return convolution;
  if (node.type == "MaxPool") return node.outputs.size() == 1 ? pool : none;
  if (node.type == "Concat" || node.type == "Split")
    return node.integer("axis") != 1 ? none : node.type == "Concat" ? concatenation : split;
  VectorOperation operation;
  const bool is_vector = node.op->as_vector_operation && node.op->as_vector_operation(node, operation);
  return (is_vector && !node.has("broadcast")) || node.type == "Elementwise" ? pointwise : none;
}

/// The size that a shape has along an axis of the images, which are of this rank, once it is broadcast.
int64_t size_along(const Shape& shape, size_t axis, size_t rank) {
  return axis + shape.size() >= rank ? shape[axis + shape.size() - rank] : 1;
}

class ChainFinder {
 public:
  explicit ChainFinder(FunctionRef<const Operand&(const Edge&)> operand_of) : operand_of_(operand_of) {}

  /// Returns false if the node cannot be a link. May throw if it is invalid.
  bool add(const Node& node) {
    const Locality locality = locality_of(node);
    if (locality == Locality::none || node.inputs.size() + node.outputs.size() > most_edges) return false;
    Chain::Link link{.node = &node};
    for (Edge* edge : node.inputs) {
      const bool is_image = edge && !edge->constant;
      link.inputs.push_back(is_image ? image_of(edge) : Chain::none);
      if (is_image && link.inputs.back() == Chain::none) return false;
      if (edge && !is_image) link.weight_bytes += static_cast<double>(edge->constant->tensor.byte_size());
    }
    const Shape shape = locality == Locality::pointwise       ? broadcast_result(link)
                        : locality == Locality::concatenation ? joined_result(link)
                                                              : result_of_one(link, locality);
    if (shape.size() < 3 || shape[2] < 2 || element_count(shape) == 0) return false;
    if (chain.links.empty()) batch_ = shape[0], rank_ = shape.size();
    weight_bytes_ += link.weight_bytes;
    if (shape[0] != batch_ || shape.size() != rank_ || weight_bytes_ > most_weight_bytes) return false;
    link.rows = shape[2];
    return add_outputs(link, shape, locality == Locality::split);
  }

  Chain chain;

 private:
  int image_of(Edge* edge) {
    const auto known = std::ranges::find(chain.images, edge, &Chain::Image::edge);
    if (known != chain.images.end()) return static_cast<int>(known - chain.images.begin());
    const Operand& operand = operand_of_(*edge);
    if (operand.kind != ValueKind::tensor || operand.type != ElementType::f32) return Chain::none;
    chain.images.push_back({.edge = edge, .shape = operand.shape, .given = operand});
    return static_cast<int>(chain.images.size() - 1);
  }

  // The shape of a link's result, or an empty one if the link is not local after all.

  Shape broadcast_result(const Chain::Link& link) {
    Shape result;
    for (const int input : link.inputs) {
      if (input != Chain::none) result = broadcast_shapes(result, chain.images[input].shape);
    }
    const size_t rank = result.size();
    if (rank < 3 || (!chain.links.empty() && rank != rank_)) return {};
    const auto fits = [&](const Edge* edge) {
      if (!edge || !edge->constant) return true;
      const Shape& shape = edge->constant->tensor.shape();
      return broadcast_shapes(result, shape) == result && size_along(shape, 0, rank) == 1 &&
             size_along(shape, 2, rank) == 1;
    };
    if (!std::ranges::all_of(link.node->inputs, fits)) return {};
    if (link.node->unfused &&
        !std::ranges::all_of(link.node->unfused->edges, fits, [](auto& e) { return e.get(); }))
      return {};
    for (const int input : link.inputs) {
      if (input == Chain::none) continue;
      Chain::Image& image = chain.images[input];
      image.has_rows = size_along(image.shape, 2, rank) > 1;
      if (image.has_rows && (image.shape.size() != rank || image.shape[0] != result[0])) return {};
    }
    return result;
  }

  Shape joined_result(const Chain::Link& link) const {
    Shape result;
    int64_t channels = 0;
    for (const int input : link.inputs) {
      if (input == Chain::none || chain.images[input].shape.size() < 3) return {};
      Shape shape = chain.images[input].shape;
      channels += std::exchange(shape[1], 0);
      if (!result.empty() && shape != result) return {};
      result = shape;
    }
    result[1] = channels;
    return result;
  }

  /// For a link whose only image is its first input, or else a residual.
  Shape result_of_one(Chain::Link& link, Locality locality) const {
    constexpr size_t residual_input = 4;
    const Node& node = *link.node;
    for (size_t i = 0; i < link.inputs.size(); ++i) {
      if (node.inputs[i] && (link.inputs[i] != Chain::none) != (i == 0 || i == residual_input)) return {};
    }
    const Shape& image = chain.images[link.inputs[0]].shape;
    if (image.size() < 3 || image[2] < 2) return {};
    if (locality == Locality::split) return image;

    const bool pools = locality == Locality::pool;
    const Shape filters = pools ? Shape() : node.inputs[1]->constant->tensor.shape();
    if (!pools && filters.size() != image.size()) return {};
    const Shape kernel = pools ? node.integers("kernel_shape") : filters.from(2);
    if (kernel.size() + 2 != image.size()) return {};
    link.window = window_of(node, pools ? WindowUse::pooling : WindowUse::convolution, image, kernel);
    const WindowAxis& rows = link.window[0];
    if (rows.pad_begin < 0 || std::max(rows.pad_begin, rows.pad_end) >= extent_of(rows)) return {};
    Shape result{image[0], pools ? image[1] : filters[0]};
    for (const WindowAxis& axis : link.window) result.push_back(axis.output);
    link.flops = 2 * static_cast<double>(element_count(result)) *
                 static_cast<double>(element_count(pools ? kernel : Shape(filters.from(1))));
    const bool has_residual = link.inputs.size() > residual_input && node.inputs[residual_input];
    return has_residual && chain.images[link.inputs[residual_input]].shape != result ? Shape() : result;
  }

  bool add_outputs(Chain::Link& link, Shape shape, bool splits) {
    const auto number = static_cast<int>(chain.links.size());
    for (Edge* edge : link.node->outputs) {
      if (!edge) return false;
      if (splits) {
        const std::optional<Dims>& dims = edge->inferred.dims;
        if (!dims || dims->size() < 2 || !(*dims)[1].known() || (*dims)[1].value() == 0) return false;
        shape[1] = (*dims)[1].value();
      }
      link.outputs.push_back(static_cast<int>(chain.images.size()));
      chain.images.push_back({.edge = edge, .shape = shape, .maker = number});
    }
    for (const int input : link.inputs) {
      if (input != Chain::none) chain.images[input].readers.push_back(number);
    }
    chain.links.push_back(std::move(link));
    return true;
  }

  FunctionRef<const Operand&(const Edge&)> operand_of_;
  int64_t batch_ = 0;
  size_t rank_ = 0;
  double weight_bytes_ = 0;
};

}  // namespace

bool Chain::Image::outlives(int end) const {
  return std::ranges::count_if(readers, [&](int reader) { return reader < end; }) < int64_t{edge->uses};
}

bool may_start_chain(const Node& node, const Operand& input) {
  constexpr int64_t least_elements = 32 << 10;
  return input.type == ElementType::f32 && input.rank() >= 3 && input.size() >= least_elements &&
         locality_of(node) != Locality::none;
}

Chain find_chain(std::span<const std::unique_ptr<Node>> nodes,
                 FunctionRef<const Operand&(const Edge&)> operand_of) {
  ChainFinder finder(operand_of);
  try {
    for (size_t i = 0; i < std::min(nodes.size(), most_links) && finder.add(*nodes[i]);) ++i;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): binding the node will report it
  }
  return std::move(finder.chain);
}

}  // namespace lissom
