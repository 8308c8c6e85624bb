#include "ort/core/io_binding.h"

#include <utility>

#include "lissom/placement.h"

namespace lissom::ort {
namespace {

IoBinding::Entry& put(IoBinding::Entries& entries, std::string_view name, std::unique_ptr<BoundValue> value,
                      std::shared_ptr<const Device> device) {
  auto entry = std::make_shared<IoBinding::Entry>(
      IoBinding::Entry{std::string(name), std::move(value), std::move(device), {}, entries.size()});
  for (auto& earlier : entries) {
    if (earlier->name != name) continue;
    entry->position = earlier->position;
    earlier = std::move(entry);
    return *earlier;
  }
  return *entries.emplace_back(std::move(entry));
}

/// Whether the caller still has this result, and so could tell it from a new one.
bool is_held(const Value& result) {
  return (result.kind() == ValueKind::tensor || result.device()) &&
         result.any_tensor().owner().use_count() > 1;
}

}  // namespace

void IoBinding::bind_input(const Session& session, std::string_view name, std::unique_ptr<BoundValue> value) {
  const size_t position = session.input_index(name);
  Value uploaded;
  if (const Device* device = session.input_location(position).device) {
    const Value given = value->read(input_at(session, position));
    if (given.kind() == ValueKind::tensor && given.tensor().type() != ElementType::string)
      uploaded = value->upload(given, *device);
  }
  put(inputs_, name, std::move(value), nullptr).uploaded = std::move(uploaded);
}

void IoBinding::bind_output(std::string_view name, std::unique_ptr<BoundValue> value,
                            std::shared_ptr<const Device> device) {
  put(outputs_, name, std::move(value), std::move(device));
}

void IoBinding::run(const Session& session, const OrtRunOptions* options,
                    FunctionRef<void(RunCall&)> execute) const {
  check_output_count(outputs_.size());
  const Entries inputs = inputs_, outputs = outputs_;
  RunCall call(session, options);
  for (const auto& input : inputs) {
    const size_t position = input->position = call.input_position(input->name, input->position);
    call.inputs()[position] =
        input->uploaded.device() ? input->uploaded : input->given->read(input_at(session, position));
  }
  for (const auto& output : outputs) {
    const size_t position = output->position = call.output_position(output->name, output->position);
    if (output->given) call.outputs()[position] = output->given->buffer();
    if (output->device) call.leave_on(position, *output->device);
    if (is_held(output->result)) call.reuse(position, output->result);
  }
  execute(call);
  for (const auto& output : outputs) {
    const size_t position = call.output_position(output->name, output->position);
    if (output->given) {
      output->given->receive(call.outputs()[position], session.outputs()[position]);
    } else {
      output->result = std::move(call.outputs()[position]);
    }
  }
}

}  // namespace lissom::ort
