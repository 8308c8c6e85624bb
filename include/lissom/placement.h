// What runs where, and why.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lissom {

inline constexpr const char* cpu_provider = "CPUExecutionProvider";

class Device;

/// Where a session reads an input or writes an output without a copy. It is valid as long as the session.
struct Location {
  std::string_view provider = cpu_provider;  // the first that reads it, or the one that writes it
  const Device* device = nullptr;            // null for the host
};

/// How a session divided its model between its providers and the CPU.
struct Placement {
  struct Node {
    std::string name;
    std::string domain;
    std::string op;
    std::string reason;  // of a node on the CPU: why no provider runs it
  };

  /// Nodes that one provider runs without the CPU between them.
  struct Part {
    std::string provider;
    bool compiled = false;  // into one program; otherwise each node is a kernel
    std::vector<Node> nodes;
    // Of the last run. A provider that works asynchronously spends its time in the next transfer.
    int64_t bytes_in = 0;
    int64_t bytes_out = 0;
    double seconds = 0;
  };

  /// A copy between a device's memory and the host's.
  struct Transfer {
    std::string value;
    std::string provider;
    bool to_device = false;
    int64_t bytes = 0;
    double seconds = 0;
  };

  /// The providers that run at least one node, in order, with their options. The CPU is not among them.
  std::vector<std::pair<std::string, std::vector<std::pair<std::string, std::string>>>> providers;
  std::vector<Part> parts;
  /// Before the CPU's own fusions. Empty for a session that asked for no provider.
  std::vector<Node> cpu_nodes;
  /// Of the last run.
  std::vector<Transfer> transfers;
};

}  // namespace lissom
