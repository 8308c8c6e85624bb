#include "partition/schedule.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/graph_copy.h"

namespace lissom {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, std::span<const Claim> claims)
      : claims_(claims), readers_(claims.size()), awaited_(claims.size()) {
    std::unordered_map<const Node*, size_t> positions;
    for (size_t i = 0; i < claims.size(); ++i) {
      positions[graph.nodes[i].get()] = i;
      groups_.resize(std::max(groups_.size(), slot(i) + 1));
      for (const Edge* input : graph.nodes[i]->inputs) {
        if (!input || !input->producer) continue;
        const size_t source = positions[input->producer];
        readers_[source].push_back(i);
        ++awaited_[i];
        groups_[slot(i)].awaited += slot(source) != slot(i);
      }
      if (awaited_[i] == 0) groups_[slot(i)].ready.insert(i);
    }
  }

  /// The CPU goes first, so that partitions grow. Then a group that can run to its end, or else the earliest.
  std::optional<Partition> next() {
    Group* best = nullptr;
    const auto rank = [&](const Group& group) {
      return std::tuple(&group != groups_.data(), group.awaited > 0, *group.ready.begin());
    };
    for (Group& group : groups_) {
      if (!group.ready.empty() && (!best || rank(group) < rank(*best))) best = &group;
    }
    if (!best) return std::nullopt;
    Partition partition = {.group = claims_[*best->ready.begin()].group};
    while (!best->ready.empty()) {
      const size_t node = *best->ready.begin();
      best->ready.erase(node);
      partition.nodes.push_back(node);
      for (const size_t reader : readers_[node]) {
        groups_[slot(reader)].awaited -= slot(reader) != slot(node);
        if (--awaited_[reader] == 0) groups_[slot(reader)].ready.insert(reader);
      }
    }
    return partition;
  }

 private:
  struct Group {
    std::set<size_t> ready;
    size_t awaited = 0;  // inputs that other groups have yet to compute
  };

  size_t slot(size_t node) const { return static_cast<size_t>(claims_[node].group - Claim::declined); }

  std::span<const Claim> claims_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<size_t> awaited_;
  std::vector<Group> groups_;  // the CPU's comes first
};

}  // namespace

std::vector<Partition> schedule(const Graph& graph, std::span<const Claim> claims) {
  Scheduler scheduler(graph, claims);
  std::vector<Partition> partitions;
  while (std::optional<Partition> partition = scheduler.next()) partitions.push_back(std::move(*partition));
  return partitions;
}

Cutout cut_out(const Graph& graph, const Partition& partition) {
  Cutout cutout;
  GraphCopy copy(cutout.graph);
  for (const size_t position : partition.nodes) {
    for (Edge* input : graph.nodes[position]->inputs) {
      if (!input || input->constant) continue;
      Edge* inner = copy(input);
      if (inner->producer || std::ranges::count(cutout.graph.inputs, inner)) continue;
      cutout.inputs.push_back(input);
      cutout.graph.inputs.push_back(inner);
    }
    cutout.graph.add_node(copy.translated(*graph.nodes[position]));
  }
  for (const size_t position : partition.nodes) {
    for (Edge* output : graph.nodes[position]->outputs) {
      if (!output || copy(output)->uses == output->uses) continue;
      cutout.outputs.push_back(output);
      cutout.graph.add_output(copy(output));
    }
  }
  return cutout;
}

}  // namespace lissom
