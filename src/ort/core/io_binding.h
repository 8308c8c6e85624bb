// Inputs and outputs that stay attached to a session from run to run.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function.h"
#include "lissom/device.h"
#include "ort/core/run_call.h"
#include "ort/core/session.h"

namespace lissom::ort {

/// A caller's value, in its front end's form. Each run converts it anew, and so sees the caller's changes.
class BoundValue {
 public:
  virtual ~BoundValue() = default;

  /// The value for the engine. It may borrow from this.
  virtual Value read(const ValueInfo& input) const = 0;
  /// Copies what read() gave to a device. That may wait for another thread's run.
  virtual Value upload(const Value& value, const Device& device) const { return to_device(value, device); }
  /// The tensor that a run writes in place, or `none` if it cannot.
  virtual Value buffer() const = 0;
  /// Takes a run's result, unless that has been written in place.
  virtual void receive(const Value& result, const ValueInfo& output) = 0;
};

class IoBinding {
 public:
  struct Entry {
    std::string name;
    std::unique_ptr<BoundValue> given;     // null for an output that each run allocates
    std::shared_ptr<const Device> device;  // where a run does so, if not on the host
    Value result;                          // what a run allocated, and later ones rewrite
    size_t position = 0;                   // among the model's inputs or outputs, at the last run
    Value uploaded;                        // of an input: the copy that runs read, if there is one
  };
  /// In the order in which their names were first bound.
  using Entries = std::vector<std::shared_ptr<Entry>>;

  /// Each replaces what was bound to the name. As in ONNX Runtime, an unknown input is an error at once,
  /// and an unknown output at the run; and a tensor on the host that only a device reads is copied there now.
  void bind_input(const Session& session, std::string_view name, std::unique_ptr<BoundValue> value);
  void bind_output(std::string_view name, std::unique_ptr<BoundValue> value,
                   std::shared_ptr<const Device> device = {});

  void clear_inputs() { inputs_.clear(); }
  void clear_outputs() { outputs_.clear(); }

  const Entries& inputs() const { return inputs_; }
  const Entries& outputs() const { return outputs_; }

  /// `execute` must execute the call. Meanwhile, and only then, the binding may be changed: the run keeps
  /// the entries that it began with.
  void run(const Session& session, const OrtRunOptions* options, FunctionRef<void(RunCall&)> execute) const;

 private:
  Entries inputs_;
  Entries outputs_;
};

}  // namespace lissom::ort
