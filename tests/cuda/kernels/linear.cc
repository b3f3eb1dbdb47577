// fused_gemm_epilogue, after paddle/phi/kernels/funcs/fused_gemm_epilogue.h.
#include "common.h"

namespace {

struct Sizes {
  int64_t rows, inputs, outputs;
  bool transposed;

  Sizes(const Tensor& x, const Tensor& weight, bool transposed) : transposed(transposed) {
    inputs = weight.dims()[transposed ? 1 : 0];
    outputs = weight.dims()[transposed ? 0 : 1];
    rows = x.numel() / inputs;
  }

  // Calls visit with the offsets in x, the weight and the output of each product.
  template <typename Visit>
  void each_product(Visit visit) const {
    for (int64_t row = 0; row < rows; row++)
      for (int64_t in = 0; in < inputs; in++)
        for (int64_t out = 0; out < outputs; out++)
          visit(row * inputs + in, transposed ? out * inputs + in : in * outputs + out, row * outputs + out);
  }
};

}  // namespace

template <typename T, typename Context>
void Linear(const Context& context, const Tensor& x, const Tensor& weight, const Tensor& bias, bool transposed_x,
            bool transposed, const std::string& activation, Tensor* out, Tensor* reserve) {
  require(!transposed_x && activation == "none", "settings that this stand-in has");
  Sizes sizes(x, weight, transposed);
  require(!transposed || sizes.outputs % 8 == 0, "a multiple of 8 words, to reach the tensor cores");
  const T *xs = x.data<T>(), *weights = weight.data<T>(), *biases = bias.data<T>();
  T* outs = zeros<T>(context, out);
  for (int64_t at = 0; at < out->numel(); at++) outs[at] = biases[at % sizes.outputs];
  sizes.each_product([&](int64_t i, int64_t w, int64_t o) { outs[o] += xs[i] * weights[w]; });
}

template <typename T, typename Context>
void LinearGrad(const Context& context, const Tensor& x, const Tensor& weight, const MaybeTensor& reserve,
                const Tensor& out_grad, bool transposed_x, bool transposed, const std::string& activation,
                Tensor* x_grad, Tensor* weight_grad, Tensor* bias_grad) {
  Sizes sizes(x, weight, transposed);
  // The bias's gradient is an epilogue of the weight's product. Without that, it is silently left out.
  require(!bias_grad || weight_grad, "the weight's gradient, to give the bias's");
  // NVIDIA's nvmath-python records this limit of cuBLASLt before 12.3.4, in epilog_protocol.py.
  require(!bias_grad || sizes.rows > 1, "more than one row, to give the bias's gradient");
  const T *xs = x.data<T>(), *weights = weight.data<T>(), *grads = out_grad.data<T>();
  if (T* sums = zeros<T>(context, x_grad))
    sizes.each_product([&](int64_t i, int64_t w, int64_t o) { sums[i] += grads[o] * weights[w]; });
  if (T* sums = zeros<T>(context, weight_grad))
    sizes.each_product([&](int64_t i, int64_t w, int64_t o) { sums[w] += grads[o] * xs[i]; });
  if (T* sums = zeros<T>(context, bias_grad))
    for (int64_t at = 0; at < out_grad.numel(); at++) sums[at % sizes.outputs] += grads[at];
}

PD_REGISTER_KERNEL(fused_gemm_epilogue, CPU, ALL_LAYOUT, Linear, float) {}
PD_REGISTER_KERNEL(fused_gemm_epilogue_grad, CPU, ALL_LAYOUT, LinearGrad, float) {}
