// What the stand-ins share. Each is a slow CPU kernel under the name of one of Paddle's CUDA kernels, so that
// Paddle's own bindings, shape inference and autograd call it.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "paddle/phi/backends/cpu/cpu_context.h"
#include "paddle/phi/core/kernel_registry.h"

using Tensor = phi::DenseTensor;
using MaybeTensor = paddle::optional<Tensor>;

// States a precondition of the CUDA kernel.
inline void require(bool holds, const std::string& what) {
  // Any other kind of exception aborts the process in a backward pass.
  if (!holds) PADDLE_THROW(common::errors::InvalidArgument("the CUDA kernel needs %s", what));
}

// Allocates an output and fills it with zeros. Autograd passes null for a gradient that nothing needs.
template <typename T, typename Context>
T* zeros(const Context& context, Tensor* tensor) {
  if (!tensor) return nullptr;
  T* data = context.template Alloc<T>(tensor);
  std::fill(data, data + tensor->numel(), T(0));
  return data;
}

// A dropout mask that a backward pass can compute again from the seed.
struct Dropout {
  double rate;
  uint64_t seed;

  template <typename Context>
  static Dropout draw(const Context& context, double rate) {
    return {rate, (*context.GetGenerator()->GetCPUEngine())()};
  }

  float factor(uint64_t index) const {
    uint64_t bits = seed + index * 0x9E3779B97F4A7C15;
    for (int round = 0; round < 3; round++) bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93;
    return (bits >> 11) * 0x1p-53 < rate ? 0 : 1 / (1 - rate);
  }
};
