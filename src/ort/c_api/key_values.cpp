#include "ort/c_api/key_values.h"

OrtKeyValuePairs::OrtKeyValuePairs() = default;
OrtKeyValuePairs::OrtKeyValuePairs(const OrtKeyValuePairs& other) : entries_(other.entries_) {
  list_entries();
}
OrtKeyValuePairs::~OrtKeyValuePairs() = default;

void OrtKeyValuePairs::set(const char* key, const char* value) {
  entries_[key] = value;
  list_entries();
}

void OrtKeyValuePairs::remove(const char* key) {
  if (const auto found = entries_.find(key); found != entries_.end()) entries_.erase(found);
  list_entries();
}

const char* OrtKeyValuePairs::find(const char* key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.c_str();
}

void OrtKeyValuePairs::list_entries() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries_) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace lissom::ort {

void CreateKeyValuePairs(OrtKeyValuePairs** out) { *out = new OrtKeyValuePairs; }
void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) { delete pairs; }

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) {
  if (*key) pairs->set(key, value);
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) { pairs->remove(key); }
const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) { return pairs->find(key); }

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                      size_t* count) {
  *keys = pairs->keys.data();
  *values = pairs->values.data();
  *count = pairs->keys.size();
}

}  // namespace lissom::ort
