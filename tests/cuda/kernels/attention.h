// The arithmetic of both attention kernels, for one head of one row.
#pragma once

#include <algorithm>
#include <numeric>

#include "common.h"

// A [tokens, width] part of a larger array.
struct Matrix {
  float* data;
  int64_t stride, width;

  float* operator[](int64_t token) const { return data + token * stride; }
};

inline float dot(const Matrix& a, int64_t i, const Matrix& b, int64_t j) {
  return std::inner_product(a[i], a[i] + a.width, b[j], 0.0);
}

inline void add(const Matrix& to, int64_t i, float factor, const Matrix& from, int64_t j) {
  for (int64_t column = 0; column < to.width; column++) to[i][column] += factor * from[j][column];
}

struct Head {
  Matrix query, key, value;
  int64_t length;
  float scale;
  bool causal;
  const float* bias;  // [length, keys], or null
  Dropout dropout;
  int64_t keys = length;

  // Calls visit with each query, key, softmax weight and dropout factor.
  template <typename Visit>
  void each_weight(Visit visit) const {
    for (int64_t i = 0; i < length; i++) {
      std::vector<double> weights(causal ? i + 1 : keys);
      for (size_t j = 0; j < weights.size(); j++)
        weights[j] = dot(query, i, key, j) * scale + (bias ? bias[i * keys + j] : 0);
      const double largest = *std::max_element(weights.begin(), weights.end());
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - largest);
      for (size_t j = 0; j < weights.size(); j++) visit(i, j, weights[j] / total, dropout.factor(i * keys + j));
    }
  }

  void forward(const Matrix& out) const {
    each_weight([&](int64_t i, int64_t j, double weight, float kept) { add(out, i, weight * kept, value, j); });
  }

  void backward(const Matrix& out, const Matrix& out_grad, const Head& grads, float* bias_grad = nullptr) const {
    each_weight([&](int64_t i, int64_t j, double weight, float kept) {
      const float score_grad = weight * scale * (kept * dot(out_grad, i, value, j) - dot(out_grad, i, out, i));
      if (bias_grad) bias_grad[i * keys + j] = score_grad / scale;
      add(grads.query, i, score_grad, key, j);
      add(grads.key, j, score_grad, query, i);
      add(grads.value, j, weight * kept, out_grad, i);
    });
  }
};

inline float* floats(const Tensor& tensor) {
  require(tensor.meta().is_contiguous(), "contiguous inputs");
  return const_cast<float*>(tensor.data<float>());
}

// Draws a seed, and stores it for the backward pass.
template <typename Context>
uint64_t new_seed(const Context& context, Tensor* stored) {
  stored->Resize({2});
  return zeros<int64_t>(context, stored)[0] = Dropout::draw(context, 0).seed;
}
