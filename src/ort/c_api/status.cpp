// Statuses, and the checks that all slots share.
#include <cstring>
#include <exception>
#include <memory>
#include <new>

#include "ort/c_api/slots.h"

struct OrtStatus {
  OrtErrorCode code;
  const char* message;  // follows the status in its allocation
};

namespace lissom::ort {
namespace {

constinit OrtStatus out_of_memory = {ORT_FAIL, "out of memory"};

OrtStatus* make_status(OrtErrorCode code, std::initializer_list<std::string_view> parts) noexcept {
  size_t length = 0;
  for (const std::string_view part : parts) length += part.size();
  void* memory = ::operator new(sizeof(OrtStatus) + length + 1, std::nothrow);
  if (!memory) return &out_of_memory;
  char* text = static_cast<char*>(memory) + sizeof(OrtStatus);
  auto* status = new (memory) OrtStatus{code, text};
  for (const std::string_view part : parts) text += part.copy(text, part.size());
  *text = '\0';
  return status;
}

}  // namespace

OrtStatus* CreateStatus(OrtErrorCode code, const char* message) {
  return make_status(code, {message ? message : ""});
}

OrtErrorCode GetErrorCode(const OrtStatus* status) { return status->code; }
const char* GetErrorMessage(const OrtStatus* status) { return status ? status->message : ""; }

void ReleaseStatus(OrtStatus* status) {
  if (status != &out_of_memory) ::operator delete(status);
}

OrtStatus* not_implemented(const char* function) noexcept {
  return make_status(ORT_NOT_IMPLEMENTED, {function, " is not implemented in Lissom"});
}

OrtStatus* status_of_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_status(static_cast<OrtErrorCode>(error.code()), {function, ": ", error.what()});
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_status(ORT_RUNTIME_EXCEPTION, {function, ": ", error.what()});
  } catch (...) {
    return make_status(ORT_FAIL, {function, ": an exception of unknown type was thrown"});
  }
}

void throw_status(OrtStatus* status) {
  if (!status) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, &ReleaseStatus);
  if (status->code != ORT_OK) throw Error(static_cast<ErrorCode>(status->code), status->message);
}

NamedTexts named_texts(const char* const* keys, const char* const* values, size_t count) {
  pointers(keys, count, "keys");
  pointers(values, count, "values");
  NamedTexts pairs;
  for (size_t i = 0; i < count; ++i) pairs.emplace_back(keys[i], values[i]);
  return pairs;
}

void check_room(size_t given, size_t needed, const char* name) {
  check(given >= needed, "{} has room for {}, but {} are needed", name, given, needed);
}

void copy_out(const void* items, size_t count, size_t item_size, void* out, size_t* size) {
  const size_t room = *size;
  *size = count;
  if (!out || count == 0) return;
  check_room(room, count, "the buffer");
  std::memcpy(out, items, count * item_size);
}

void copy_out(const std::string& text, char* out, size_t* size) {
  copy_out(text.c_str(), text.size() + 1, 1, out, size);
}

}  // namespace lissom::ort
