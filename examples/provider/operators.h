// The accelerator's few operators, on floats. Each says its result's shape at once, and computes it later.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "accelerator.h"

namespace example {

using Shape = std::vector<int64_t>;

struct Tensor {
  float& operator[](int64_t index) const { return (*elements)[static_cast<size_t>(index)]; }

  Shape shape;
  Buffer elements;
};

using Tensors = std::vector<Tensor>;

inline int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

struct Operation {
  Shape result_shape(const Tensors& in) const {
    Shape shape = in[0].shape;
    if (type == "Transpose") {
      for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = in[0].shape.at(order.at(axis));
    } else if (type == "MatMul") {
      if (in[1].shape.size() != 2 || shape.back() != in[1].shape[0])
        throw std::runtime_error("the factors do not fit");
      shape.back() = in[1].shape[1];
    } else if (type == "Conv") {
      const Shape& filter = in[1].shape;
      shape = {shape[0], shape[1] - filter[2] + 1, shape[2] - filter[3] + 1, filter[0]};
    } else if (type == "Add" || type == "Mul") {
      const Shape& other = in[1].shape;
      if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
      for (size_t back = 1; back <= other.size(); ++back) {
        int64_t& size = shape[shape.size() - back];
        if (size == 1) size = other[other.size() - back];
      }
    }
    return shape;
  }

  void compute(const Tensors& in, const Tensor& out) const {
    if (type == "TensorScatter") return update_cache(in, out);
    Shape at(out.shape.size());
    for (int64_t i = 0; i < count_of(out.shape); ++i) {
      out[i] = element(in, at, i);
      for (size_t axis = at.size(); axis-- > 0 && ++at[axis] == out.shape[axis];) at[axis] = 0;
    }
  }

  std::string type;
  Shape order;        // of a Transpose
  float epsilon = 0;  // of a LayerNormalization

 private:
  /// Writes rows along the axis before the last. Only a cache that is not updated in place is copied.
  static void update_cache(const Tensors& in, const Tensor& out) {
    if (out.elements != in[0].elements) {
      std::copy_n(in[0].elements->begin(), count_of(out.shape), out.elements->begin());
      memory().copied_bytes += static_cast<size_t>(count_of(out.shape)) * sizeof(float);
    }
    const size_t axis = out.shape.size() - 2;
    const int64_t width = out.shape.back(), update = in[1].shape[axis] * width;
    for (int64_t i = 0; i < count_of(in[1].shape); ++i) {
      int64_t first_row = 0;
      const int64_t batch = i / (count_of(in[1].shape) / out.shape[0]);
      if (in.size() > 2) std::memcpy(&first_row, &in[2][2 * batch], sizeof first_row);
      out.elements->at(static_cast<size_t>((i / update * out.shape[axis] + first_row) * width + i % update)) =
          in[1][i];
    }
  }

  /// With numpy's broadcasting.
  static float read(const Tensor& tensor, const Shape& at) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
      offset = offset * tensor.shape[axis] + at[at.size() - tensor.shape.size() + axis] % tensor.shape[axis];
    return tensor[offset];
  }

  float element(const Tensors& in, const Shape& at, int64_t index) const {
    if (type == "Add") return read(in[0], at) + read(in[1], at);
    if (type == "Mul") return read(in[0], at) * read(in[1], at);
    if (type == "Relu") return std::max(in[0][index], 0.0F);
    if (type == "Conv") return convolved(in, at);
    if (type == "LayerNormalization") return normalized(in, at, index);
    Shape source = at;
    if (type == "Transpose") {
      for (size_t axis = 0; axis < at.size(); ++axis) source[order[axis]] = at[axis];
      return read(in[0], source);
    }
    float sum = 0;
    for (source.back() = 0; source.back() < in[1].shape[0]; ++source.back())
      sum += read(in[0], source) * read(in[1], {source.back(), at.back()});
    return sum;
  }

  /// The image has its channels last, and the filter is as in ONNX.
  static float convolved(const Tensors& in, const Shape& at) {
    const Shape& filter = in[1].shape;
    float sum = in.size() > 2 ? in[2][at[3]] : 0;
    for (int64_t channel = 0; channel < filter[1]; ++channel) {
      for (int64_t y = 0; y < filter[2]; ++y) {
        for (int64_t x = 0; x < filter[3]; ++x)
          sum += read(in[0], {at[0], at[1] + y, at[2] + x, channel}) * read(in[1], {at[3], channel, y, x});
      }
    }
    return sum;
  }

  float normalized(const Tensors& in, const Shape& at, int64_t index) const {
    const int64_t length = in[0].shape.back(), row = index - at.back();
    float mean = 0, variance = 0;
    for (int64_t i = 0; i < length; ++i) mean += in[0][row + i] / static_cast<float>(length);
    for (int64_t i = 0; i < length; ++i)
      variance += std::pow(in[0][row + i] - mean, 2.0F) / static_cast<float>(length);
    return (in[0][index] - mean) / std::sqrt(variance + epsilon) * read(in[1], at) +
           (in.size() > 2 ? read(in[2], at) : 0);
  }
};

}  // namespace example
