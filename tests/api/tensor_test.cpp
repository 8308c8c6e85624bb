#include <gtest/gtest.h>

#include "lissom/lissom.h"

namespace lissom {
namespace {

TEST(Tensor, ViewsShareAndClonesDoNot) {
  std::vector<float> numbers = {1, 2, 3, 4};
  const Tensor view = Tensor::view({2, 2}, std::span(numbers));
  const Tensor flat = view.reshaped({4});
  const Tensor clone = view.clone();
  numbers[3] = 9;
  EXPECT_EQ(flat.values<float>()[3], 9);
  EXPECT_EQ(clone.values<float>()[3], 4);
}

TEST(Tensor, OwnsTheTextOfItsStrings) {
  std::string text = "longer than any string that is stored inline";
  const Tensor tensor = Tensor::of<std::string_view>({2}, {text, ""});
  text.assign(text.size(), 'x');
  EXPECT_EQ(tensor.values<std::string_view>()[0], "longer than any string that is stored inline");
  EXPECT_EQ(tensor.values<std::string_view>()[1], "");
}

TEST(Tensor, RefusesWrongTypesAndShapes) {
  EXPECT_THROW(Tensor::of<float>({3}, {1, 2}), Error);
  EXPECT_THROW(Tensor::scalar(1.0f).values<int32_t>(), Error);
  EXPECT_THROW(Tensor::scalar(1.0f).reshaped({2}), Error);
  EXPECT_THROW(Tensor(ElementType::f32, {-1}), Error);
  EXPECT_THROW(Tensor(ElementType::f32, {INT64_MAX, INT64_MAX}), Error);
}

TEST(Tensor, IsLimitedInBytes) {
  const Shape table{250'000, 1024};  // a gigabyte of floats, which a 32-bit target can hold
  EXPECT_EQ(Tensor::view(ElementType::f32, table, nullptr).byte_size(), size_t{1'024'000'000});
  const Shape wide{int64_t{1} << 30};
  EXPECT_EQ(byte_count(ElementType::u8, wide), size_t{1} << 30);
  if constexpr (sizeof(size_t) == 4) {
    EXPECT_THROW(byte_count(ElementType::f32, wide), Error);  // it would wrap round to 0
    EXPECT_THROW(Tensor::view(ElementType::f32, wide, nullptr), Error);
    EXPECT_THROW(Tensor(ElementType::f32, wide), Error);
  } else {
    EXPECT_EQ(byte_count(ElementType::f32, wide), uint64_t{1} << 32);
  }
}

TEST(Value, RefusesAccessorsOfAnotherKind) {
  const Value sequence = Value::sequence({Tensor::scalar(7)});
  EXPECT_EQ(sequence.items()[0].values<int>()[0], 7);
  EXPECT_THROW(sequence.tensor(), Error);
  EXPECT_THROW(Value().items(), Error);
  EXPECT_THROW(Value::map(Tensor::of<int64_t>({1}, {1}), Tensor::of<float>({2}, {1, 2})), Error);
}

}  // namespace
}  // namespace lissom
