// Text under keys: configuration entries, and the options and metadata of providers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lissom/options.h"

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
  lissom::NamedTexts listed() const;
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  // These point into the entries, each of which stays put until it is changed.
  std::vector<const char*> keys;
  std::vector<const char*> values;

 private:
  void list_entries();

  std::map<std::string, std::string, std::less<>> entries_;
};
