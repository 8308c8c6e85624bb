// That rebinding happens where it should. tests/runtime checks that it changes no result.

#include "runtime/bind/rebinder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "ops/core/schema.h"
#include "runtime/bind/binder.h"

namespace lissom {
namespace {

class RebinderTest : public testing::Test {
 protected:
  Edge* input() { return graph_.inputs.emplace_back(graph_.add_edge()); }

  Edge* apply(std::string_view type, Edges inputs, Attributes attributes = {}) {
    Edge* output = graph_.add_edge();
    graph_.add_node(make_node(type, std::move(inputs), {output}, std::move(attributes)));
    return output;
  }

  Edge* convolve(Edge* image, int64_t inputs, int64_t outputs) {
    Tensor filters(ElementType::f32, {outputs, inputs, 1, 1});
    std::ranges::fill(filters.values<float>(), 1.0f);
    return apply("Conv", {image, graph_.add_constant(filters)});
  }

  static SegmentEntry entry_for(const std::vector<Shape>& shapes) {
    std::vector<Value> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.emplace_back(Tensor::view(ElementType::f32, shape, nullptr));
    return entry_with(inputs);
  }

  void bind(const std::vector<Shape>& shapes) {
    segment_ = bind_segment(graph_, nullptr, entry_for(shapes), 1, true);
  }
  bool rebind_to(const std::vector<Shape>& shapes) { return rebind(*segment_, entry_for(shapes), 1); }

  const Schedule::Call& call(size_t index) const { return segment_->schedule.calls.at(index); }

  Graph graph_;
  std::unique_ptr<Segment> segment_;
};

TEST_F(RebinderTest, ReplacesOnlyTheRoutinesThatAShapeReaches) {
  graph_.add_output(apply("Exp", {input()}));
  graph_.add_output(apply("Tanh", {input()}));
  bind({{3}, {4}});
  const auto first = call(0).body, second = call(1).body;
  ASSERT_TRUE(rebind_to({{3}, {5}}));
  EXPECT_EQ(call(0).body, first);
  EXPECT_NE(call(1).body, second);
  EXPECT_EQ(segment_->outputs[1].shape, Shape{5});
}

TEST_F(RebinderTest, EqualNodesShareOneRoutine) {
  graph_.add_output(apply("Exp", {apply("Exp", {apply("Exp", {input()})})}));
  bind({{3}});
  ASSERT_TRUE(rebind_to({{9}}));
  EXPECT_EQ(call(1).body, call(0).body);
  EXPECT_EQ(call(2).body, call(0).body);
}

TEST_F(RebinderTest, ATiledSegmentIsRebound) {
  graph_.add_output(convolve(apply("Relu", {convolve(input(), 4, 32)}), 32, 1));
  bind({{1, 4, 400, 400}});
  ASSERT_EQ(call(0).node->type, "RowTiles");
  ASSERT_TRUE(rebind_to({{1, 4, 500, 300}}));
  EXPECT_EQ(call(0).node->type, "RowTiles");
  EXPECT_EQ(segment_->outputs[0].shape, (Shape{1, 1, 500, 300}));
  EXPECT_FALSE(rebind_to({{1, 4, 20, 20}}));  // a fresh plan would not be tiled
}

TEST_F(RebinderTest, AnImageThatIsNotWorthTilingIsRebound) {
  graph_.add_output(convolve(apply("Relu", {convolve(input(), 4, 8)}), 8, 1));
  bind({{1, 4, 100, 100}});
  ASSERT_EQ(call(0).node->type, "Conv");
  EXPECT_TRUE(rebind_to({{1, 4, 120, 100}}));
  EXPECT_FALSE(rebind_to({{1, 4, 1000, 1000}}));  // a fresh plan would be tiled
}

TEST_F(RebinderTest, AliasesSurviveRebinding) {
  Edge* image = input();
  Edge *first = convolve(image, 2, 3), *second = convolve(image, 2, 5);
  Edge* joined = apply("Concat", {first, second}, {{"axis", int64_t{1}}});
  joined->inferred.dims = Dims{1, 8, Dim::unknown(), Dim::unknown()};
  first->alias = joined->alias = {.target = joined, .axis = 1};
  second->alias = {.target = joined, .axis = 1, .offset = 3};
  graph_.add_output(joined);
  bind({{1, 2, 4, 4}});
  ASSERT_TRUE(rebind_to({{1, 2, 9, 7}}));
  EXPECT_EQ(call(2).node->type, "Concat");
  EXPECT_EQ(call(2).body, nullptr);
}

}  // namespace
}  // namespace lissom
