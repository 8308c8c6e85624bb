// Where the values of a partitioned graph lie, and where their readers need them. All of this is asked before
// the transfers are inserted.
#pragma once

#include <string>
#include <vector>

#include "lissom/placement.h"
#include "partition/provider.h"

namespace lissom {

/// Who reads the elements of a value. Those who read only its shape do not count.
struct Demand {
  /// Where the value spares the most copies: on a device if it is read there alone.
  const Device* best_device() const { return is_read_on_host ? nullptr : device; }

  const Provider* provider = nullptr;  // the first that reads it
  const Device* device = nullptr;      // the first on which it is read
  bool is_read_on_host = false;        // which is also the way to a second device
};

/// By Edge::id.
std::vector<Demand> demands_in(const Graph& graph);

/// The first of a control-flow node's inputs that it hands to its bodies as they are, wherever they lie.
size_t first_passed_input(const Node& node);
/// The edge of a body that stands for such an input.
Edge* passed_input(const Node& node, size_t input, const Graph& body);

std::vector<Location> input_locations(const Graph& graph);
std::vector<Location> output_locations(const Graph& graph);

/// The name of a value that each run must copy between the host and a device, even if the inputs lie where
/// they are read. Empty if there is none.
std::string first_transferred_value(const Graph& graph);

}  // namespace lissom
