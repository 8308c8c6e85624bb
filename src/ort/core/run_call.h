// One run of a session under ONNX Runtime's run options.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/session.h"
#include "lissom/small_vector.h"
#include "ort/core/run_options.h"

namespace lissom::ort {

/// A front end fills the inputs, calls execute() and converts the outputs. The constructor copies what it
/// needs of the options, so only it must not overlap with changes to them.
class RunCall {
 public:
  /// The session and the options, which may be null, must outlive the call.
  RunCall(const Session& session, const OrtRunOptions* options);
  RunCall(const RunCall&) = delete;
  RunCall& operator=(const RunCall&) = delete;
  ~RunCall();

  /// As Session::input_index() and output_index(). A right guess spares the search.
  size_t input_position(std::string_view name, size_t guess) const;
  size_t output_position(std::string_view name, size_t guess) const;

  /// Both are as Session::run_into() takes them.
  std::span<Value> inputs() { return std::span(values_).first(input_count_); }
  std::span<Value> outputs() { return std::span(values_).subspan(input_count_); }

  /// Has the run allocate an output on a device, which must outlive the call.
  void leave_on(size_t output, const Device& device);

  /// Has the run give an output in this tensor if type and shape agree, and otherwise in a new one.
  void reuse(size_t output, Value tensor);

  void execute();

  /// A front end may add `profile` and `interrupted`.
  RunOptions engine;

 private:
  void require_inputs() const;
  void run_traced();

  const Session& session_;
  size_t input_count_;
  std::vector<Value> values_;
  SmallVector<const Device*, 16> devices_;
  std::vector<Value> reused_;  // by output, or empty
  std::shared_ptr<const NamedTensors> adapter_tensors_;
  NamedTexts entries_;
  std::string trace_prefix_;
};

/// Throws if a run is asked for no output.
void check_output_count(size_t count);

/// The declaration of the input at a position that Session::input_index() gives.
const ValueInfo& input_at(const Session& session, size_t position);

}  // namespace lissom::ort
