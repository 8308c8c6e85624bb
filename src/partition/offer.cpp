#include "partition/offer.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/check.h"
#include "graph/graph_copy.h"
#include "ops/core/operator.h"
#include "partition/channels_last.h"
#include "partition/holding_back.h"
#include "partition/partition_nodes.h"
#include "partition/provider_form.h"
#include "partition/provider_fusion.h"
#include "partition/provider_operators.h"
#include "partition/schedule.h"
#include "passes/resolve.h"
#include "passes/rewriting/fallback.h"

namespace lissom {
namespace {

/// An attribute, so that it follows its node through copies. ONNX leaves such names to tools.
constexpr const char* reason_note = "__declined";

void note_reason(Node& node, const std::string& reason) {
  const std::string earlier(node.has(reason_note) ? node.text(reason_note) : "");
  node.set({reason_note, earlier.empty() || earlier == reason ? reason : earlier + "; " + reason});
}

Placement::Node describe_node(const Node& node) {
  return {std::string(node.label()), node.domain, node.type};
}

/// Why a value cannot pass to or from a provider, or null.
const char* obstacle_to(const Edge* edge) {
  if (edge && edge->inferred.type == ElementType::undefined)
    return "a value is not known to be a tensor of one type";
  return edge && edge->inferred.type == ElementType::string ? "strings stay on the CPU" : nullptr;
}

/// Declines what no provider can have, whatever it says.
void overrule(const Graph& graph, std::span<Claim> claims) {
  std::vector<Claim*> producers(graph.edges.size());
  for (size_t i = 0; i < claims.size(); ++i) {
    const Node& node = *graph.nodes[i];
    if (node.domain == internal_domain) claims[i] = {.reason = "it is another provider's partition"};
    if (node.has_subgraphs() && claims[i].group == Claim::declined)
      claims[i] = {.reason = "control flow, which the CPU steers; its bodies are partitioned like the model"};
    if (node.has_subgraphs() && claims[i].group == Claim::kernel)
      claims[i] = {.reason = steered_for_provider};
    for (const Edge* output : node.outputs) {
      if (output) producers[output->id] = &claims[i];
    }
  }
  // Inside a compiled group any value will do. Each node that leaves one exposes others.
  for (bool changed = true; std::exchange(changed, false);) {
    const auto check_passage = [&](const Edge* edge, Claim* reader) {
      const char* obstacle = obstacle_to(edge);
      Claim* producer = obstacle ? producers[edge->id] : nullptr;
      if (!obstacle ||
          (producer && reader && producer->group == reader->group && reader->group > Claim::kernel))
        return;
      for (Claim* claim : {producer, reader}) {
        if (!claim || !claim->taken()) continue;
        *claim = {.reason = obstacle};
        changed = true;
      }
    };
    for (size_t i = 0; i < claims.size(); ++i) {
      for (const Edge* input : graph.nodes[i]->inputs) check_passage(input, &claims[i]);
    }
    for (const Edge* output : graph.outputs) check_passage(output, nullptr);
  }
}

class Offer {
 public:
  Offer(const Model& model, Provider& provider, const PartitionRules& rules, Placement& report)
      : model_(model), provider_(provider), rules_(rules), report_(report) {}

  void offer_graph(Graph& graph) {
    std::vector<Claim> claims = ask(graph);
    while (inline_declined(graph, claims)) claims = ask(graph);
    if (!settle_layout(graph, claims)) hold_back(graph, claims);
    replace(graph, claims);
    for (const auto& node : graph.nodes) for_each_subgraph(*node, [&](Graph& body) { offer_graph(body); });
  }

 private:
  std::vector<Claim> ask(Graph& graph) {
    if (graph.nodes.empty()) return {};
    if (!provider_.has_kernels()) unshare_dequantization(graph);
    name_as_in_a_file(graph);
    std::vector<Claim> claims = provider_.claim(model_, graph);
    overrule(graph, claims);
    return claims;
  }

  /// A provider that declines a fused node may still take the nodes of its fallback.
  static bool inline_declined(Graph& graph, std::span<const Claim> claims) {
    std::unordered_set<const Graph*> fallbacks;
    for (size_t i = 0; i < claims.size(); ++i) {
      if (graph.nodes[i]->unfused && !claims[i].taken()) fallbacks.insert(graph.nodes[i]->unfused.get());
    }
    if (fallbacks.empty()) return false;
    inline_fallbacks(graph, [&](const Node& fused) { return fallbacks.contains(fused.unfused.get()); });
    complete_types(graph);
    return true;
  }

  void hold_back(const Graph& graph, std::span<Claim> claims) const {
    if (rules_.forbids_cpu || provider_.recorder()) return;  // a captured graph can have no transfers
    const std::vector<Claim> given(claims.begin(), claims.end());
    hold_back_shape_arithmetic(graph, claims);
    for (size_t i = 0; i < claims.size(); ++i) {
      if (needs_provider(*graph.nodes[i])) claims[i] = given[i];
    }
    if (!rules_.keeps_small_partitions) hold_back_small_islands(graph, claims);
  }

  /// The CPU has no channels-last operators, so this converts fewer nodes until the provider keeps them all.
  /// Returns false if none was to be converted.
  bool settle_layout(Graph& graph, std::vector<Claim>& claims) {
    std::vector<bool> chosen(claims.size()), refused(claims.size());
    for (size_t i = 0; i < claims.size(); ++i)
      chosen[i] = claims[i].taken() && needs_channels_last(*graph.nodes[i], provider_);
    if (std::ranges::count(chosen, true) == 0) return false;
    for (;;) {
      ChannelsLastGraph trial = with_channels_last(model_, graph, claims, chosen);
      std::vector<Claim> answers = ask(trial.graph);
      const auto for_each_origin = [&](FunctionRef<void(size_t position, size_t origin)> visit) {
        for (size_t i = 0; i < answers.size(); ++i) {
          const auto found = trial.origins.find(trial.graph.nodes[i].get());
          if (found != trial.origins.end()) visit(i, found->second);
        }
      };
      for_each_origin([&](size_t i, size_t origin) {
        if (refused[origin]) answers[i] = claims[origin];
      });
      hold_back(trial.graph, answers);
      bool settled = true;
      for_each_origin([&](size_t i, size_t origin) {
        if (!chosen[origin] || answers[i].taken()) return;
        settled = chosen[origin] = false;
        // A compiler claims channels-first nodes only in order to have them converted.
        refused[origin] = claims[origin].group != Claim::kernel;
        if (refused[origin]) claims[origin] = answers[i];
      });
      if (!settled) continue;
      graph = std::move(trial.graph);
      claims = std::move(answers);
      return true;
    }
  }

  void replace(Graph& graph, std::span<const Claim> claims) {
    const std::vector<Partition> partitions = schedule(graph, claims);
    const size_t first_partition = report_.parts.size();
    std::vector<PartitionSource> sources;
    std::vector<Cutout> cutouts;
    std::vector<std::unique_ptr<Graph>> saved_forms;  // of those that run node by node
    for (const Partition& partition : partitions) {
      if (partition.group == Claim::declined) continue;
      const Node& first = *graph.nodes[partition.nodes[0]];
      const bool is_lone_context = partition.nodes.size() == 1 && needs_provider(first) && is_context(first);
      Graph& inner =
          cutouts.emplace_back(is_lone_context ? cut_out_context(first) : cut_out(graph, partition)).graph;
      Placement::Part& entry =
          report_.parts.emplace_back(Placement::Part{provider_.name(), partition.group != Claim::kernel});
      for (const auto& node : inner.nodes) entry.nodes.push_back(describe_node(*node));
      inner.name = format_text("{}_{}", provider_.name(), report_.parts.size());
      saved_forms.push_back(rules_.save && !entry.compiled ? std::make_unique<Graph>(copy_of(inner))
                                                           : nullptr);
      sources.push_back({std::move(inner), partition.group});
    }
    std::vector<std::unique_ptr<ProviderPartition>> built = provider_.build(model_, std::move(sources));

    const std::vector<std::unique_ptr<Node>> nodes = std::exchange(graph.nodes, {});
    FallbackInliner inliner(graph);
    size_t next = 0;
    for (const Partition& partition : partitions) {
      if (partition.group == Claim::declined) {
        for (const size_t i : partition.nodes)
          leave_to_cpu(graph, inliner, std::move(*nodes[i]), claims[i].reason);
      } else {
        if (saved_forms[next]) built[next]->saved_form = std::move(saved_forms[next]);
        graph.add_node(partition_node(provider_, std::move(built[next]), first_partition + next,
                                      cutouts[next].inputs, cutouts[next].outputs));
        ++next;
      }
    }
    graph.prune();
  }

  /// What was fused for the provider is spelt out again, so that each of the model's nodes has its reason.
  static void leave_to_cpu(Graph& graph, FallbackInliner& inliner, Node node, const std::string& reason) {
    if (!node.unfused) return note_reason(*graph.add_node(std::move(node)), reason);
    for (Node& inner : inliner.nodes_of(node)) leave_to_cpu(graph, inliner, std::move(inner), reason);
  }

  const Model& model_;
  Provider& provider_;
  const PartitionRules& rules_;
  Placement& report_;
};

}  // namespace

void offer(const Model& model, Graph& graph, Provider& provider, const PartitionRules& rules,
           const Options& options, Placement& report) {
  complete_types(graph);
  fuse_for_provider(graph, provider, options);
  complete_types(graph);  // of the edges that came back from fallbacks
  Offer(model, provider, rules, report).offer_graph(graph);
}

void list_cpu_nodes(Graph& graph, Placement& report) {
  for (const auto& node : graph.nodes) {
    if (provider_of(*node)) continue;
    if (node->unfused) {
      list_cpu_nodes(*node->unfused, report);
    } else {
      report.cpu_nodes.push_back(describe_node(*node));
      report.cpu_nodes.back().reason = node->has(reason_note) ? node->text(reason_note) : "no provider runs";
    }
    std::erase_if(node->attributes, [](const Attribute& attribute) { return attribute.name == reason_note; });
    for_each_subgraph(*node, [&](Graph& body) { list_cpu_nodes(body, report); });
  }
}

}  // namespace lissom
