#include "odd_values.h"

#include <cstring>
#include <limits>

#include "base/check.h"
#include "base/types/convert.h"

namespace lissom::fuzz {
namespace {

constexpr int64_t most_elements = 1 << 14;

Tensor zeros(ElementType type, const Shape& shape) {
  check(element_count(shape) <= most_elements, "too many elements");
  Tensor tensor(type, shape);
  if (type != ElementType::string && tensor.size()) std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

bool converts(ElementType type) {
  return !TypeSet{ElementType::string, ElementType::complex64, ElementType::complex128}.contains(type);
}

std::byte* element(Tensor& tensor, size_t index) {
  return static_cast<std::byte*>(tensor.data()) + index * size_of(tensor.type());
}

}  // namespace

int64_t OddValues::integer(int64_t near) {
  const auto nudged = [&](uint64_t number) { return static_cast<int64_t>(number + below(3) - 1); };
  switch (below(8)) {
    case 0:
    case 1: return nudged(near);
    case 2: return nudged(uint64_t{1} << below(64));
    case 3: return nudged(-(uint64_t{1} << below(64)));
    case 4: return nudged(uint64_t{1} << (one_in(2) ? 31 : 63));
    default: return static_cast<int64_t>(below(13)) - 4;
  }
}

float OddValues::real() {
  using Limits = std::numeric_limits<float>;
  static constexpr float odd[] = {0,
                                  0.5,
                                  1,
                                  2,
                                  1e-3f,
                                  1e9f,
                                  1e19f,
                                  Limits::denorm_min(),
                                  Limits::max(),
                                  Limits::infinity(),
                                  Limits::quiet_NaN()};
  return (one_in(3) ? -1.0f : 1.0f) * (one_in(3) ? static_cast<float>(below(64)) / 8 : among(odd));
}

std::string OddValues::text() {
  static constexpr const char* odd[] = {"",    " ",        "a",    "a b", "1", "-1e999",
                                        "NaN", "\xc3\xa9", "\xff", "(",   ".*"};
  return among(odd);
}

ElementType OddValues::type() {
  using enum ElementType;
  static constexpr ElementType common[] = {f32, f64, f16, i64, i32, u8, i8};
  return one_in(2) ? among(common) : static_cast<ElementType>(1 + below(element_type_count - 1));
}

int64_t OddValues::size(int64_t near) {
  switch (below(8)) {
    case 0: return std::max<int64_t>(integer(near), 0);
    case 1:
    case 2: return (int64_t{8} << below(5)) + static_cast<int64_t>(below(3)) - 1;
    case 3: return static_cast<int64_t>(below(80));
    default: return static_cast<int64_t>(below(6));
  }
}

Shape OddValues::shape(Shape near) {
  std::vector<int64_t> sizes(near.begin(), near.end());
  if (sizes.empty() || one_in(5)) {
    sizes.insert(sizes.begin() + static_cast<ptrdiff_t>(below(sizes.size() + 1)), one_in(2) ? 1 : size(1));
  } else if (one_in(5)) {
    sizes.erase(sizes.begin() + static_cast<ptrdiff_t>(below(sizes.size())));
  } else {
    int64_t& changed = among(sizes);
    changed = size(changed);
    if (changed == 0 && one_in(2)) among(sizes) = std::max<int64_t>(integer(), 0);
  }
  return std::span<const int64_t>(sizes);
}

Tensor OddValues::tensor(ElementType type, const Shape& shape) {
  Tensor result = zeros(type, shape);
  if (type == ElementType::string) {
    const std::string some = text();
    for (std::string_view& each : result.values<std::string_view>()) each = some;
    return result.clone();
  }
  if (!converts(type)) return result;
  Tensor numbers(ElementType::f32, shape);
  for (float& number : numbers.values<float>()) number = static_cast<float>(below(9)) / 4;
  return converted(numbers, type);
}

Tensor OddValues::with_odd_element(const Tensor& source) {
  Tensor result = source.clone();
  if (result.size() == 0) return result;
  const size_t index = below(result.size());
  if (result.type() == ElementType::string) {
    const std::string other = text();
    result.values<std::string_view>()[index] = other;
    return result.clone();
  }
  if (!converts(result.type())) return result;
  int64_t old = 0;
  convert(&old, ElementType::i64, element(result, index), result.type(), 1);
  const Tensor odd =
      types::floats.contains(result.type()) ? Tensor::scalar(real()) : Tensor::scalar(integer(old));
  convert(element(result, index), result.type(), odd.data(), odd.type(), 1);
  return result;
}

Tensor repeated(const Tensor& source, const Shape& shape) {
  Tensor result = zeros(source.type(), shape), from = source;
  for (int64_t i = 0; source.size() && i < result.size(); ++i) {
    std::memcpy(element(result, i), element(from, i % source.size()), size_of(source.type()));
  }
  return result.clone();
}

}  // namespace lissom::fuzz
