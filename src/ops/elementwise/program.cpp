#include "ops/elementwise/program.h"

#include <algorithm>
#include <cmath>

#include "base/types/element_traits.h"

namespace lissom {
namespace {

/// How far a program looks for a saving. It keeps the time for a Sum of very many inputs linear.
constexpr size_t search_width = 128;

void convert_block(const Block& block) {
  convert(block.result, block.settings.to, block.arguments[0], block.settings.from, block.count,
          block.settings.conversion);
}

BlockFunction conversion(ElementType from, ElementType to) {
  using enum ElementType;
  const BlockKernels& table = kernels<BlockKernels>();
  const BlockFunction fast = from == f16 && to == f32   ? table.widen_f16
                             : from == f32 && to == f16 ? table.narrow_f16
                                                        : nullptr;
  return fast ? fast : convert_block;
}

bool same_view(const Operand& a, const Operand& b) {
  return a.ref == b.ref && a.type == b.type && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

ElementType lane_type(ElementType type) {
  using enum ElementType;
  if (type == f64 || type == u64) return type;
  return (types::floats | types::narrow_floats).contains(type) ? f32 : i64;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  return a == b ? a : *to_numbers(broadcast(to_dims(a), to_dims(b)));
}

ElementType Term::type() const { return program->entries_[index].settings.to; }

Program::Program(Binding& binding) : binding_(binding) {}
Program::~Program() = default;

Term Program::add(const Entry& entry) {
  entries_.push_back(entry);
  return {this, static_cast<uint32_t>(entries_.size() - 1)};
}

Term Program::input(size_t i) { return convert(raw_input(i), lane_type(binding_.type(i))); }

Term Program::narrow_input(size_t i) {
  return types::integers.contains(binding_.type(i)) ? raw_input(i) : input(i);
}

Term Program::raw_input(size_t i) {
  const Operand& operand = binding_.strided_input(i);
  const Term term = read(operand);
  if (types::floats.contains(operand.type) && operand.size() == 1) {
    if (const std::optional<Tensor> known = binding_.peek_tensor(i)) {
      lissom::convert(&entries_[term.index].value.emplace(), ElementType::f64, known->data(), operand.type,
                      1);
    }
  }
  return term;
}

Term Program::read(const Operand& operand) {
  for (auto i = static_cast<uint32_t>(entries_.size() - std::min(entries_.size(), search_width));
       i < entries_.size(); ++i) {
    if (entries_[i].operand >= 0 && same_view(operands_[entries_[i].operand], operand)) return {this, i};
  }
  operands_.push_back(operand);
  return add({.settings = {.to = operand.type},
              .operand = static_cast<int32_t>(operands_.size() - 1),
              .rank = static_cast<uint32_t>(operand.rank())});
}

Term Program::constant(double value, ElementType type) {
  return add({.settings = {.to = type}, .value = value});
}

Term Program::emit(BlockFunction function, ElementType type, std::initializer_list<Term> arguments,
                   float nanoseconds, BlockSettings settings) {
  settings.from = arguments.begin()->type();
  settings.to = type;
  Entry entry{.function = function, .settings = settings, .nanoseconds = nanoseconds};
  for (const Term argument : arguments) {
    entry.arguments[entry.argument_count++] = argument.index;
    entry.rank = std::max(entry.rank, entries_[argument.index].rank);
  }
  return add(entry);
}

Term Program::convert(Term term, ElementType type, ConvertOptions options) {
  if (term.type() == type) return term;
  const TypedKernels* typed = typed_loops();
  Term result = term;
  for (ElementType from; (from = result.type()) != type;) {
    const ConversionStep step = typed ? typed->convert(from, type) : ConversionStep{type};
    result = emit(step.function ? step.function : conversion(from, step.type), step.type, {result},
                  step.function ? cost::vector : cost::scalar / 2, {.conversion = options});
  }
  if (type == lane_type(term.type())) entries_[result.index].value = value_of(term);
  return result;
}

std::optional<double> Program::value_of(Term term) const { return entries_[term.index].value; }

Term Program::with_rank_of(Term known, Term result) {
  Entry entry = entries_[result.index];
  if (entry.rank >= entries_[known.index].rank) return result;
  entry.rank = entries_[known.index].rank;
  return add(entry);
}

Operand Program::operand_of(const Entry& leaf) {
  return leaf.operand >= 0 ? operands_[leaf.operand] : binding_.scalar(*leaf.value, leaf.settings.to);
}

/// How often the last entry needs each one.
Program::Counts Program::count_uses(const Entries& entries) {
  Counts uses(entries.size());
  uses.back() = 1;
  for (size_t i = entries.size(); i-- > 0;) {
    for (uint32_t k = 0; uses[i] && k < entries[i].argument_count; ++k) ++uses[entries[i].arguments[k]];
  }
  return uses;
}

/// Moves a product that only one sum uses into that sum.
void Program::fuse_multiply_adds(Entries& entries, Counts& uses) {
  const BlockKernels& table = kernels<BlockKernels>();
  const auto is = [&](const Entry& entry, Binary operation) {
    return entry.function == table.binary[static_cast<int>(operation)];
  };
  const auto is_affine = [&](const Entry& entry) {
    return entry.function == table.unary && entry.settings.unary.function == Unary::affine;
  };
  for (size_t i = 0; i < entries.size(); ++i) {
    Entry& sum = entries[i];
    for (uint32_t side = 0; uses[i] && side < sum.argument_count; ++side) {
      const uint32_t index = sum.arguments[side];
      const Entry& product = entries[index];
      if (uses[index] != 1) continue;
      if (is(sum, Binary::add) && is(product, Binary::mul)) {
        sum.function = table.multiply_add;
        sum.arguments[2] = sum.arguments[1 - side];
        sum.arguments[1] = product.arguments[1];
        sum.argument_count = 3;
      } else if (is_affine(sum) && std::fabs(sum.settings.unary.alpha) == 1 && is_affine(product) &&
                 product.settings.unary.beta == 0) {
        sum.settings.unary.alpha *= product.settings.unary.alpha;
      } else {
        continue;
      }
      sum.arguments[0] = product.arguments[0];
      uses[index] = 0;
      break;
    }
  }
}

BlockCode Program::compile(Term term, std::vector<Operand>& sources) {
  Entries entries(entries_.slice(0, term.index + 1));
  Counts uses = count_uses(entries);
  fuse_multiply_adds(entries, uses);

  BlockCode code;
  Counts slots(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!uses[i]) continue;
    code.element_size = std::max(code.element_size, static_cast<uint32_t>(size_of(entries[i].settings.to)));
    code.nanoseconds += entries[i].function ? entries[i].nanoseconds : cost::vector;
    if (entries[i].function) continue;
    sources.push_back(operand_of(entries[i]));
    slots[i] = static_cast<uint32_t>(sources.size());
  }

  Counts free_registers;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    if (!uses[i] || !entry.function) continue;
    Instruction instruction{.function = entry.function, .settings = entry.settings};
    Counts released;  // after the instruction, because their elements differ in size from its result's
    for (uint32_t k = 0; k < entry.argument_count; ++k) {
      const uint32_t argument = entry.arguments[k];
      instruction.arguments[k] = slots[argument];
      if (--uses[argument] != 0 || !entries[argument].function) continue;
      const bool same_size = size_of(entries[argument].settings.to) == size_of(entry.settings.to);
      (same_size ? free_registers : released).push_back(slots[argument]);
    }
    if (i != term.index) {
      if (free_registers.empty())
        free_registers.push_back(static_cast<uint32_t>(sources.size()) + ++code.register_count);
      instruction.result = slots[i] = free_registers.back();
      free_registers.pop_back();
    }
    free_registers.append(released);
    code.instructions.push_back(instruction);
  }
  return code;
}

Operand Program::evaluate(Term term) {
  const Entry& entry = entries_[term.index];
  Shape shape(entry.rank, 1);
  if (!entry.function) {
    const Operand leaf = operand_of(entry);
    return leaf.rank() == entry.rank ? leaf : leaf.expanded(broadcast_shapes(shape, leaf.shape));
  }
  std::vector<Operand> sources;
  BlockCode code = compile(term, sources);
  for (const Operand& source : sources) shape = broadcast_shapes(shape, source.shape);
  const Shape order = preferred_order(shape, sources);
  Operand target = binding_.temporary(term.type(), std::move(shape), order);
  emit_block_loop(binding_, target, order, sources, std::move(code));
  return target;
}

void Program::write_output(size_t i, Term term) {
  if (!binding_.has_output(i)) return;
  term = convert(term, binding_.output_type(i));
  const Shape shape = binding_.output_shape(i);
  if (!entries_[term.index].function) return binding_.set_output(i, evaluate(term).expanded(shape));
  std::vector<Operand> sources;
  BlockCode code = compile(term, sources);
  const Shape order = preferred_order(shape, sources);
  const Operand target = binding_.output(i, order);
  for (size_t k = std::min(sources.size(), search_width); k-- > 0;) {
    const Operand& source = sources[k];
    const auto shares_buffer = [&](const Operand& other) { return other.ref.buffer == source.ref.buffer; };
    if (source.type == target.type && source.shape == shape &&
        std::ranges::count_if(sources, shares_buffer) == 1)
      binding_.allow_in_place(target, source);
  }
  emit_block_loop(binding_, target, order, sources, std::move(code));
}

}  // namespace lissom
