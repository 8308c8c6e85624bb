#include "kernels/attention/row_streams.h"
#include "kernels/simd/dispatch.h"

namespace lissom::LISSOM_ISA {
namespace {

struct F32Rows {
  static constexpr bool has_partial_vectors = true;

  static LISSOM_INLINE Floats load(const std::byte* row, const float*, int64_t j, int64_t count) {
    return load_up_to(row + 4 * j, count);
  }
};

}  // namespace
}  // namespace lissom::LISSOM_ISA

namespace lissom {

template <>
const RowKernels& compiled_kernels<RowKernels, Isa::LISSOM_ISA>() {
  using namespace LISSOM_ISA;
  using namespace row_streams;
  static constexpr RowKernels table = {multiply<Dot<F32Rows>>, multiply<Accumulate<F32Rows>>};
  return table;
}

}  // namespace lissom
