// The slots for text under keys.
#include "ort/core/key_values.h"

#include "ort/c_api/slots.h"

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
