// MurmurHash3: Austin Appleby's 32-bit hash of each string, or of each number's little-endian bytes.

#include <algorithm>
#include <bit>
#include <cstring>

#include "ops/core/binding.h"

namespace lissom {
namespace {

constexpr bool is_big_endian = std::endian::native == std::endian::big;

uint32_t scrambled(uint32_t word) { return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593; }

uint32_t murmur_hash(std::string_view key, uint32_t hash) {
  const size_t whole = key.size() / 4 * 4;
  for (size_t i = 0; i < whole; i += 4) {
    uint32_t word;
    std::memcpy(&word, key.data() + i, sizeof word);
    hash = std::rotl(hash ^ scrambled(is_big_endian ? __builtin_bswap32(word) : word), 13) * 5 + 0xe6546b64;
  }
  uint32_t rest = 0;
  for (size_t i = key.size(); i > whole; --i) rest = rest << 8 | static_cast<uint8_t>(key[i - 1]);
  hash ^= scrambled(rest) ^ static_cast<uint32_t>(key.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

uint32_t hash_of_number(const char* bytes, size_t size, uint32_t seed) {
  char reversed[8];
  if constexpr (is_big_endian) std::reverse_copy(bytes, bytes + size, reversed);
  return murmur_hash({is_big_endian ? reversed : bytes, size}, seed);
}

void infer_murmur_hash(Inference& op) {
  same_shape(op);
  op.set_type(0, op.node.integer("positive") ? ElementType::u32 : ElementType::i32);
}

void bind_murmur_hash(Binding& op) {
  const int64_t count = op.strided_input(0).size();
  op.step([keys = op.input(0).ref, type = op.type(0), hashes = op.output(0).ref, count,
           seed = static_cast<uint32_t>(op.node.integer("seed")),
           threads = op.threads_for(4 * static_cast<double>(count))](Run& run) {
    run.parallel_ranges(threads, count, 16, [&](int64_t begin, int64_t end, int) {
      const size_t size = size_of(type);
      uint32_t* const out = run.data<uint32_t>(hashes);
      for (int64_t i = begin; i < end; ++i) {
        out[i] = type == ElementType::string ? murmur_hash(run.data<std::string_view>(keys)[i], seed)
                                             : hash_of_number(run.data<char>(keys) + i * size, size, seed);
      }
    });
  });
}

}  // namespace

extern const Operator op_ms_MurmurHash3 = {
    .name = "MurmurHash3",
    .domain = microsoft_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=int32|uint32|int64|uint64|float|double|string T2=int32|uint32",
    .attributes = "positive:flag=1 seed:int=0",
    .infer = infer_murmur_hash,
    .bind = bind_murmur_hash,
};

}  // namespace lissom
