// Each blocked edge gets a twin, which holds the same image in the plain layout and is computed from other
// twins. A ReorderOutput then reads the twin. The blocked nodes are left as they are, and pruned unless
// something still reads them, so a node that has no twin costs time but never the result.
#include "passes/lower/unblock.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/features.h"
#include "graph/graph_copy.h"
#include "kernels/elementwise/vector_operation.h"
#include "ops/core/schema.h"
#include "ops/nchwc/layout.h"
#include "passes/rewriting/rules.h"

namespace lissom {
namespace {

void for_each_blocked_node(Graph& graph, FunctionRef<void(Node&)> visit) {
  for (const auto& node : graph.nodes) {
    if (node->domain == nchwc_domain && node->op == find_operator(nchwc_domain, node->type)) visit(*node);
    for_each_subgraph(*node, [&](Graph& subgraph) { for_each_blocked_node(subgraph, visit); });
  }
}

bool leaves_blocked_layout(Graph& graph) {
  bool found = false;
  for_each_blocked_node(graph, [&](const Node& node) { found |= node.type == "ReorderOutput"; });
  return found;
}

/// Made when they are packed, so that loading never holds a second copy of all the weights.
std::shared_ptr<Constant> unblocked_filters(const Constant& blocked, ChannelBlocks blocking) {
  // The source's own readers may drop it first, so the recipe has a copy, which shares the elements.
  const auto compute = [source = blocked, outer = blocking.outer, inner = blocking.inner] {
    const Shape& shape = source.tensor.shape();
    const int64_t taps = shape[2] * shape[3], length = shape[1] * taps;
    Tensor plain(ElementType::f32, shape);
    const auto* const elements = static_cast<const char*>(source.tensor.data());  // perhaps unaligned
    float* next = plain.values<float>().data();
    for (int64_t filter = 0; filter < shape[0]; ++filter) {
      for (int64_t first = 0; first < length; first += inner * taps) {
        const int64_t start = (filter / outer * length + first) * outer + filter % outer;
        for (int64_t channel = 0; channel < inner; ++channel) {
          for (int64_t tap = 0; tap < taps; ++tap)
            std::memcpy(next++, elements + (start + (tap * inner + channel) * outer) * 4, 4);
        }
      }
    }
    source.release_pages();
    return plain;
  };
  const Constant* sources[] = {&blocked};
  const Shape& shape = blocked.tensor.shape();
  return Constant::derived({ElementType::f32, shape, compute},
                           format_text("unblocked {} {}", blocking.outer, shape), sources);
}

/// ONNX Runtime pads a convolution's channels with filters of zeros.
bool has_zeros_beyond(int64_t channels, const Edge* plain) {
  while (plain->producer && family_of(*plain->producer) == Family::unary) plain = plain->producer->inputs[0];
  const Node* conv = plain->producer;
  if (!conv || conv->domain != internal_domain || conv->type != "FusedConv") return true;
  const LazyTensor& filters = conv->inputs[1]->constant->tensor;
  const int64_t count = filters.shape()[0];
  return count == channels || std::ranges::all_of(filters.values<float>().last(filters.size() / count),
                                                  [](float weight) { return weight == 0; });
}

/// How well a graph agrees with a block size, from worst to best.
enum class Fit {
  invalid,
  odd,  // ONNX Runtime would run it, but not have written it
  usual,
};

class Unblocker {
 public:
  /// A trial also reads the filters that can tell a block size.
  Unblocker(int64_t block, bool is_trial) : block_(block), is_trial_(is_trial) {}

  void run(Graph& graph) {
    for (const auto& node : graph.nodes) for_each_subgraph(*node, [&](Graph& subgraph) { run(subgraph); });
    graph_ = &graph;
    twins_.assign(graph.edges.size(), {});
    for (auto& node : std::exchange(graph.nodes, {})) {
      for (Edge*& input : node->inputs) forward(input);
      try {
        if (node->outputs.size() == 1 && node->outputs[0] && node->op) visit(*node);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::not_implemented) throw;
        fit = Fit::invalid;  // the node stays, and reports its fault if it runs
      }
      graph.nodes.push_back(std::move(node));
    }
    for (Edge*& output : graph.outputs) forward(output);
    graph.prune();
  }

  Fit fit = Fit::usual;
  bool reorders_filters = false;

 private:
  struct Twin {
    Edge* edge = nullptr;
    bool is_split = false;  // the original has the shape [N, C / B, H, W, B]
    bool replaces = false;  // the original is the plain result of a ReorderOutput
  };

  Twin twin_of(const Edge* edge) const {
    return edge && edge->id < twins_.size() && !twins_[edge->id].replaces ? twins_[edge->id] : Twin{};
  }

  void forward(Edge*& edge) const {
    if (edge && twins_[edge->id].replaces) edge = twins_[edge->id].edge;
  }

  void visit(const Node& node) {
    const Edge& output = *node.outputs[0];
    Twin& twin = twins_[output.id];
    if (node.domain != nchwc_domain) {
      twin = is_one_of(node, "Reshape") ? through_reshape(node) : through_arithmetic(node);
    } else if (node.op == find_operator(nchwc_domain, node.type) && !is_plain_form(node)) {
      infer(node);
      twin.edge = through_blocked(node);
      if (node.type != "ReorderOutput") return;
      twin.replaces = twin.edge != nullptr;
      if (twin.edge && twin.edge->name.empty()) twin.edge->name = output.name;  // to be watched
      if (!twin.edge ||
          (is_trial_ && !has_zeros_beyond(node.integer("channels"), twin_of(node.inputs[0]).edge)))
        fit = std::min(fit, Fit::odd);
    }
  }

  /// Adds a node that stands for `original`, and returns its output.
  Edge* add(Node node, const Node& original, bool keeps_shape = true) {
    Edge* output = graph_->add_edge();
    output->inferred = original.outputs[0]->inferred;
    if (!keeps_shape) output->inferred.dims.reset();
    node.name = original.label();
    node.outputs[0] = output;
    graph_->add_node(std::move(node));
    return output;
  }

  Edge* through_blocked(const Node& node) {
    using enum PlainForm::Source;
    const Constant* weights = node.inputs.size() > 1 ? node.inputs[1]->constant.get() : nullptr;
    if (node.inputs.size() > 1 && !weights) return nullptr;
    const Shape filter_shape = weights ? weights->tensor.shape() : Shape();
    PlainForm form(node, filter_shape);
    Edges inputs;
    for (const auto [source, position] : form.inputs) {
      Edge* input = source != omitted && position < node.inputs.size() ? node.inputs[position] : nullptr;
      if (source == scales) {
        input = graph_->add_constant(form.scales);
      } else if (source == filters && weights) {
        input = graph_->add_constant(unblocked_filters(*weights, filter_blocking(node, filter_shape)),
                                     input->name);
        reorders_filters |= weights->tensor.size() > filter_shape[0];
      } else if (source == image && input) {
        const Twin twin = twin_of(input);
        if (!twin.edge || twin.is_split) return nullptr;
        input = twin.edge;
      }
      inputs.push_back(input);
    }
    const std::optional<Dims>&from = inputs[0]->inferred.dims, &to = node.outputs[0]->inferred.dims;
    if (node.has("channels_last") && node.integer("channels_last") == 0 && from && to && from->size() == 4 &&
        (*from)[1] == (*to)[1])
      return inputs[0];
    return add(make_node(form.type, std::move(inputs), node.outputs, std::move(form.attributes)), node);
  }

  /// Where it cannot prove that addends have one shape, ONNX Runtime shows their blocks as a fifth axis.
  Twin through_reshape(const Node& node) const {
    Twin twin = twin_of(node.inputs[0]);
    const Constant* target = twin.edge && node.inputs.size() > 1 ? node.inputs[1]->constant.get() : nullptr;
    if (!target || target->tensor.type() != ElementType::i64 ||
        target->tensor.size() != (twin.is_split ? 4 : 5) ||
        (node.has("allowzero") && node.integer("allowzero") != 0))
      return {};
    const std::span<const int64_t> sizes = target->tensor.values<int64_t>();
    if (sizes[0] != 0 || sizes[2] != 0 || sizes[3] != 0 || (!twin.is_split && sizes[4] != block_)) return {};
    if (twin.is_split && twin.edge->id >= twins_.size()) twin.edge->inferred = node.outputs[0]->inferred;
    return {twin.edge, !twin.is_split};
  }

  /// For what treats all elements alike, and for joining whole blocks.
  Twin through_arithmetic(const Node& node) {
    const Twin first = node.inputs.empty() ? Twin{} : twin_of(node.inputs[0]);
    if (!first.edge) return {};
    // The epilogues know Microsoft's activations only in this form.
    VectorOperation operation;
    if (node.domain == microsoft_domain && node.inputs.size() == 1 && node.op->as_vector_operation &&
        first.edge->inferred.type == ElementType::f32 && node.op->as_vector_operation(node, operation)) {
      const auto [function, alpha, beta] = operation.unary;
      Attributes attributes{{"function", static_cast<int>(function)}, {"alpha", alpha}, {"beta", beta}};
      return {add(make_node("lissom::Activation", {first.edge}, node.outputs, std::move(attributes)), node,
                  !first.is_split),
              first.is_split};
    }
    const bool joins = is_one_of(node, "Concat") && node.integer("axis") == 1;
    if (!joins && family_of(node) != Family::unary && family_of(node) != Family::broadcasting) return {};
    Node copy = node;
    for (Edge*& input : copy.inputs) {
      if (const Twin twin = twin_of(input); twin.edge) {
        if (twin.is_split != first.is_split || (!joins && !pairs_up(*input, *node.inputs[0], twin.is_split)))
          return {};
        input = twin.edge;
      } else if (input && (joins || !scalar_value(input) || least_rank(input) > 4)) {
        return {};
      }
    }
    return {add(std::move(copy), node, !first.is_split), first.is_split};
  }

  /// Blocked images that broadcast mix up channels and pixels, unless they are split. Sizes that may be
  /// equal count as equal, as ONNX Runtime writes such nodes where a model gives them one name.
  static bool pairs_up(const Edge& a, const Edge& b, bool are_split) {
    const std::optional<Dims>&x = a.inferred.dims, &y = b.inferred.dims;
    if (!x || !y) return true;
    return are_split ? x->size() == 5 && y->size() == 5 && may_equal((*x)[1], (*y)[1]) : may_equal(*x, *y);
  }

  int64_t block_;
  bool is_trial_;
  Graph* graph_ = nullptr;
  std::vector<Twin> twins_;  // by Edge::id
};

void set_block_sizes(Graph& graph, int64_t block) {
  for_each_blocked_node(graph, [&](Node& node) { set_block_size(node, block); });
}

Unblocker try_block_size(const Graph& graph, int64_t block, const Options& options) {
  Graph copy = copy_of(graph);
  set_block_sizes(copy, block);
  run_pass(copy, {.skips_invalid_nodes = true}, options);
  Unblocker trial(block, true);
  trial.run(copy);
  return trial;
}

}  // namespace

void settle_block_size(Graph& graph, const Options& options) {
  if (!leaves_blocked_layout(graph)) return;
  note_use("nchwc");
  const int64_t native = native_block_size(), other = narrow_block + wide_block - native;
  const Unblocker trial = try_block_size(graph, native, options);
  const Fit rival = try_block_size(graph, other, options).fit;
  set_block_sizes(graph, rival > trial.fit ? other : native);
  if (rival != Fit::usual || trial.fit != Fit::usual || !trial.reorders_filters) return;
  const std::string message = format_text(
      "ONNX Runtime has laid this model out for one kind of CPU, and the file does not show which. Its "
      "results "
      "are wrong unless that CPU had blocks of {} channels, as this one has: prefer the original model",
      native);
  if (options.on_warning) return options.on_warning(message);
  std::fprintf(stderr, "lissom: warning: %s\n", message.c_str());
}

void unblock(Graph& graph) {
  if (!leaves_blocked_layout(graph)) return;
  int64_t block = 0;
  for_each_blocked_node(graph, [&](const Node& node) { block = block_size(node); });
  Unblocker(block, false).run(graph);
}

}  // namespace lissom
