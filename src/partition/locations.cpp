#include "partition/locations.h"

#include <algorithm>

#include "graph/graph_copy.h"
#include "partition/holding_back.h"
#include "partition/partition_nodes.h"

namespace lissom {
namespace {

void add_to(Demand& demand, const Demand& more) {
  if (!demand.provider) demand.provider = more.provider;
  if (!demand.device) demand.device = more.device;
  demand.is_read_on_host |= more.is_read_on_host || (more.device && !more.device->is_same(*demand.device));
}

Demand demand_of(const PreparedPartition& reader, size_t input) {
  const Residence wanted = reader.partition->residences[input];
  return {&reader.provider, wanted == Residence::host ? nullptr : reader.provider.device(),
          wanted != Residence::device};
}

Location location_of(const Edge* edge) {
  const Node* producer = edge->producer;
  if (!producer) return {};
  const auto output =
      static_cast<size_t>(std::ranges::find(producer->outputs, edge) - producer->outputs.begin());
  if (const PreparedPartition* prepared = prepared_partition(*producer)) {
    return {prepared->provider.name(),
            prepared->partition->results[output].is_on_host ? nullptr : prepared->provider.device()};
  }
  if (!is_one_of(*producer, "If")) return {};
  const Location first = location_of(producer->graph("then_branch").outputs[output]);
  return first.device == location_of(producer->graph("else_branch").outputs[output]).device ? first
                                                                                            : Location();
}

}  // namespace

size_t first_passed_input(const Node& node) {
  const size_t first_capture = node.inputs.size() - node.capture_count;
  return is_one_of(node, "Loop") ? std::min<size_t>(first_capture, 2) : first_capture;
}

// The lists agree at their ends, where the captures are.
Edge* passed_input(const Node& node, size_t input, const Graph& body) {
  const size_t from_end = node.inputs.size() - input;
  return from_end <= body.inputs.size() ? body.inputs[body.inputs.size() - from_end] : nullptr;
}

std::vector<Demand> demands_in(const Graph& graph) {
  std::vector<Demand> demands(graph.edges.size());
  for (const auto& node : graph.nodes) {
    if (reads_only_shape(*node)) continue;
    const PreparedPartition* prepared = prepared_partition(*node);
    const size_t first_passed = first_passed_input(*node);
    for (size_t i = 0; i < first_passed; ++i) {
      if (const Edge* input = node->inputs[i])
        add_to(demands[input->id], prepared ? demand_of(*prepared, i) : Demand{.is_read_on_host = true});
    }
    for_each_subgraph(*node, [&](const Graph& body) {
      const std::vector<Demand> inner = demands_in(body);
      for (size_t i = first_passed; i < node->inputs.size(); ++i) {
        const Edge* passed = passed_input(*node, i, body);
        if (node->inputs[i] && passed) add_to(demands[node->inputs[i]->id], inner[passed->id]);
      }
    });
  }
  return demands;
}

std::vector<Location> input_locations(const Graph& graph) {
  const std::vector<Demand> demands = demands_in(graph);
  std::vector<Location> locations;
  for (const Edge* input : graph.inputs) {
    const Demand& demand = demands[input->id];
    locations.push_back(demand.provider ? Location{demand.provider->name(), demand.best_device()}
                                        : Location());
  }
  return locations;
}

std::vector<Location> output_locations(const Graph& graph) {
  std::vector<Location> locations;
  for (const Edge* output : graph.outputs) locations.push_back(location_of(output));
  return locations;
}

std::string first_transferred_value(const Graph& graph) {
  const std::vector<Demand> demands = demands_in(graph);
  for (const auto& edge : graph.edges) {
    const Demand& demand = demands[edge->id];
    const Device* device = edge->producer ? location_of(edge.get()).device : demand.device;
    if (device ? demand.is_read_on_host : demand.device != nullptr) return edge->name;
  }
  for (const auto& node : graph.nodes) {
    const PreparedPartition* prepared = prepared_partition(*node);
    if (prepared && !prepared->partition->transferred_value.empty())
      return prepared->partition->transferred_value;
  }
  return {};
}

}  // namespace lissom
