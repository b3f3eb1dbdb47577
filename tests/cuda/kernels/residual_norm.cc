// fused_bias_dropout_residual_layer_norm, after the two files of that name in paddle/phi/kernels/fusion/gpu/.
#include "common.h"

template <typename T, typename Context>
void ResidualNorm(const Context& context, const Tensor& x, const Tensor& residual, const MaybeTensor& bias,
                  const MaybeTensor& scale, const MaybeTensor& shift, float rate, bool is_test, bool fixed_seed,
                  int seed, const std::string& mode, float epsilon, Tensor* out, Tensor* sum, Tensor* mask,
                  Tensor* mean, Tensor* variance) {
  require(!is_test, "training mode, to keep its mask");
  require(!fixed_seed && mode == "upscale_in_train", "settings that this stand-in has");
  const int64_t width = scale->numel(), rows = x.numel() / width;
  const T *xs = x.data<T>(), *residuals = residual.data<T>(), *biases = bias->data<T>();
  const T *scales = scale->data<T>(), *shifts = shift->data<T>();
  T *outs = zeros<T>(context, out), *sums = zeros<T>(context, sum);
  T *means = zeros<T>(context, mean), *variances = zeros<T>(context, variance);
  uint8_t* kept = zeros<uint8_t>(context, mask);
  const Dropout dropout = Dropout::draw(context, rate);

  for (int64_t row = 0; row < rows; row++) {
    const int64_t start = row * width, end = start + width;
    for (int64_t at = start; at < end; at++) {
      kept[at] = dropout.factor(at) != 0;
      sums[at] = residuals[at] + (xs[at] + biases[at - start]) * dropout.factor(at);
      means[row] += sums[at] / width;
    }
    for (int64_t at = start; at < end; at++) variances[row] += std::pow(sums[at] - means[row], 2) / width;
    const T spread = std::sqrt(variances[row] + epsilon);
    for (int64_t at = start; at < end; at++)
      outs[at] = (sums[at] - means[row]) / spread * scales[at - start] + shifts[at - start];
  }
}

template <typename T, typename Context>
void ResidualNormGrad(const Context& context, const Tensor& x, const Tensor& residual, const MaybeTensor& bias,
                      const MaybeTensor& scale, const MaybeTensor& shift, const Tensor& mean,
                      const Tensor& variance, const Tensor& sum, const Tensor& mask, const Tensor& out_grad,
                      float rate, bool is_test, bool fixed_seed, int seed, const std::string& mode, float epsilon,
                      Tensor* x_grad, Tensor* residual_grad, Tensor* bias_grad, Tensor* scale_grad,
                      Tensor* shift_grad) {
  require(x_grad && residual_grad, "gradients for both inputs, which it allocates without a check for null");
  const int64_t width = scale->numel(), rows = out_grad.numel() / width;
  const T *grads = out_grad.data<T>(), *sums = sum.data<T>(), *scales = scale->data<T>();
  const uint8_t* kept = mask.data<uint8_t>();
  T *x_grads = zeros<T>(context, x_grad), *residual_grads = zeros<T>(context, residual_grad);
  T *bias_grads = zeros<T>(context, bias_grad), *scale_grads = zeros<T>(context, scale_grad);
  T* shift_grads = zeros<T>(context, shift_grad);

  for (int64_t row = 0; row < rows; row++) {
    const int64_t start = row * width;
    const T spread = std::sqrt(variance.data<T>()[row] + epsilon), centre = mean.data<T>()[row];
    auto normal = [&](int64_t column) { return (sums[start + column] - centre) / spread; };
    auto normal_grad = [&](int64_t column) { return grads[start + column] * scales[column]; };
    T mean_grad = 0, spread_grad = 0;
    for (int64_t column = 0; column < width; column++) {
      mean_grad += normal_grad(column) / width;
      spread_grad += normal_grad(column) * normal(column) / width;
    }
    for (int64_t column = 0, at = start; column < width; column++, at++) {
      residual_grads[at] = (normal_grad(column) - mean_grad - normal(column) * spread_grad) / spread;
      x_grads[at] = kept[at] * residual_grads[at] / (1 - rate);
      if (bias_grads) bias_grads[column] += x_grads[at];
      if (scale_grads) scale_grads[column] += grads[at] * normal(column);
      if (shift_grads) shift_grads[column] += grads[at];
    }
  }
}

PD_REGISTER_KERNEL(fused_bias_dropout_residual_layer_norm, CPU, ALL_LAYOUT, ResidualNorm, float) {}
PD_REGISTER_KERNEL(fused_bias_dropout_residual_layer_norm_grad, CPU, ALL_LAYOUT, ResidualNormGrad, float) {}
