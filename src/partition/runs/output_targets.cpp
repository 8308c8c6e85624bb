#include "partition/runs/output_targets.h"

#include <algorithm>
#include <set>

#include "partition/holding_back.h"
#include "partition/partition_nodes.h"

namespace lissom {
namespace {

using InputSet = std::set<size_t>;

/// By Edge::id: the model's inputs whose memory may be read through it. A node on the CPU may give a view, or
/// be fused with its reader, so all of its inputs count.
std::vector<InputSet> inputs_behind(const Graph& graph) {
  std::vector<InputSet> behind(graph.edges.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) behind[graph.inputs[i]->id] = {i};
  for (const auto& node : graph.nodes) {
    if (reads_only_shape(*node)) continue;
    const PreparedPartition* prepared = prepared_partition(*node);
    for (size_t output = 0; output < node->outputs.size(); ++output) {
      for (size_t input = 0; node->outputs[output] && input < node->inputs.size(); ++input) {
        if (!node->inputs[input] || (prepared && prepared->partition->results[output].viewed_input != input))
          continue;
        const InputSet& sources = behind[node->inputs[input]->id];
        behind[node->outputs[output]->id].insert(sources.begin(), sources.end());
      }
    }
  }
  return behind;
}

/// Only the nodes that `writer` depends on are sure to run before it.
std::vector<size_t> live_inputs_at(const Node& writer, const Graph& graph, std::span<const InputSet> behind) {
  std::set<const Node*> earlier = {&writer};
  InputSet live;
  const auto keep_alive = [&](const Edge* edge) {
    live.insert(behind[edge->id].begin(), behind[edge->id].end());
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const Edge* input : (*node)->inputs) {
      if (!input) continue;
      if (earlier.contains(node->get())) {
        earlier.insert(input->producer);
      } else if (!reads_only_shape(**node)) {
        keep_alive(input);
      }
    }
  }
  for (const Edge* output : graph.outputs) keep_alive(output);
  return {live.begin(), live.end()};
}

}  // namespace

OutputTargets::OutputTargets(const Graph& graph) {
  const std::vector<InputSet> behind = inputs_behind(graph);
  for (const auto& node : graph.nodes) {
    const PreparedPartition* prepared = prepared_partition(*node);
    if (!prepared) continue;
    writers_.resize(std::max(writers_.size(), prepared->index + 1));
    Writer& writer = writers_[prepared->index];
    for (size_t output = 0; output < graph.outputs.size(); ++output) {
      const auto result = std::ranges::find(node->outputs, graph.outputs[output]);
      if (result != node->outputs.end()) writer.results.emplace_back(result - node->outputs.begin(), output);
    }
    if (!writer.results.empty()) writer.live_inputs = live_inputs_at(*node, graph, behind);
  }
}

std::vector<Value> OutputTargets::for_partition(size_t index, std::span<const Value> inputs,
                                                std::span<const Value> outputs) const {
  std::vector<Value> targets;
  if (index >= writers_.size()) return targets;
  const Writer& writer = writers_[index];
  for (const auto& [result, output] : writer.results) {
    const Value& target = outputs[output];
    if (target.kind() == ValueKind::none) continue;
    const auto overlaps = [&](const Value& other) {
      return &other != &target && share_memory(other, target);
    };
    if (std::ranges::any_of(outputs, overlaps) ||
        std::ranges::any_of(writer.live_inputs, [&](size_t input) { return overlaps(inputs[input]); }))
      continue;
    targets.resize(std::max(targets.size(), result + 1));
    targets[result] = target;
  }
  return targets;
}

}  // namespace lissom
