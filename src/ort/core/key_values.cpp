#include "ort/core/key_values.h"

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

lissom::NamedTexts OrtKeyValuePairs::listed() const {
  lissom::NamedTexts pairs;
  for (size_t i = 0; i < keys.size(); ++i) pairs.emplace_back(keys[i], values[i]);
  return pairs;
}

void OrtKeyValuePairs::list_entries() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries_) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}
