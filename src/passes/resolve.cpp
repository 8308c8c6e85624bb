#include "passes/resolve.h"

#include <map>
#include <vector>

#include "base/check.h"
#include "base/features.h"
#include "ops/core/operator_source.h"
#include "ops/core/registry.h"
#include "ops/core/schema.h"
#include "passes/lower/unblock.h"
#include "passes/offload.h"

namespace lissom {
namespace {

struct Findings {
  std::vector<const Node*> missing;
  std::optional<Error> first_invalid;
};

/// Rewrites know ONNX's own operators by name, so no other source may redefine those.
bool resolve_node(Node& node, const Graph& graph, const Options& options) {
  if (node.domain == internal_domain) return false;
  const Operator* op = find_operator(node.domain, node.type);
  for (const auto& source : options.custom_operators) {
    if ((!op || !node.domain.empty()) && source->resolve(node, graph)) return true;
  }
  if (!op) return options.providers && options.providers->resolve(node, graph);
  resolve(node, *op);
  return true;
}

void resolve_graph(Graph& graph, const Options& options, Findings& findings) {
  graph.prune();
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { resolve_graph(subgraph, options, findings); });
    try {
      if (resolve_node(*node, graph, options)) continue;
      findings.missing.push_back(node.get());
    } catch (const Error& error) {
      if (!findings.first_invalid)
        findings.first_invalid = blamed(*node, {}, ErrorCode::invalid_graph, error.what());
    }
  }
}

/// No operator reads a map with other keys.
void check_map_keys(const ValueInfo& input) {
  const ElementType keys = input.type.element;
  if (input.type.kind != ValueKind::map || keys == ElementType::i64 || keys == ElementType::string) return;
  fail(ErrorCode::invalid_graph, "input '{}' is a map, whose keys must be int64 or strings, not {}",
       input.name, keys);
}

}  // namespace

bool is_context(const Node& node) { return node.type == "EPContext" && node.domain == microsoft_domain; }

void report_missing(std::span<const Node* const> nodes, const Model& model, std::string_view remark) {
  std::map<std::string, int64_t> missing;
  for (const Node* node : nodes) {
    if (is_context(*node)) {
      fail(ErrorCode::not_implemented,
           "the model was compiled for {}, and its EPContext nodes run only on that provider: ask for it, or "
           "load the model that it was compiled from{}",
           node->has("source") ? node->text("source") : "an accelerator", remark);
    }
    ++missing[qualified_name(node->domain, node->type)];
  }
  std::string unsupported, left_out;
  for (const auto& [name, count] : missing) {
    append_item(has_word(left_out_operators(), name) ? left_out : unsupported,
                format_text("{} ({} node{})", name, count, count == 1 ? "" : "s"));
  }
  if (left_out.empty())
    fail(ErrorCode::not_implemented, "the model uses unsupported operators: {}{}", unsupported, remark);
  fail(ErrorCode::not_implemented,
       "the model uses {}{}{}operators that this slim build of Lissom lacks: {}. {}",
       unsupported.empty() ? "" : "unsupported operators: ", unsupported, unsupported.empty() ? "" : "; and ",
       left_out, slim_advice(model.path));
}

void resolve_operators(Model& model, const Options& options) {
  Findings findings;
  resolve_graph(model.graph, options, findings);
  if (!findings.missing.empty()) report_missing(findings.missing, model);
  if (findings.first_invalid) throw Error(*findings.first_invalid);
  for (const ValueInfo& input : model.graph.declared_inputs) check_map_keys(input);
  if (const auto settle = if_linked<settle_block_size>()) settle(model.graph, options);
}

}  // namespace lissom
