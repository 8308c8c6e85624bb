// The kernels of a plug-in that runs node by node, and which of them serves a node.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/node.h"
#include "lissom/ort_ep_api.h"

struct OrtKernelDef {
  struct Constraint {
    std::string name;
    std::vector<lissom::ElementType> types;
  };

  /// An output may be given an input's memory: as a view of it, or if `is_mutable`, to update it in place.
  struct Alias {
    size_t input;
    size_t output;
    bool is_mutable;
  };

  bool reads_on_host(size_t input) const;
  bool writes_on_host(size_t output) const;

  std::string type;
  std::string domain;
  std::string provider;
  int first_version = 1;
  int last_version = INT32_MAX;
  std::vector<Constraint> constraints;
  std::map<size_t, OrtMemType> input_memory;
  std::map<size_t, OrtMemType> output_memory;
  std::vector<Alias> aliases;
};

struct OrtKernelRegistry {
  struct Entry {
    OrtKernelDef definition;
    OrtKernelCreateFunc create;
    void* state;
  };

  /// Null if none serves the node. `reason` then says what is lacking.
  const Entry* find(const lissom::Node& node, std::string& reason) const;

  std::multimap<std::string, Entry, std::less<>> entries;  // by "Name" or "domain::Name"
};
