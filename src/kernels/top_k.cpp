#include "kernels/top_k.h"

#include <algorithm>
#include <bit>

namespace lissom {
namespace {

constexpr uint64_t sign_bit = uint64_t{1} << 63;

uint64_t key_of(double x) {
  if (x != x) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(x + 0.0);  // the sum makes -0 positive
  return bits ^ (static_cast<uint64_t>(static_cast<int64_t>(bits) >> 63) | sign_bit);
}
uint64_t key_of(int64_t x) { return static_cast<uint64_t>(x) ^ sign_bit; }
uint64_t key_of(uint64_t x) { return x; }

template <class T>
void make_keys(uint64_t* keys, const void* elements, int64_t first, int64_t count) {
  for (int64_t i = 0; i < count; ++i) keys[i] = key_of(static_cast<const T*>(elements)[first + i]);
}

auto key_maker(ElementType type) {
  if (type == ElementType::f32) return make_keys<float>;
  if (type == ElementType::f64) return make_keys<double>;
  return type == ElementType::i64 ? make_keys<int64_t> : make_keys<uint64_t>;
}

}  // namespace

void top_k(Ranked* ranking, const void* elements, ElementType type, int64_t count, int64_t k, bool largest) {
  const auto precedes = [](const Ranked& a, const Ranked& b) {
    return a.key != b.key ? a.key < b.key : a.index < b.index;
  };
  const auto make = key_maker(type);
  const uint64_t flip = largest ? UINT64_MAX : 0;
  const int64_t capacity = ranking_size(count, k);

  // Candidates gather until there is no room. Then the best k stay, and the worst of them bars later ones.
  int64_t size = 0;
  uint64_t bar = UINT64_MAX;
  constexpr int64_t block = 256;
  uint64_t keys[block];
  for (int64_t first = 0; first < count; first += block) {
    const int64_t length = std::min(block, count - first);
    make(keys, elements, first, length);
    for (int64_t i = 0; i < length; ++i) {
      if ((keys[i] ^ flip) > bar) continue;
      ranking[size++] = {keys[i] ^ flip, first + i};
      if (size < capacity) continue;
      std::nth_element(ranking, ranking + k - 1, ranking + size, precedes);
      size = k;
      bar = std::max<uint64_t>(ranking[k - 1].key, 1) - 1;
    }
  }
  std::nth_element(ranking, ranking + k - 1, ranking + size, precedes);
  std::sort(ranking, ranking + k - 1, precedes);
}

void order_keys(uint64_t* keys, const void* elements, ElementType type, int64_t count) {
  key_maker(type)(keys, elements, 0, count);
}

}  // namespace lissom
