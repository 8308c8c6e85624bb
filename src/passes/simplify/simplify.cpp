#include "passes/simplify/simplify.h"

#include <algorithm>

#include "base/features.h"
#include "base/text.h"
#include "passes/simplify/branches.h"
#include "passes/simplify/loop_invariants.h"
#include "passes/simplify/rules.h"

namespace lissom {
namespace {

Declined keep_x(const Match& match, Rewriter& graph) { return graph.replace(match, match["x"]); }

/// For arithmetic with a neutral number, whose types are checked only while the node is there.
Declined keep_typed_x(const Match& match, Rewriter& graph) {
  if (match["x"]->inferred.type == ElementType::undefined) return "the type is not known";
  return keep_x(match, graph);
}

Declined keep_x_of_same_type(const Match& match, Rewriter& graph) {
  if (match["x"]->inferred.type != match.root().outputs[0]->inferred.type) return "the type may change";
  return keep_typed_x(match, graph);
}

Declined keep_x_of_same_shape(const Match& match, Rewriter& graph) {
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  if (!dims || dims != match.root().outputs[0]->inferred.dims) return "the shape may change";
  return keep_x(match, graph);
}

/// Expand's rule takes sizes that it does not know to fit, so the node must stay to check them.
Declined keep_x_unexpanded(const Match& match, Rewriter& graph) {
  const Edge& sizes = *match["sizes"];
  const std::optional<Dims>& dims = match["x"]->inferred.dims;
  const std::optional<Dims>& values = sizes.inferred.values;
  bool proven = sizes.constant || (dims && values && values->size() <= dims->size());
  for (size_t i = 1; proven && dims && values && i <= std::min(values->size(), dims->size()); ++i) {
    proven = *(values->end() - i) == 1 || *(values->end() - i) == *(dims->end() - i);
  }
  return proven ? keep_x_of_same_shape(match, graph) : "the sizes may not fit";
}

/// Exporters compute a target such as [batch, length, 12, 32] from the input's own shape, with a dozen nodes.
Declined copy_own_sizes(const Match& match, Rewriter& graph) {
  const std::optional<Dims>&dims = match["x"]->inferred.dims, &target = match["shape"]->inferred.values;
  const Node& node = match.root();
  if (!dims || !target || match["shape"]->constant) return "the target is not computed from known sizes";
  if (node.has("allowzero") && node.integer("allowzero") != 0) return "0 would not copy a size";
  Shape sizes;
  for (const Dim size : *target) {
    const bool own = sizes.size() < dims->size() && size == (*dims)[sizes.size()];
    if (!size.known() && !own) return "a size is not that of the same axis";
    sizes.push_back(size.known() ? size.value() : 0);
  }
  return graph.reconnect(match,
                         {match["x"], graph.constant(Tensor::of<int64_t>({std::ssize(sizes)}, sizes))});
}

constexpr Rewrite rewrites[] = {
    {"identity", "Identity(x)", keep_x},
    {"times one", "x * 1", keep_typed_x},
    {"divided by one", "x / 1", keep_typed_x},
    {"cast to the same type", "Cast|CastLike(x, ...)", keep_x_of_same_type},
    {"reshape to the same shape", "Reshape|Flatten(x, ...)", keep_x_of_same_shape},
    {"expansion to the same shape", "Expand(x, sizes)", keep_x_unexpanded},
    {"reshape to own sizes", "Reshape(x, shape)", copy_own_sizes},
    {"concatenation of one", "Concat(x)", keep_x_of_same_shape},
};

Declined keep_x_unexpanded_by_constant(const Match& match, Rewriter& graph) {
  return match["sizes"]->constant ? keep_x_unexpanded(match, graph) : "the sizes are computed";
}

/// Whether all that is computed in a list of sizes comes from the shape of `x` itself.
bool is_read_from(const Edge& sizes, const Edge* x) {
  const Node* list = sizes.producer;
  return list && list->type == "Concat" && std::ranges::all_of(list->inputs, [&](const Edge* part) {
           if (part->constant) return true;
           while (part->producer && has_word("Unsqueeze Gather", part->producer->type))
             part = part->producer->inputs[0];
           return part->producer && part->producer->type == "Shape" && part->producer->inputs[0] == x;
         });
}

Declined copy_sizes_read_from_x(const Match& match, Rewriter& graph) {
  return is_read_from(*match["shape"], match["x"]) ? copy_own_sizes(match, graph) : "the sizes are another's";
}

constexpr Rewrite basic_rewrites[] = {
    {"identity", "Identity(x)", keep_x},
    {"times one", "x * 1", keep_typed_x},
    {"divided by one", "x / 1", keep_typed_x},
    {"cast to the same type", "Cast|CastLike(x, ...)", keep_x_of_same_type},
    {"expansion to the same shape", "Expand(x, sizes)", keep_x_unexpanded_by_constant},
    {"reshape to own sizes", "Reshape(x, shape)", copy_sizes_read_from_x},
};

/// Before opset 7, broadcasting had other rules.
bool broadcasts_as_numpy(const Model& model) {
  const auto opset = std::ranges::find(model.opsets, "", &OpsetImport::domain);
  return opset != model.opsets.end() && opset->version >= 7;
}

/// A node that goes may leave another the only reader of a result, and a settled branch reveals shapes.
void run_until_settled(Graph& graph, const RewritePass& pass, const Options& options) {
  for (bool again = true; again;) {
    const size_t before = graph.nodes.size();
    run_pass(graph, pass, options);
    again = settle_branches(graph) || graph.nodes.size() < before;
  }
}

}  // namespace

void infer_values(Graph& graph, const Options& options) { run_pass(graph, {}, options); }

void simplify(Graph& graph, const Options& options) {
  // Providers need their weights as constants.
  const RewritePass pass{.rewrites = {rewrites},
                         .folds = true,
                         .defers_float16 = !options.providers,
                         .merges_equal_nodes = true};
  const auto capture = if_linked<capture_loop_invariants>();
  do {
    run_pass(graph, pass, options);
  } while (capture && capture(graph));
}

void simplify_for_file(Model& model, const Options& options, bool expands_weights) {
  constexpr int64_t small = 1 << 18;
  const FoldLimits limits =
      expands_weights ? FoldLimits{.broadcast = small}
                      : FoldLimits{.slack = small, .growth = 1, .broadcast = small, .copy = min_weight_bytes};
  RewritePass pass{.rewrites = {rewrites}, .folds = true, .fold_limits = limits, .merges_equal_nodes = true};
  if (broadcasts_as_numpy(model)) {
    pass.rewrites = {rewrites, basic_layout_rewrites(), further_layout_rewrites(), basic_weight_rewrites(),
                     further_weight_rewrites()};
  }
  run_until_settled(model.graph, pass, options);
}

void simplify_for_tools(Model& model, const Options& options) {
  RewritePass pass{.rewrites = {basic_rewrites},
                   .folds = true,
                   .fold_limits = {.from_sizes = false},
                   .defers_float16 = !options.providers,
                   .merges_equal_nodes = true,
                   .merges_equal_values = false};
  if (broadcasts_as_numpy(model))
    pass.rewrites = {basic_rewrites, basic_layout_rewrites(), basic_weight_rewrites()};
  run_until_settled(model.graph, pass, options);
}

}  // namespace lissom
