// Scan. In opset 8 every tensor has a batch axis first, and each sequence of the batch has its own length.
#include "kernels/copy/strided_copy.h"
#include "ops/control/body.h"

namespace lissom {
namespace {

/// Which of a node's inputs and outputs are what.
struct Roles {
  explicit Roles(const Node& scan) : node(scan), batched(scan.opset < 9) {
    const int64_t count = static_cast<int64_t>(own_input_count(node)) - batched;
    const int64_t wanted = node.integer("num_scan_inputs");
    check(wanted >= 1 && wanted <= count, "num_scan_inputs is {}, but there are {} inputs", wanted, count);
    scanned = static_cast<size_t>(wanted);
    states = static_cast<size_t>(count - wanted);
  }

  /// An entry of a list that is all zeros if absent.
  int64_t setting(const char* list, size_t i) const {
    const std::span<const int64_t> values = node.integers(list);
    if (values.empty()) return 0;
    check(i < values.size(), "{} has only {} entries", list, values.size());
    return values[i];
  }
  bool backward(const char* list, size_t i) const {
    const int64_t direction = setting(list, i);
    check(direction == 0 || direction == 1, "a direction must be 0 or 1, not {}", direction);
    return direction == 1;
  }
  size_t input_axis(size_t i, size_t rank) const {
    return normalize_axis(batched ? 1 : setting("scan_input_axes", i), rank);
  }

  const Node& node;
  bool batched;  // also the position of the first state, which then follows the lengths
  size_t states;
  size_t scanned;
};

void infer_scan(Inference& op) {
  const Roles roles(op.node);
  const Graph& body = checked_body(op.node, roles.states + roles.scanned, 0);
  check(body.outputs.size() >= roles.states, "the body has {} outputs, but there are {} states",
        body.outputs.size(), roles.states);
  Dim length = Dim::unknown();
  for (size_t i = 0; i < roles.scanned; ++i) {
    const Dims& dims = op.dims(roles.batched + roles.states + i);
    length = merge(dims[roles.input_axis(i, dims.size())], length, "the lengths of the scan inputs");
  }
  Dim batch = Dim::unknown();
  for (size_t i = 0; roles.batched && i < own_input_count(op.node); ++i) {
    if (!op.has_input(i)) continue;
    check(i == 0 || op.rank(i) > 0, "input {} cannot have the shape {}", i, op.dims(i));
    batch = merge(i == 0 ? product(op.dims(i)) : op.dims(i)[0], batch, "the batch sizes");
  }
  for (size_t i = 0; i < op.output_count(); ++i) {
    if (i < roles.states) {
      op.set_type(i, op.type(roles.batched + i));
      const std::optional<Dims>& next = body.outputs[i]->inferred.dims;
      if (roles.batched || (next && next->size() == op.rank(i))) op.set_dims(i, op.dims(roles.batched + i));
    } else if (!roles.batched) {
      describe_stack(op, i, body.outputs[i]->inferred, roles.setting("scan_output_axes", i - roles.states),
                     length);
    }
  }
}

/// One position along an axis: borrowed from the tensor if its elements are consecutive.
Tensor slice(const Tensor& tensor, size_t axis, int64_t index) {
  const Operand part = Operand(tensor.type(), tensor.shape(), {}).selected(axis, index);
  if (part.size() == 0) return {part.type, part.shape};
  const std::byte* start = static_cast<const std::byte*>(tensor.data()) + part.ref.offset;
  if (part.contiguous()) return Tensor::view(part.type, part.shape, start);
  Tensor copy(part.type, part.shape);
  StridedCopy(size_of(part.type), part.shape, dense_strides(part.shape), part.strides)
      .run(copy.data(), start);

  return part.type == ElementType::string ? copy.clone() : copy;
}

class Scanner {
 public:
  Scanner(Run& run, const BodyBinding& scan) : run_(run), scan_(scan), roles_(*scan.node), calls_(run, scan) {
    for (size_t i = roles_.batched; i < scan.inputs.size(); ++i)
      inputs_.push_back(run.value(scan.inputs[i]).tensor());
    for (size_t i = 0; i < scan.outputs.size(); ++i) stacks_.emplace_back(calls_.body, i);
    const Shape& shape = inputs_.back().shape();
    length_ = shape[roles_.input_axis(roles_.scanned - 1, shape.size())];
  }

  void run_single() {
    scan(inputs_, length_);
    for (size_t i = 0; i < stacks_.size(); ++i) {
      if (!scan_.node->outputs[i]) continue;
      if (i < roles_.states) {
        calls_.finish(i, length_ ? calls_.arguments[i] : calls_.arguments[i].clone());
        continue;
      }
      if (roles_.backward("scan_output_directions", i - roles_.states)) stacks_[i].reverse_last(length_);
      stacks_[i].take_declared_shape();
      calls_.finish(i, stacks_[i].finish(roles_.setting("scan_output_axes", i - roles_.states)));
    }
  }

  void run_batch() {
    const int64_t batch = inputs_[0].shape()[0];
    for (int64_t row = 0; row < batch; ++row) {
      const int64_t length = scan_.inputs[0] ? run_.data<int64_t>(scan_.inputs[0])[row] : length_;
      check(length >= 0 && length <= length_, "the sequence length {} is not in [0, {}]", length, length_);
      std::vector<Tensor> rows;
      for (const Tensor& input : inputs_) rows.push_back(slice(input, 0, row));
      scan(rows, length);
      for (size_t i = 0; i < stacks_.size(); ++i)
        i < roles_.states ? stacks_[i].push(run_, calls_.arguments[i]) : stacks_[i].pad(length_ - length);
    }
    for (size_t i = 0; i < stacks_.size(); ++i) {
      if (!scan_.node->outputs[i]) continue;
      if (i < roles_.states) {
        calls_.finish(i, batch ? stacks_[i].finish(0) : inputs_[i].clone());
        continue;
      }
      stacks_[i].take_declared_shape();
      const Tensor flat = stacks_[i].finish(0);
      Shape shape = flat.shape();
      shape[0] = length_;
      shape.insert(0, batch);
      calls_.finish(i, flat.reshaped(shape));
    }
  }

 private:
  /// Leaves the final states among the arguments.
  void scan(std::span<const Tensor> inputs, int64_t length) {
    for (size_t i = 0; i < roles_.states; ++i) calls_.arguments[i] = inputs[i];
    for (int64_t trip = 0; trip < length; ++trip) {
      for (size_t i = 0; i < roles_.scanned; ++i) {
        const Tensor& input = inputs[roles_.states + i];
        const bool backward = roles_.backward(roles_.batched ? "directions" : "scan_input_directions", i);
        calls_.arguments[roles_.states + i] =
            slice(input, roles_.batched ? 0 : roles_.input_axis(i, input.rank()),
                  backward ? length - 1 - trip : trip);
      }
      calls_.call();
      for (size_t i = 0; i < roles_.states; ++i) {
        const Tensor& next = calls_.results[i].tensor();
        // As in ONNX Runtime, the body may give a state another rank, which only the final one keeps.
        const bool is_reshaped = next.rank() != inputs[i].rank() && next.size() == inputs[i].size();
        check(next.type() == inputs[i].type() && (is_reshaped || next.shape() == inputs[i].shape()),
              "state {} changes from {}{} to {}{}", i, inputs[i].type(), inputs[i].shape(), next.type(),
              next.shape());
        if (is_reshaped && (roles_.batched || trip + 1 < length))
          calls_.results[i] = next.reshaped(inputs[i].shape());
        calls_.arguments[i] = std::move(calls_.results[i]);
      }
      for (size_t i = roles_.states; i < stacks_.size(); ++i) stacks_[i].push(run_, calls_.results[i]);
    }
  }

  Run& run_;
  const BodyBinding& scan_;
  Roles roles_;
  BodyCalls calls_;
  std::vector<Tensor> inputs_;
  std::vector<Stack> stacks_;  // one for each output
  int64_t length_;
};

void bind_scan(Binding& op) {
  op.step([scan = BodyBinding(op)](Run& run) {
    Scanner scanner(run, scan);
    scan.node->opset < 9 ? scanner.run_batch() : scanner.run_single();
  });
}

}  // namespace

extern const Operator op_Scan = {
    .name = "Scan",
    .versions = "8 9 11 16 19 21 23 24 25",
    .inputs = "sequence_lens:I?@..8 initial_state_and_scan_inputs:V+",
    .outputs = "final_state_and_scan_outputs:V+",
    .types = "I=int64@..8 V~tensors",
    .attributes =
        "body:graph num_scan_inputs:int directions:ints?@..8 scan_input_axes:ints?@9.. "
        "scan_input_directions:ints?@9.. scan_output_axes:ints?@9.. scan_output_directions:ints?@9..",
    .infer = infer_scan,
    .bind = bind_scan,
};

}  // namespace lissom
