#include "passes/rewriting/rewriter.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/check.h"
#include "base/features.h"
#include "base/text.h"
#include "ops/control/body.h"
#include "ops/core/registry.h"
#include "ops/core/schema.h"
#include "passes/rewriting/equality.h"
#include "passes/rewriting/fallback.h"
#include "passes/rewriting/fp16_rounding.h"

namespace lissom {
namespace {

/// Thrown through a rewrite that would add an operator which a slim build has left out.
struct LeftOut {};

Declined try_rewrite(const Rewrite& rewrite, const Match& match, Rewriter& graph) {
  try {
    return rewrite.apply(match, graph);
  } catch (const LeftOut&) {
    return "this slim build lacks the operator that it would add";
  }
}

bool declares(const Rewrite& rewrite, std::string_view type) {
  for (std::string_view rest = rewrite.emits; !rest.empty();) {
    std::string_view word = take_until(rest, ' ');
    if (take_until(word, '@') == type) return true;
  }
  return false;
}

constexpr int64_t folding_slack = 256 << 20;

int64_t constant_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const auto& edge : graph.edges) {
    if (edge->constant) bytes += static_cast<int64_t>(edge->constant->tensor.byte_size());
  }
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](const Graph& subgraph) { bytes += constant_bytes(subgraph); });
  }
  return bytes;
}

void collect_operators(const Graph& graph, std::unordered_set<const Operator*>& operators) {
  for (const auto& node : graph.nodes) {
    if (node->op) operators.insert(node->op);
    for_each_subgraph(*node, [&](const Graph& subgraph) { collect_operators(subgraph, operators); });
  }
}

}  // namespace

struct Rewriter::Context {
  struct Entry {
    const Rewrite* rewrite;
    Formula formula;
  };

  const std::vector<const Entry*>& entries_for(const Node& node) const {
    const auto [found, added] = by_operator.try_emplace(node.op);
    for (size_t i = 0; added && i < entries.size(); ++i) {
      if (entries[i].formula.may_start_at(node.type)) found->second.push_back(&entries[i]);
    }
    return found->second;
  }

  /// Whether the graph has all the operators of some formula.
  bool may_match(const Graph& graph) const {
    std::unordered_set<const Operator*> operators;
    collect_operators(graph, operators);
    const auto present = [&](std::string_view alternatives) {
      return std::ranges::any_of(operators,
                                 [&](const Operator* op) { return has_word(alternatives, op->name, '|'); });
    };
    return std::ranges::any_of(entries, [&](const Entry& entry) { return entry.formula.may_match(present); });
  }

  const RewritePass& pass;
  const Options& options;
  /// What folding may still make. Each fold is small, but a chain of them could grow without bound.
  mutable int64_t folding_budget;
  std::vector<Entry> entries;
  mutable std::unordered_map<const Operator*, std::vector<const Entry*>> by_operator;
};

void run_pass(Graph& graph, const RewritePass& pass, const Options& options) {
  Rewriter::Context context{
      .pass = pass, .options = options, .folding_budget = folding_slack + 8 * constant_bytes(graph)};
  for (const std::span<const Rewrite> family : pass.rewrites) {
    for (const Rewrite& rewrite : family) {
      for (Formula& formula : Formula::parse(rewrite.formula))
        context.entries.push_back({&rewrite, std::move(formula)});
    }
  }
  if (pass.keeps_inferred && !context.may_match(graph)) return;
  Rewriter(graph, context, pass.skips_invalid_nodes).run();
}

void Rewriter::run() {
  std::vector<std::unique_ptr<Node>> nodes;
  nodes.swap(graph_.nodes);
  for (auto& node : nodes) visit(std::move(node));
  for (Edge*& output : graph_.outputs) output = canonical(output);
  // A removed node has no outputs, so this frees it.
  graph_.prune();
}

void Rewriter::visit(std::unique_ptr<Node> owned) {
  Node& node = *owned;
  if (node.op) {
    for (Edge*& input : node.inputs) input = canonical(input);
    visit_subgraphs(node);
    if (context_.pass.keeps_inferred || learn(node, context_.pass.folds)) {
      while (node.op && rewrite(node)) {
      }
      if (node.op && context_.pass.merges_equal_nodes) merge_with_equal(node);
    }
  }
  graph_.nodes.push_back(std::move(owned));
}

void Rewriter::visit_subgraphs(Node& node) {
  for_each_subgraph(node, [&](Graph& subgraph) {
    for (size_t back = 1; back <= node.capture_count; ++back) {
      const Edge& outer = *node.inputs[node.inputs.size() - back];
      Edge& inner = *subgraph.inputs[subgraph.inputs.size() - back];
      inner.inferred = outer.inferred;
      inner.constant = outer.constant;
    }
    describe_body_inputs(node, subgraph);
    Rewriter(subgraph, context_, true).run();
    if (has_scan_outputs(node) && !context_.pass.keeps_inferred) complete_declared_outputs(subgraph);
  });
}

/// Infers the node's outputs, and folds it if it can. Returns whether it is still there, and valid.
bool Rewriter::learn(Node& node, bool folds) {
  if (node.unfused) return true;  // its own rule holds only if its guards do, so its fallback's results stay
  std::vector<std::shared_ptr<Constant>> constants;
  try {
    infer(node);
    const auto awaits = if_linked<awaits_promotion>();
    if (context_.pass.defers_float16 && awaits && awaits(node)) return true;
    if (folds && context_.folding_budget > 0) constants = fold(node, context_.pass.fold_limits);
  } catch (const Error&) {
    if (!skips_invalid_) throw;
    return false;
  }
  if (constants.empty()) return true;
  for (size_t i = 0; i < constants.size(); ++i) {
    if (!constants[i]) continue;
    context_.folding_budget -= static_cast<int64_t>(constants[i]->tensor.byte_size());
    make_constant(*node.outputs[i], std::move(constants[i]));
  }
  remove(node);
  return false;
}

bool Rewriter::rewrite(Node& node) {
  return std::ranges::any_of(context_.entries_for(node), [&](const Context::Entry* entry) {
    const std::string label(context_.options.on_rewrite ? node.label() : "");
    Declined declined = nullptr;
    const bool done = entry->formula.match(node, [&](const Match& match) {
      current_ = entry->rewrite;
      const size_t first_added = graph_.nodes.size();
      const std::string origin(context_.pass.keeps_inferred ? node.label() : "");
      declined = try_rewrite(*entry->rewrite, match, *this);
      // For profiles and errors. Before lowering a graph may be saved, and so must not repeat a name.
      for (size_t i = first_added; i < graph_.nodes.size(); ++i) {
        if (graph_.nodes[i]->name.empty()) graph_.nodes[i]->name = origin;
      }
      return declined == applied;
    });
    if (context_.options.on_rewrite && (done || declined)) {
      context_.options.on_rewrite(entry->rewrite->name, label, done ? "" : declined);
    }
    return done;
  });
}

void Rewriter::merge_with_equal(Node& node) {
  if (node.op->traits.random || node.has_subgraphs()) return;
  const bool by_sizes = context_.pass.merges_equal_values;
  const uint64_t hash = hash_of(node, by_sizes);
  // A removed node's entry is used again, or such entries would pile up where many nodes give the same sizes.
  Node** vacant = nullptr;
  for (auto [seen, end] = seen_nodes_.equal_range(hash); seen != end; ++seen) {
    const Node& earlier = *seen->second;
    if (!earlier.op) vacant = &seen->second;
    if (!computes_the_same(earlier, node, by_sizes)) continue;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i]) forward(node.outputs[i], earlier.outputs[i]);
    }
    return remove(node);
  }
  if (!vacant) vacant = &seen_nodes_.emplace(hash, &node)->second;
  *vacant = &node;
}

/// What an edge has been replaced with, or the first equal constant.
Edge* Rewriter::canonical(Edge* edge) {
  if (!edge) return nullptr;
  while (edge->id < forwards_.size() && forwards_[edge->id]) edge = forwards_[edge->id];
  if (!edge->constant || !context_.pass.merges_equal_values || !is_comparable(edge->constant->tensor))
    return edge;
  const uint64_t hash = hash_of(edge->constant->tensor);
  for (auto [seen, end] = seen_constants_.equal_range(hash); seen != end; ++seen) {
    if (seen->second == edge) return edge;
    if (!equal(seen->second->constant->tensor, edge->constant->tensor)) continue;
    forward(edge, seen->second);
    return seen->second;
  }
  seen_constants_.emplace(hash, edge);
  return edge;
}

void Rewriter::forward(Edge* from, Edge* to) {
  forwards_.resize(graph_.edges.size());
  forwards_[from->id] = to;
  to->uses += std::exchange(from->uses, 0);
}

/// Takes back one use of each edge, and removes the nodes that this leaves unread, so that the counts of
/// uses stay true during the pass.
void Rewriter::drop_inputs(const Edges& inputs) {
  Edges dropped = inputs;
  while (!dropped.empty()) {
    Edge* edge = dropped.back();
    dropped.pop_back();
    if (!edge || --edge->uses > 0 || !edge->producer) continue;
    Node& producer = *edge->producer;
    if (std::ranges::any_of(producer.outputs, [](const Edge* output) { return output && output->uses; }))
      continue;
    dropped.append(producer.inputs);
    producer.inputs.clear();
    remove(producer);
  }
}

void Rewriter::remove(Node& node) {
  for (Edge* output : node.outputs) {
    if (output) output->producer = nullptr;
  }
  const Edges inputs = std::move(node.inputs);
  node = Node();
  drop_inputs(inputs);
}

Node Rewriter::make_declared(std::string_view type, Edges inputs, Edges outputs,
                             Attributes attributes) const {
  if (!declares(*current_, type))
    fail(ErrorCode::fail, "the rewrite '{}' does not list {}", current_->name, type);
  if (slim_command() && !find_operator(type)) throw LeftOut();
  return make_node(type, std::move(inputs), std::move(outputs), std::move(attributes));
}

Edge* Rewriter::derive_once(const Edge* source, uint32_t variant, FunctionRef<Edge*()> make) {
  const uint64_t key = uint64_t{source->id} << 32 | variant;
  const auto found = derived_.find(key);
  return (found != derived_.end() ? found : derived_.emplace(key, make()))->second;
}

Edge* Rewriter::add(std::string_view type, Edges inputs, Attributes attributes) {
  Edge* output = graph_.add_edge();
  learn(*graph_.add_node(make_declared(type, std::move(inputs), {output}, std::move(attributes))), true);
  return output;
}

Declined Rewriter::replace(const Match& match, Edge* edge) {
  Node& root = match.root();
  for (const Edge* other : root.outputs.from(1)) {
    if (other && other->uses) return "another output of the node is used";
  }
  if (context_.pass.keeps_inferred && edge->name.empty())
    edge->name = root.outputs[0]->name;  // to be watched
  forward(root.outputs[0], edge);
  remove(root);
  return applied;
}

Edges Rewriter::repeat(Node copy) {
  copy.name = std::string(copy.label());
  for (Edge*& output : copy.outputs) {
    if (output) output = graph_.add_edge();
  }
  Edges outputs = copy.outputs;
  learn(*graph_.add_node(std::move(copy)), true);
  return outputs;
}

Declined Rewriter::replace_all(const Match& match, const Edges& edges) {
  Node& root = match.root();
  for (size_t i = 0; i < edges.size(); ++i) {
    if (root.outputs[i]) forward(root.outputs[i], edges[i]);
  }
  remove(root);
  return applied;
}

void Rewriter::become(Node& root, Node replacement) {
  for (Edge* input : replacement.inputs) {
    if (input) ++input->uses;
  }
  replacement.name = root.label();
  const Edges old_inputs = std::move(root.inputs);
  root = std::move(replacement);
  drop_inputs(old_inputs);
}

Declined Rewriter::reconnect(const Match& match, Edges inputs) {
  Node node = match.root();
  node.inputs = std::move(inputs);
  become(match.root(), std::move(node));
  return applied;
}

Declined Rewriter::substitute(const Match& match, std::string_view type, Edges inputs,
                              Attributes attributes) {
  become(match.root(),
         make_declared(type, std::move(inputs), {match.root().outputs[0]}, std::move(attributes)));
  return applied;
}

Declined Rewriter::substitute(const Match& match, const Node& model, std::string_view type, Edges inputs,
                              Attributes attributes) {
  Node& root = match.root();
  const Operator* op = find_operator("", type);
  if (!op) return "this build lacks the operator";
  std::string name(model.label());
  Node node{.type = std::string(type),
            .opset = model.opset,
            .inputs = std::move(inputs),
            .outputs = root.outputs,
            .attributes = std::move(attributes)};
  resolve(node, *op);
  become(root, std::move(node));
  root.name = std::move(name);
  return applied;
}

Declined Rewriter::fuse(std::span<Node* const> nodes, std::string_view type, Edges inputs,
                        Attributes attributes) {
  // Fallbacks nest, and code that walks them recurses.
  constexpr int deepest_fallback = 12;
  if (std::ranges::any_of(nodes, [](const Node* node) { return fusion_depth(*node) >= deepest_fallback; })) {
    return "the node has been fused too often";
  }
  if (!is_self_contained(nodes)) return "an intermediate result is used elsewhere";
  Node fused = make_declared(type, std::move(inputs), {nodes[0]->outputs[0]}, std::move(attributes));
  fused.unfused = extract_fallback(nodes, fused.inputs);
  if (!fused.unfused) return "the fused node would not take all that its fallback reads";
  become(*nodes[0], std::move(fused));
  return applied;
}

}  // namespace lissom
