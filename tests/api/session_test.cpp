// The C++ API, on the digits example: float[batch,8,8] image -> float[batch,10] probabilities.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <thread>

#include "lissom/lissom.h"

namespace lissom {
namespace {

const std::string digits = LISSOM_SOURCE_DIR "/examples/digits/digits.onnx";

/// Upright strokes, which read as ones.
Tensor strokes(int64_t batch) {
  Tensor images(ElementType::f32, {batch, 8, 8});
  for (int i = 0; float& pixel : images.values<float>()) {
    pixel = i % 8 == 3 || i % 8 == 4 ? 1 : 0;
    ++i;
  }
  return images;
}

void expect_ones(const Value& probabilities, int64_t batch) {
  ASSERT_EQ(probabilities.shape(), Shape({batch, 10}));
  for (int64_t row = 0; row < batch; ++row) EXPECT_GT(probabilities.values<float>()[row * 10 + 1], 0.9f);
}

template <class Call>
void expect_error(ErrorCode code, const std::string& part, Call call) {
  try {
    call();
    ADD_FAILURE() << "no error about " << part;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
  }
}

TEST(Session, ShowsAndReplacesValues) {
  Options options;
  watch_values(options, {.names = {"probabilities"}, .on_value = [](std::string_view, Value& value) {
                           expect_ones(value, 1);
                           value.tensor().values<float>()[0] = 7;
                         }});
  EXPECT_EQ(Session(digits, options).run({{"image", strokes(1)}})[0].values<float>()[0], 7);
}

TEST(Session, DescribesTheModel) {
  const Session session(digits);
  ASSERT_EQ(session.inputs().size(), 1u);
  const ValueInfo& input = session.inputs()[0];
  EXPECT_EQ(input.name, "image");
  EXPECT_EQ(to_string(input.type), "tensor(float)");
  ASSERT_TRUE(input.type.shape);
  EXPECT_EQ(input.type.shape->at(0).name, "batch");
  EXPECT_EQ(input.type.shape->at(0).size, -1);
  EXPECT_EQ(input.type.shape->at(1).size, 8);
  EXPECT_EQ(session.output_index("probabilities"), 0u);
  EXPECT_EQ(session.metadata().graph_name, "digits");
}

TEST(Session, RunsAnyBatchAndItsOutputsOutliveIt) {
  const std::vector<int64_t> batches = {1, 5, 0, 5, 300};
  std::vector<Value> outputs;
  {
    const Session session(digits);
    for (const int64_t batch : batches) outputs.push_back(session.run({{"image", strokes(batch)}})[0]);
  }
  for (size_t i = 0; i < batches.size(); ++i) expect_ones(outputs[i], batches[i]);
}

TEST(Session, NeedsTheBytesOnlyWhileItLoads) {
  std::ifstream file(digits, std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const Session session(std::as_bytes(std::span(bytes)), {.threads = 1, .rewrite = false});
  std::ranges::fill(bytes, 0);
  expect_ones(session.run({{"image", strokes(2)}})[0], 2);
}

TEST(Session, WritesIntoTheCallersOutput) {
  const Session session(digits);
  std::vector<float> storage(20);
  const Value inputs[] = {strokes(2)};
  Value outputs[] = {Tensor::view({2, 10}, std::span(storage))};
  session.run_into(inputs, outputs);
  EXPECT_EQ(outputs[0].tensor().data(), storage.data());
  expect_ones(outputs[0], 2);

  outputs[0] = Tensor::view({1, 20}, std::span(storage));
  expect_error(ErrorCode::invalid_argument, "[1,20]", [&] { session.run_into(inputs, outputs); });
}

TEST(Session, RefusesMistakesAndStaysUsable) {
  expect_error(ErrorCode::no_such_file, "absent.onnx", [] { const Session session("absent.onnx"); });
  const Session session(digits);
  constexpr ErrorCode invalid = ErrorCode::invalid_argument;
  expect_error(invalid, "image", [&] { session.run({}); });
  expect_error(invalid, "picture", [&] { session.run({{"picture", strokes(1)}}); });
  expect_error(invalid, "[1,64]", [&] { session.run({{"image", strokes(1).reshaped({1, 64})}}); });
  expect_error(invalid, "int64", [&] { session.run({{"image", Tensor(ElementType::i64, {1, 8, 8})}}); });
  expect_error(invalid, "sequence", [&] { session.run({{"image", Value::sequence({})}}); });
  expect_ones(session.run({{"image", strokes(1)}})[0], 1);
}

TEST(Session, CancelsAndProfiles) {
  const Session session(digits);
  std::atomic<bool> cancel = true;
  std::vector<StepProfile> steps;
  EXPECT_THROW(session.run({{"image", strokes(1)}}, {.cancel = &cancel}), Error);
  cancel = false;
  expect_ones(session.run({{"image", strokes(1)}}, {.cancel = &cancel, .profile = &steps})[0], 1);
  ASSERT_FALSE(steps.empty());
  EXPECT_EQ(steps.back().op, "Softmax");
  EXPECT_TRUE(std::ranges::is_sorted(steps, {}, &StepProfile::start));
}

TEST(Session, IsSharedByThreads) {
  const Session session(digits, {.threads = 2});
  const auto work = [&session](int64_t first) {
    for (int64_t i = first; i < first + 40; ++i) {
      const int64_t batch = 1 + i % 4 * 700;
      expect_ones(session.run({{"image", strokes(batch)}})[0], batch);
      if (i % 9 == 0) session.trim();
    }
  };
  std::thread threads[] = {std::thread(work, 0), std::thread(work, 1), std::thread(work, 2)};
  for (std::thread& thread : threads) thread.join();
}

TEST(Session, RefusesAnInitializerThatTheModelLacksUnlessItIsOptional) {
  Options options{.initializers = {{"misspelt", Tensor::scalar(1.0f)}}};
  expect_error(ErrorCode::invalid_argument, "'misspelt'", [&] { return Session(digits, options); });
  options.optional_initializers = {"misspelt"};
  expect_ones(Session(digits, options).run({{"image", strokes(1)}})[0], 1);
}

}  // namespace
}  // namespace lissom
