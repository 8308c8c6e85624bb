#pragma once

#include <map>
#include <string>
#include <vector>

#include "ort/c_api/slots.h"

/// Text under unique keys, in the keys' order.
struct OrtKeyValuePairs {
  OrtKeyValuePairs();
  OrtKeyValuePairs(const OrtKeyValuePairs& other);
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;
  ~OrtKeyValuePairs();

  void set(const char* key, const char* value);
  void remove(const char* key);
  /// Null if the key is absent.
  const char* find(const char* key) const;

  // These point into the entries, each of which stays put until it is changed.
  std::vector<const char*> keys;
  std::vector<const char*> values;

 private:
  void list_entries();

  std::map<std::string, std::string, std::less<>> entries_;
};
