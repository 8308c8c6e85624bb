#include "graph/node.h"

#include <algorithm>

#include "base/check.h"

namespace lissom {
namespace {

const Attribute::Content& content_of(const Node& node, std::string_view name, AttributeKind kind) {
  const Attribute* attribute = node.find_attribute(name);
  if (!attribute) fail(ErrorCode::invalid_graph, "the attribute '{}' is missing", name);
  if (attribute->kind() != kind) {
    fail(ErrorCode::invalid_graph, "the attribute '{}' must be of kind {}, not {}", name, name_of(kind),
         name_of(attribute->kind()));
  }
  return attribute->content;
}

template <AttributeKind kind>
const auto& get(const Node& node, std::string_view name) {
  return *std::get_if<static_cast<size_t>(kind)>(&content_of(node, name, kind));
}

}  // namespace

const Attribute* Node::find_attribute(std::string_view attribute) const {
  for (const Attribute& candidate : attributes) {
    if (candidate.name == attribute) return &candidate;
  }
  return nullptr;
}

void Node::set(Attribute attribute) {
  if (const Attribute* existing = find_attribute(attribute.name)) {
    attributes[existing - attributes.data()] = std::move(attribute);
  } else {
    attributes.push_back(std::move(attribute));
  }
}

int64_t Node::integer(std::string_view attribute) const {
  return get<AttributeKind::integer>(*this, attribute);
}

float Node::real(std::string_view attribute) const { return get<AttributeKind::real>(*this, attribute); }

std::string_view Node::text(std::string_view attribute) const {
  return get<AttributeKind::text>(*this, attribute);
}

std::span<const int64_t> Node::integers(std::string_view attribute) const {
  if (!has(attribute)) return {};
  return get<AttributeKind::integers>(*this, attribute);
}

std::span<const float> Node::reals(std::string_view attribute) const {
  if (!has(attribute)) return {};
  return get<AttributeKind::reals>(*this, attribute);
}

std::span<const std::string> Node::texts(std::string_view attribute) const {
  if (!has(attribute)) return {};
  return get<AttributeKind::texts>(*this, attribute);
}

const Tensor& Node::tensor(std::string_view attribute) const {
  return get<AttributeKind::tensor>(*this, attribute);
}

const Graph& Node::graph(std::string_view attribute) const {
  return *get<AttributeKind::graph>(*this, attribute);
}

bool Node::has_subgraphs() const {
  return std::ranges::count(attributes, AttributeKind::graph, &Attribute::kind) > 0;
}

std::string_view Node::label() const {
  if (!name.empty()) return name;
  for (const Edge* output : outputs) {
    if (output) return output->name;
  }
  return {};
}

const Edge* alias_target_of(const Node& node) {
  return node.outputs.empty() || !node.outputs[0] ? nullptr : node.outputs[0]->alias.target;
}

Error blamed(const Node& node, std::string_view inputs, ErrorCode code, const char* message) {
  return {code, format_text("node '{}' ({}){}{}: {}", node.label(), node.type,
                            inputs.empty() ? "" : " with inputs ", inputs, message)};
}

}  // namespace lissom
