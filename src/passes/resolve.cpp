#include "passes/resolve.h"

#include <cstdio>
#include <map>

#include "ops/core/schema.h"
#include "ops/core/step_list.h"

namespace lissom {
namespace {

struct KnownOpset {
  const char* domain;
  int newest;
};

constexpr KnownOpset known_opsets[] = {{"", 29}, {ml_domain, 5}, {microsoft_domain, 1}};

void warn(const Options& options, const std::string& message) {
  if (options.on_warning) return options.on_warning(message);
  std::fprintf(stderr, "lissom: warning: %s\n", message.c_str());
}

void warn_of_newer_opsets(const Model& model, const Options& options) {
  std::string newer;
  for (const OpsetImport& opset : model.opsets) {
    for (const KnownOpset& known : known_opsets) {
      if (opset.domain != known.domain || opset.version <= known.newest) continue;
      append_item(newer, format_text("{} {} is read as {}", opset.domain.empty() ? "ai.onnx" : known.domain,
                                     opset.version, known.newest));
    }
  }
  if (!newer.empty()) warn(options, "the model's opset is newer than this version of Lissom: " + newer);
}

struct Findings {
  std::map<std::string, int64_t> missing;  // nodes by operator
  std::optional<Error> first_invalid;
};

void resolve_graph(Graph& graph, Findings& findings) {
  graph.prune();
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { resolve_graph(subgraph, findings); });
    const Operator* op = node->domain == internal_domain ? nullptr : find_operator(node->domain, node->type);
    if (!op) {
      ++findings.missing[format_text("{}{}{}", node->domain, node->domain.empty() ? "" : "::", node->type)];
      continue;
    }
    try {
      resolve(*node, *op);
    } catch (const Error& error) {
      if (!findings.first_invalid)
        findings.first_invalid = blamed(*node, {}, ErrorCode::invalid_graph, error.what());
    }
  }
}

}  // namespace

void resolve_operators(Model& model, const Options& options) {
  warn_of_newer_opsets(model, options);
  Findings findings;
  resolve_graph(model.graph, findings);
  if (!findings.missing.empty()) {
    std::string list;
    for (const auto& [name, count] : findings.missing) {
      append_item(list, format_text("{} ({} node{})", name, count, count == 1 ? "" : "s"));
    }
    fail(ErrorCode::not_implemented, "the model uses unsupported operators: {}", list);
  }
  if (findings.first_invalid) throw Error(*findings.first_invalid);
}

}  // namespace lissom
