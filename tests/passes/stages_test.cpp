// The stages one by one, on models that are built by calls.

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "lissom/lissom.h"
#include "ops/core/schema.h"
#include "passes/pipeline.h"
#include "passes/rewriting/node_inference.h"

namespace lissom {
namespace {

using Operators = std::vector<std::string>;

ValueInfo matrix_named(const char* name) {
  return {name,
          {.kind = ValueKind::tensor, .element = ElementType::f32, .shape = {{Dimension(), {.size = 2}}}}};
}

Edge* append(Graph& graph, const char* type, Edges inputs) {
  return graph
      .add_node({.type = type, .opset = 13, .inputs = std::move(inputs), .outputs = {graph.add_edge()}})
      ->outputs[0];
}

/// y = gelu(x times [[1, 2], [3, -4]]), with the activation spelt out.
Model layer() {
  Model model{.ir_version = 8, .opsets = {{"", 13}}};
  Graph& graph = model.graph;
  const auto number = [&](float value) { return graph.add_constant(Tensor::scalar(value)); };
  Edge* x = graph.inputs.emplace_back(graph.add_edge("x"));
  Edge* sums = append(graph, "MatMul", {x, graph.add_constant(Tensor::of<float>({2, 2}, {1, 2, 3, -4}))});
  Edge* erf = append(graph, "Erf", {append(graph, "Div", {sums, append(graph, "Sqrt", {number(2)})})});
  Edge* gate = append(graph, "Mul", {append(graph, "Add", {erf, number(1)}), number(0.5f)});
  graph.add_output(append(graph, "Mul", {sums, gate}));
  graph.declared_inputs = {matrix_named("x")};
  graph.declared_outputs = {matrix_named("y")};
  return model;
}

Operators operators_of(const Model& model) {
  Operators operators;
  for (const auto& node : model.graph.nodes) operators.push_back(node->type);
  return operators;
}

float gelu(float x) { return 0.5f * x * (1 + std::erf(x / std::sqrt(2.0f))); }

void expect_output(const Session& session, size_t output, float first, float second) {
  const std::vector<Value> outputs = session.run({{"x", Tensor::of<float>({1, 2}, {0.25f, 0.5f})}});
  ASSERT_EQ(outputs.at(output).shape(), Shape({1, 2}));
  EXPECT_NEAR(outputs[output].values<float>()[0], first, 1e-5);
  EXPECT_NEAR(outputs[output].values<float>()[1], second, 1e-5);
}

/// A pass of the test's own: the negated input of each Gelu becomes an output too.
Model with_negated_gelu_inputs(Model model) {
  Graph& graph = model.graph;
  for (size_t i = 0, count = graph.nodes.size(); i < count; ++i) {
    if (graph.nodes[i]->type != "Gelu") continue;
    const Node* added = graph.add_node(make_node("Neg", {graph.nodes[i]->inputs[0]}, {graph.add_edge()}, {}));
    infer(*added);
    graph.add_output(added->outputs[0]);
    graph.declared_outputs.push_back({"negated"});
  }
  return model;
}

TEST(Stages, ASessionRunsAModelThatWasBuiltByCalls) {
  const Session session(layer());
  EXPECT_EQ(session.operators(), Operators{"FusedMatMul"});
  expect_output(session, 0, gelu(1.75f), gelu(-1.5f));
}

TEST(Stages, ABuiltModelIsCheckedLikeOneThatWasRead) {
  Model model = layer();
  model.graph.nodes[0]->type = "Unheard";
  EXPECT_THROW(Session(std::move(model)), Error);
  model = layer();
  model.graph.declared_inputs.push_back(matrix_named("absent"));
  EXPECT_THROW(Session(std::move(model)), Error);
}

TEST(Stages, ACanonicalModelHasStandardOperatorsAndTheirShapes) {
  const Model model = canonicalize(layer(), {});
  EXPECT_EQ(operators_of(model), (Operators{"MatMul", "Gelu"}));
  EXPECT_EQ(model.graph.outputs[0]->inferred.dims.value().back(), Dim(2));
}

TEST(Stages, APassOfOnesOwnRunsBetweenThem) {
  const Options options;
  Model edited = with_negated_gelu_inputs(canonicalize(layer(), options));
  const Session session(lower(partition(std::move(edited), options), options), options);
  EXPECT_EQ(session.operators(), (Operators{"MatMul", "Gelu", "Neg"}));
  EXPECT_EQ(session.outputs()[1].type.element, ElementType::f32);
  expect_output(session, 0, gelu(1.75f), gelu(-1.5f));
  expect_output(session, 1, -1.75f, 1.5f);
}

TEST(Stages, AnEditedModelCanBeCanonicalizedAgain) {
  Model model = canonicalize(layer(), {});
  Graph& graph = model.graph;
  Edge* y = graph.outputs[0];
  graph.outputs[0] = append(graph, "Mul", {y, append(graph, "Sigmoid", {y})});
  model = canonicalize(std::move(model), {});
  EXPECT_EQ(operators_of(model), (Operators{"MatMul", "Gelu", "Swish"}));
  const auto swish = [](float x) { return x / (1 + std::exp(-x)); };
  expect_output(Session(std::move(model)), 0, swish(gelu(1.75f)), swish(gelu(-1.5f)));
}

}  // namespace
}  // namespace lissom
