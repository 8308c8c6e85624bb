// What GemmPlan knows of a micro-kernel, and how one is chosen from microkernels.def.
//
// B is packed in panels of `tile.columns` columns, and a micro-kernel multiplies a block of rows by one panel
// at a time. A family (float/, int8/, weight_only/) derives its descriptor from MicroKernel and supplies the
// functions that do not depend on the instruction set. A `.isa.cpp` file adds the inner loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/simd/dispatch.h"
#include "lissom/element_type.h"

namespace lissom {

class GemmPlan;
struct GemmBlock;
struct GemmPanel;
struct GemmShape;

enum class WeightFormat : uint8_t {
#define LISSOM_WEIGHT_FORMAT(format) format,
#define LISSOM_MICROKERNEL(format, function)
#include "kernels/gemm/microkernels.def"
};

/// A matrix at any alignment. Strides are in elements.
struct MatrixView {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// A matrix B of `depth * taps` rows, to be packed. Its row `k * taps + tap` meets element `k` of that tap.
struct WeightMatrix {
  MatrixView view;
  ElementType type;
  int64_t depth;
  int64_t columns;
  int64_t taps = 1;
};

/// The sums that stay in registers.
struct TileShape {
  int rows;
  int columns;  // a power of two, and the width of a panel
  int lanes;    // the columns in one vector
};

/// How GemmPlan cuts the work for a micro-kernel. Sizes suit a second-level cache of 512 KB or more.
struct Blocking {
  /// Blocks are multiples of this many rows, or of `narrow_row_unit` if B is narrower than a panel.
  int row_unit;
  int narrow_row_unit;
  int min_rows;
  int max_rows;
  /// The bytes in an element of A as the inner loop reads it.
  int a_element_bytes;
  /// Whether the inner loop reads each tap where it lies, and not from a gathered copy.
  bool reads_in_place = false;

  /// A packed B up to this size stays in cache. Then short blocks keep A and the result there too, in
  /// `short_block_bytes`. A larger B is fetched again for each block, so blocks are as long as
  /// `long_block_bytes` of A allow.
  int resident_b_bytes = 0;
  int short_block_bytes = 0;
  int long_block_bytes;
  /// How many elements of a panel to multiply at once, so that they stay in cache. 0 means all.
  int slice_elements = 0;

  /// Into how many ranges of columns each thread's share is cut, where columns are divided: if the rows are
  /// evenly spaced, and if they are not.
  int column_tasks;
  int window_column_tasks;
  /// Otherwise columns are divided only if B is larger than A.
  bool always_divides_columns = false;
  /// Whether consecutive tasks share their columns, and not their rows.
  bool walks_rows_first = false;
  /// Whether `multiply` gets all the panels of a task as one, which needs a single group. One row takes less
  /// than a microsecond for a panel.
  bool joins_panels = false;
};

struct MicroKernel {
  const char* name;
  Isa isa;
  /// Beyond those of the vector set.
  CpuFeatures needs = CpuFeatures::none;
  /// As A is stored. `u8` stands for both signs.
  ElementType activations;
  WeightFormat weights;
  /// Names the packed form of B. Micro-kernels of one format and vector set that agree in it share their
  /// weights.
  const char* layout;
  ElementType accumulator;
  TileShape tile;
  Blocking blocking;

  /// Null if it takes every shape of its family.
  bool (*accepts)(const GemmShape&) = nullptr;
  /// A rough time on one thread.
  double (*nanoseconds)(const GemmShape&);

  // See `packed_bytes` and `pack`.
  int64_t (*measure_b)(const MicroKernel&, int64_t rows, int64_t columns);
  void (*pack_b)(const MicroKernel&, void* packed, const WeightMatrix&);

  /// Null, or converts a row of A once for all tasks. All rows share `rows * converted_row_bytes` at
  /// `target`.
  void (*convert_row)(const GemmPlan&, std::byte* target, int64_t row, const void* source) = nullptr;
  int64_t (*converted_row_bytes)(const GemmShape&) = nullptr;

  /// What `prepare_a` and `multiply` need of GemmBlock::scratch.
  int64_t (*scratch_bytes)(const GemmPlan&);
  /// Null, or what is done once for all the panels of a task, such as locating or gathering the rows.
  void (*prepare_a)(const GemmBlock&) = nullptr;
  /// Writes the block's results for one panel, epilogue and all.
  void (*multiply)(const GemmBlock&, const GemmPanel&);

  /// Null, or what a thread does before and after a range of tasks, such as configuring matrix registers.
  void (*enter_thread)() = nullptr;
  void (*leave_thread)() = nullptr;

  /// The size of a packed matrix. Throws if it is too large.
  int64_t packed_bytes(int64_t rows, int64_t columns) const { return measure_b(*this, rows, columns); }
  /// Packs a matrix as consecutive panels.
  void pack(void* packed, const WeightMatrix& source) const { pack_b(*this, packed, source); }
};

using MicroKernelEntry = const MicroKernel& (*)();

/// The entries of microkernels.def for one format and one vector set, up to a null. Each format has its own
/// table, so that the linker drops those that a slim build does not use.
template <WeightFormat>
struct MicroKernelTable {
  MicroKernelEntry entries[8];
};

/// The micro-kernels of one format that a CPU target runs.
class MicroKernels {
 public:
  template <WeightFormat format>
  static MicroKernels of(const CpuTarget& target = active_target()) {
    return {kernels<MicroKernelTable<format>>(target.isa).entries, target.features};
  }

  /// The one that packs the weights, which happens before the shapes are known.
  const MicroKernel& packer() const;
  /// The best one for a shape, among those that read the packer's layout.
  const MicroKernel& choose(const GemmShape& shape) const;

 private:
  MicroKernels(const MicroKernelEntry* entries, CpuFeatures features)
      : entries_(entries), features_(features) {}

  const MicroKernelEntry* entries_;
  CpuFeatures features_;
};

/// The micro-kernels of all formats that a target runs, for tests and benchmarks.
std::vector<const MicroKernel*> all_microkernels(const CpuTarget& target);

}  // namespace lissom
