// The codebooks of GGUF's IQ formats.
#pragma once

#include <cstdint>

namespace lissom {

extern const uint16_t iq1s_codebook[2048];
extern const uint16_t iq2xxs_codebook[256];
extern const uint16_t iq2xs_codebook[512];
extern const uint16_t iq2s_codebook[1024];
extern const uint16_t iq3xxs_codebook[256];
extern const uint16_t iq3s_codebook[512];

}  // namespace lissom
