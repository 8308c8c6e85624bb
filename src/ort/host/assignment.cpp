// A session's placement, in ONNX Runtime's terms.
#include <deque>
#include <mutex>

#include "lissom/placement.h"
#include "ort/c_api/session.h"

struct OrtEpAssignedNode : lissom::Placement::Node {};

struct OrtEpAssignedSubgraph {
  std::string provider;
  std::deque<OrtEpAssignedNode> nodes;
  std::vector<const OrtEpAssignedNode*> list;
};

namespace lissom::ort {
namespace {

struct Assignment {
  void add(const std::string& provider, const std::vector<Placement::Node>& nodes) {
    if (nodes.empty()) return;
    OrtEpAssignedSubgraph& subgraph = subgraphs.emplace_back(OrtEpAssignedSubgraph{provider});
    for (const Placement::Node& node : nodes)
      subgraph.list.push_back(&subgraph.nodes.emplace_back(OrtEpAssignedNode{node}));
    list.push_back(&subgraph);
  }

  std::deque<OrtEpAssignedSubgraph> subgraphs;
  std::vector<const OrtEpAssignedSubgraph*> list;
};

}  // namespace

void Session_GetEpGraphAssignmentInfo(const OrtSession* session, const OrtEpAssignedSubgraph* const** out,
                                      size_t* count) {
  check(session->providers != nullptr,
        "the session has only the CPU: set session.record_ep_graph_assignment_info to 1 to have its nodes "
        "listed");
  static auto& mutex = *new std::mutex;
  const std::lock_guard lock(mutex);
  if (!session->assignment) {
    auto assignment = std::make_shared<Assignment>();
    const Placement placement = session->engine.placement();
    for (const Placement::Part& part : placement.parts) assignment->add(part.provider, part.nodes);
    assignment->add(cpu_provider, placement.cpu_nodes);
    session->assignment = std::move(assignment);
  }
  const auto& list = static_cast<const Assignment*>(session->assignment.get())->list;
  *out = list.data();
  *count = list.size();
}

void EpAssignedSubgraph_GetEpName(const OrtEpAssignedSubgraph* subgraph, const char** out) {
  *out = subgraph->provider.c_str();
}

void EpAssignedSubgraph_GetNodes(const OrtEpAssignedSubgraph* subgraph, const OrtEpAssignedNode* const** out,
                                 size_t* count) {
  *out = subgraph->list.data();
  *count = subgraph->list.size();
}

void EpAssignedNode_GetName(const OrtEpAssignedNode* node, const char** out) { *out = node->name.c_str(); }
void EpAssignedNode_GetDomain(const OrtEpAssignedNode* node, const char** out) {
  *out = node->domain.c_str();
}
void EpAssignedNode_GetOperatorType(const OrtEpAssignedNode* node, const char** out) {
  *out = node->op.c_str();
}

}  // namespace lissom::ort
