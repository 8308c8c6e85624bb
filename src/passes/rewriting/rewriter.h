// Applying rewrites to a graph, in one pass whose time is linear in its nodes.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "lissom/options.h"
#include "passes/rewriting/formula.h"
#include "passes/rewriting/node_inference.h"

namespace lissom {

class Rewriter;

/// Null if a rewrite was applied, and otherwise the reason why it was not.
using Declined = const char*;
inline constexpr Declined applied = nullptr;

struct Rewrite {
  const char* name;
  const char* formula;
  /// Checks what the formula cannot say. Then either changes nothing and declines, or ends with one call
  /// of Rewriter::replace, reconnect, substitute or fuse.
  Declined (*apply)(const Match&, Rewriter&);
  /// The operators that it may add, so that a slim build keeps them. "Name@A|B" says that it adds one only
  /// to a graph that has an A or a B, where the formula alone does not show that.
  const char* emits = "";
};

/// What a pass does at each node, besides inferring its outputs' types and shapes.
struct RewritePass {
  std::vector<std::span<const Rewrite>> rewrites;
  bool folds = false;
  FoldLimits fold_limits = {};
  /// Leaves the nodes that promote_to_f32 must see for a later pass to fold.
  bool defers_float16 = false;
  bool merges_equal_nodes = false;
  /// Also merges equal small constants, and nodes that reach the same sizes in different ways.
  bool merges_equal_values = merges_equal_nodes;
  /// For a pass that only fuses: the types and shapes that an earlier one inferred still hold.
  bool keeps_inferred = false;
  /// Leaves an invalid node as it is, as every pass does in a subgraph, which may never run.
  bool skips_invalid_nodes = false;
};

/// Visits the nodes of the graph and of its subgraphs in order, then prunes them.
void run_pass(Graph& graph, const RewritePass& pass, const Options& options);

/// What a rewrite may do to the graph. Operators are named as for make_node.
class Rewriter {
 public:
  std::span<const std::unique_ptr<Edge>> edges() const { return graph_.edges; }

  Edge* constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  Edge* constant(std::shared_ptr<Constant> made) { return graph_.add_constant(std::move(made)); }

  /// The constant that `make` derives from an edge. It is made once in a pass for each variant, so that the
  /// edge's readers share it.
  Edge* derive_once(const Edge* source, uint32_t variant, FunctionRef<Edge*()> make);

  /// Adds a node with one output before the root. It is folded at once if it can be.
  Edge* add(std::string_view type, Edges inputs, Attributes attributes = {});

  /// The same for a changed copy of one of the graph's nodes, which keeps its opset. Returns its new outputs.
  Edges repeat(Node copy);

  /// The root's readers read another edge instead.
  Declined replace(const Match& match, Edge* edge);
  /// The same for each of the root's outputs.
  Declined replace_all(const Match& match, const Edges& edges);

  /// The root reads other inputs, from which it computes the same.
  Declined reconnect(const Match& match, Edges inputs);

  /// The root becomes a node that always computes the same, and so needs no fallback.
  Declined substitute(const Match& match, std::string_view type, Edges inputs, Attributes attributes = {});
  /// The same with a node of ONNX's own, which takes the name and opset of `model`.
  Declined substitute(const Match& match, const Node& model, std::string_view type, Edges inputs,
                      Attributes attributes);

  /// The matched nodes become one, which falls back on them if its guards fail or its rule objects.
  /// Declines if other nodes need an intermediate result.
  Declined fuse(const Match& match, std::string_view type, Edges inputs, Attributes attributes = {}) {
    return fuse(match.nodes(), type, std::move(inputs), std::move(attributes));
  }
  /// The same for the matched nodes, the root first, and others that the rewrite has found behind them.
  Declined fuse(std::span<Node* const> nodes, std::string_view type, Edges inputs, Attributes attributes);

 private:
  friend void run_pass(Graph& graph, const RewritePass& pass, const Options& options);
  struct Context;

  Rewriter(Graph& graph, const Context& context, bool skips_invalid)
      : graph_(graph), context_(context), skips_invalid_(skips_invalid) {}

  void run();
  void visit(std::unique_ptr<Node> owned);
  void visit_subgraphs(Node& node);
  bool learn(Node& node, bool folds);
  bool rewrite(Node& node);
  void merge_with_equal(Node& node);
  Edge* canonical(Edge* edge);
  void forward(Edge* from, Edge* to);
  void drop_inputs(const Edges& inputs);
  void remove(Node& node);
  Node make_declared(std::string_view type, Edges inputs, Edges outputs, Attributes attributes) const;
  void become(Node& root, Node replacement);

  Graph& graph_;
  const Context& context_;
  bool skips_invalid_;
  std::vector<Edge*> forwards_;  // by Edge::id: what an edge has been replaced with
  std::unordered_multimap<uint64_t, Node*> seen_nodes_;
  std::unordered_multimap<uint64_t, Edge*> seen_constants_;
  std::unordered_multimap<uint64_t, Edge*> derived_;  // by the source's Edge::id and the variant
  const Rewrite* current_ = nullptr;
};

}  // namespace lissom
