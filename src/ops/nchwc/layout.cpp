#include "ops/nchwc/layout.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "base/check.h"
#include "base/types/convert.h"
#include "ops/contrib/fused_gemm.h"

namespace lissom {
namespace {

constexpr const char *block_attribute = "__block", *plain_attribute = "__plain";

/// Asks the CPU, because neither LISSOM_ISA nor the kernels that a build has may change what a file means.
bool has_narrow_blocks() {
#if defined(__x86_64__) || defined(__i386__)
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return true;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX512F)) return true;
  constexpr unsigned zmm_state = 0xe0;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & zmm_state) != zmm_state;
#else
  return false;
#endif
}

bool is_depthwise(const Node& conv, const Shape& filters) {
  return filters[1] == 1 && filters[0] == conv.integer("group");
}

}  // namespace

int64_t native_block_size() {
  static const bool narrow = has_narrow_blocks();
  return narrow ? narrow_block : wide_block;
}

int64_t block_size(const Node& node) {
  if (!node.has(block_attribute)) return native_block_size();
  return node.integer(block_attribute) == narrow_block ? narrow_block : wide_block;
}

void set_block_size(Node& node, int64_t block) {
  Attribute attribute(block_attribute, block);
  attribute.is_default = true;  // so that it is not saved
  node.set(std::move(attribute));
}

ChannelBlocks filter_blocking(const Node& conv, const Shape& filters) {
  const int64_t block = block_size(conv), groups = conv.integer("group");
  check(filters.size() == 4 && element_count(filters) > 0 && groups > 0 && filters[0] % block == 0 &&
            (filters[1] < block || filters[1] % block == 0) &&
            (is_depthwise(conv, filters) || filters[0] / block % groups == 0),
        "filters of shape {} in {} groups do not fit blocks of {} channels", filters, groups, block);
  return {block, filters[1] < block ? 1 : block};
}

PlainForm::PlainForm(const Node& node, const Shape& filters) : type(node.type), inputs{{Source::image}} {
  if (has_word("Conv", node.type)) {
    type = "lissom::FusedConv";
    attributes = fused_conv_attributes(node);
    // An image of less than a block, such as a network's RGB input, is read as it is.
    if (filter_blocking(node, filters).inner == 1 && !is_depthwise(node, filters))
      inputs[0].source = Source::as_it_is;
    static constexpr Input others[] = {
        {Source::filters, 1}, {Source::as_it_is, 2}, {Source::omitted}, {Source::image, 3}};
    inputs.append(others);
    return;
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name != "scales") attributes.push_back(attribute);
  }
  if (has_word("Upsample", node.type)) {
    type = "Resize";
    attributes.push_back({"nearest_mode", std::string("floor")});
    const std::span<const int64_t> factors = node.integers("scales");
    scales = Tensor(ElementType::f32, {std::ssize(factors)});
    convert(scales.data(), ElementType::f32, factors.data(), ElementType::i64, scales.size());
    static constexpr Input others[] = {{Source::omitted}, {Source::scales}};
    inputs.append(others);
  } else if (has_word("AveragePool ReorderInput ReorderOutput", node.type)) {
    type = "com.microsoft.nchwc::";
    type += node.type;
    attributes.push_back({plain_attribute, 1});
    if (has_word("ReorderInput", node.type)) inputs[0].source = Source::as_it_is;
  }
}

bool is_plain_form(const Node& node) { return node.has(plain_attribute); }

}  // namespace lissom
