// Reads an upright stroke with the digits model: classify examples/digits/digits.onnx

#include <lissom/lissom.h>

#include <iostream>

int main(int count, char** words) try {
  const lissom::Session session(count > 1 ? words[1] : "digits.onnx");
  for (const auto& input : session.inputs()) std::cout << input.name << ": " << to_string(input.type) << '\n';

  std::vector<float> pixels(64);
  for (size_t row = 0; row < 8; ++row) pixels[row * 8 + 3] = pixels[row * 8 + 4] = 1;
  const auto outputs = session.run({{"image", lissom::Tensor::of({1, 8, 8}, pixels)}});
  for (int digit = 0; const float p : outputs[0].values<float>()) std::cout << digit++ << ": " << p << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
