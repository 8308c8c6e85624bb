#include "kernels/reduce/top_k.h"

#include <algorithm>
#include <bit>
#include <utility>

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

constexpr auto precedes = [](const Ranked& a, const Ranked& b) {
  return a.key != b.key ? a.key < b.key : a.index < b.index;
};

/// Does the work in pieces of at most this many candidates, or in passes over more.
constexpr int64_t piece = 1 << 16;

/// Splits a long list round the median of a sample, and returns where that ends up.
Ranked* partition(Ranked* first, Ranked* last, FunctionRef<void(int64_t)> progress) {
  constexpr int64_t samples = 255;
  for (int64_t i = 0; i < samples; ++i) std::swap(first[i], first[(last - first) / samples * i]);
  std::nth_element(first, first + samples / 2, first + samples, precedes);
  std::swap(first[samples / 2], last[-1]);
  const Ranked pivot = last[-1];
  Ranked* middle = first;
  while (first < last - 1) {
    for (Ranked* const end = first + std::min<int64_t>(piece, last - 1 - first); first < end; ++first) {
      const bool before = precedes(*first, pivot);
      std::swap(*first, *middle);
      middle += before;
    }
    progress(piece);
  }
  std::swap(*middle, last[-1]);
  return middle;
}

/// As std::nth_element.
void select(Ranked* first, Ranked* nth, Ranked* last, FunctionRef<void(int64_t)> progress) {
  while (last - first > piece) {
    Ranked* const middle = partition(first, last, progress);
    if (middle == nth) return;
    middle < nth ? first = middle + 1 : last = middle;
  }
  std::nth_element(first, nth, last, precedes);
  progress(last - first);
}

void sort(Ranked* first, Ranked* last, FunctionRef<void(int64_t)> progress) {
  while (last - first > piece) {
    Ranked* const middle = partition(first, last, progress);
    if (middle - first < last - middle) {
      sort(std::exchange(first, middle + 1), middle, progress);
    } else {
      sort(middle + 1, std::exchange(last, middle), progress);
    }
  }
  std::sort(first, last, precedes);
  progress(16 * (last - first));
}

}  // namespace

void top_k(Ranked* ranking, const void* elements, ElementType type, int64_t count, int64_t k, bool largest,
           FunctionRef<void(int64_t)> progress) {
  const auto make = key_maker(type);
  const uint64_t flip = largest ? UINT64_MAX : 0;
  const int64_t capacity = ranking_size(count, k);

  // Candidates gather until there is no room. Then the best k stay, and the worst of them bars later ones.
  // A few are rather kept in order all along, so that each one raises the bar.
  const bool keeps_order = k <= 16;
  int64_t size = 0;
  uint64_t bar = UINT64_MAX;
  constexpr int64_t block = 256;
  uint64_t keys[block];
  for (int64_t first = 0; first < count; first += block) {
    const int64_t length = std::min(block, count - first);
    progress(length);
    make(keys, elements, first, length);
    for (int64_t i = 0; i < length; ++i) {
      if ((keys[i] ^ flip) > bar) continue;
      const Ranked candidate{keys[i] ^ flip, first + i};
      int64_t place = size++;
      for (; keeps_order && place > 0 && ranking[place - 1].key > candidate.key; --place)
        ranking[place] = ranking[place - 1];
      ranking[place] = candidate;
      if (size < (keeps_order ? k : capacity)) continue;
      if (!keeps_order) select(ranking, ranking + k - 1, ranking + size, progress);
      size = k;
      bar = std::max<uint64_t>(ranking[k - 1].key, 1) - 1;
    }
  }
  if (keeps_order) return;
  select(ranking, ranking + k - 1, ranking + size, progress);
  sort(ranking, ranking + k - 1, progress);
}

void order_keys(uint64_t* keys, const void* elements, ElementType type, int64_t count) {
  key_maker(type)(keys, elements, 0, count);
}

}  // namespace lissom
