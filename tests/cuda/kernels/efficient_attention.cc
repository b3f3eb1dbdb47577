// memory_efficient_attention, after the files of that name in paddle/phi/kernels/fusion/cutlass/, and
// kernel_forward.h and kernel_backward.h in the folder of that name.
#include "attention.h"

namespace {

// Finds a head in [rows, length, heads, width].
Matrix matrix(const Tensor& tensor, int64_t row, int64_t head) {
  const int64_t length = tensor.dims()[1], heads = tensor.dims()[2], width = tensor.dims()[3];
  require(width % 8 == 0, "head widths that are multiples of 8");
  return {floats(tensor) + (row * length * heads + head) * width, heads * width, width};
}

struct Padded {
  const Tensor &query, &key, &value;
  const MaybeTensor& bias;
  float scale;
  bool causal;
  Dropout dropout;

  // Calls visit with each head, its row and its number.
  template <typename Visit>
  void each_head(Visit visit) const {
    const int64_t rows = query.dims()[0], length = query.dims()[1], heads = query.dims()[2];
    const int64_t keys = key.dims()[1];
    require(scale > 0, "a scale of ours, since its own is by the padded width");
    require(!bias || bias->dims() == phi::DDim({rows, heads, length, keys}), "a bias for each row and head");
    require(!bias || keys % 8 == 0, "a bias whose rows are aligned");
    for (int64_t index = 0; index < rows * heads; index++) {
      const int64_t row = index / heads, head = index % heads;
      visit(Head{matrix(query, row, head), matrix(key, row, head), matrix(value, row, head), length, scale, causal,
                 bias ? floats(*bias) + index * length * keys : nullptr, {dropout.rate, dropout.seed + index}, keys},
            row, head);
    }
  }
};

}  // namespace

template <typename T, typename Context>
void Efficient(const Context& context, const Tensor& query, const Tensor& key, const Tensor& value,
               const MaybeTensor& bias, const MaybeTensor& bounds, const MaybeTensor& key_bounds,
               const MaybeTensor& diagonal, const MaybeTensor& key_lengths, const phi::Scalar& longest,
               const phi::Scalar& longest_keys, bool causal, double rate, float scale, bool is_test, Tensor* out,
               Tensor* log_sums, Tensor* seed) {
  // With bounds, the forward pass places a head's random numbers as if it had no keys. The backward pass does not.
  require(!bounds, "padded rows, for its two passes to draw the same dropout mask");
  require(!is_test, "training mode, to keep what its backward pass reads");
  zeros<float>(context, log_sums);
  zeros<T>(context, out);
  const Padded rows{query, key, value, bias, scale, causal, {rate, new_seed(context, seed)}};
  rows.each_head([&](const Head& head, int64_t row, int64_t number) { head.forward(matrix(*out, row, number)); });
}

template <typename T, typename Context>
void EfficientGrad(const Context& context, const Tensor& query, const Tensor& key, const Tensor& value,
                   const MaybeTensor& bias, const MaybeTensor& bounds, const MaybeTensor& key_bounds,
                   const Tensor& out, const Tensor& log_sums, const Tensor& seed, const Tensor& out_grad,
                   const phi::Scalar& longest, const phi::Scalar& longest_keys, bool causal, double rate,
                   float scale, Tensor* query_grad, Tensor* key_grad, Tensor* value_grad, Tensor* bias_grad) {
  require(query_grad && key_grad && value_grad, "gradients for queries, keys and values, which it always writes");
  require(!bias_grad || !causal, "a mask in place of its causal mode, which leaves part of a bias's gradient unset");
  float* bias_grads = zeros<T>(context, bias_grad);
  const int64_t heads = query.dims()[2], scores = query.dims()[1] * key.dims()[1];
  for (Tensor* grad : {query_grad, key_grad, value_grad}) zeros<T>(context, grad);
  const Padded rows{query, key, value, bias, scale, causal, {rate, uint64_t(*seed.data<int64_t>())}};
  rows.each_head([&](const Head& head, int64_t row, int64_t number) {
    auto part = [&](const Tensor& tensor) { return matrix(tensor, row, number); };
    head.backward(part(out), part(out_grad), {part(*query_grad), part(*key_grad), part(*value_grad)},
                  bias_grads ? bias_grads + (row * heads + number) * scores : nullptr);
  });
}

PD_REGISTER_KERNEL(memory_efficient_attention, CPU, ALL_LAYOUT, Efficient, float) {}
PD_REGISTER_KERNEL(memory_efficient_attention_grad, CPU, ALL_LAYOUT, EfficientGrad, float) {}
