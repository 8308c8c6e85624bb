#include "ort/editor/graph_objects.h"

OrtGraph::~OrtGraph() = default;
OrtNode::~OrtNode() = default;

namespace lissom::ort {

void GetValueInfoName(const OrtValueInfo* value, const char** out) { *out = value->edge.name.c_str(); }
void GetValueInfoTypeInfo(const OrtValueInfo* value, const OrtTypeInfo** out) { *out = &value->type; }

// Releasing what another object has taken over does nothing.

void ReleaseValueInfo(OrtValueInfo* value) {
  if (value->is_loose) delete value;
}

void ReleaseNode(OrtNode* node) {
  if (!node->graph) delete node;
}

void ReleaseGraph(OrtGraph* graph) {
  if (!graph->is_in_model) delete graph;
}

}  // namespace lissom::ort
