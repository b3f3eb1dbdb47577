// flash_attn_varlen_qkvpacked, after paddle/phi/kernels/gpu/flash_attn_kernel.cu and flash_attn_grad_kernel.cu,
// and csrc/capi/flash_attn.cu of PaddlePaddle/flash-attention. The real one takes only half precision.
#include "attention.h"

namespace {

struct Packed {
  const Tensor& bounds;
  int64_t longest;
  float scale, rate;
  bool causal, padded;
  uint64_t seed;

  // Calls visit with the number of each row and head.
  template <typename Visit>
  void each_head(const Tensor& qkv, Visit visit) const {
    require(qkv.dims().size() == 4 && qkv.dims()[1] == 3, "an input of [tokens, 3, heads, width]");
    require(qkv.dims()[3] % 8 == 0 && qkv.dims()[3] <= 256, "a head width that is a multiple of 8, up to 256");
    require(!padded, "varlen_padded=False for rows that lie end to end");
    require(bounds.dtype() == phi::DataType::INT32, "int32 bounds");
    require(start(bounds.numel() - 1) == qkv.dims()[0], "bounds that end at the last token");
    for (int64_t row = 0; row + 1 < bounds.numel(); row++) {
      require(start(row + 1) - start(row) <= longest, "no row over the longest that it was told");
      for (int64_t head = 0; head < qkv.dims()[2]; head++) visit(row, head);
    }
  }

  int64_t start(int64_t row) const { return bounds.data<int32_t>()[row]; }

  // Finds a head in [tokens, heads, width], or in one part of [tokens, 3, heads, width].
  Matrix matrix(const Tensor& tensor, int64_t row, int64_t head, int64_t part = 0) const {
    const int rank = tensor.dims().size();
    const int64_t heads = tensor.dims()[rank - 2], width = tensor.dims()[rank - 1];
    const int64_t stride = tensor.numel() / tensor.dims()[0];
    return {floats(tensor) + start(row) * stride + (part * heads + head) * width, stride, width};
  }

  Head head(const Tensor& qkv, int64_t row, int64_t number) const {
    const Dropout dropout{rate, seed + row * qkv.dims()[2] + number};
    auto part = [&](int64_t index) { return matrix(qkv, row, number, index); };
    return {part(0), part(1), part(2), start(row + 1) - start(row), scale, causal, nullptr, dropout};
  }
};

}  // namespace

template <typename T, typename Context>
void Flash(const Context& context, const Tensor& qkv, const Tensor& bounds, const Tensor& key_bounds,
           const MaybeTensor& fixed_seed, const MaybeTensor& mask, const phi::Scalar& longest,
           const phi::Scalar& longest_keys, float scale, float rate, bool causal, bool return_softmax,
           bool is_test, const std::string& generator, bool padded, Tensor* out, Tensor* softmax,
           Tensor* log_sums, Tensor* seed) {
  require(!fixed_seed && !mask && !return_softmax && !is_test, "settings that this stand-in has");
  const Packed rows{bounds, longest.to<int64_t>(), scale, rate, causal, padded, new_seed(context, seed)};
  log_sums->Resize({1});
  zeros<float>(context, log_sums);
  zeros<T>(context, out);
  rows.each_head(qkv, [&](int64_t row, int64_t head) {
    rows.head(qkv, row, head).forward(rows.matrix(*out, row, head));
  });
}

template <typename T, typename Context>
void FlashGrad(const Context& context, const Tensor& qkv, const Tensor& bounds, const Tensor& key_bounds,
               const Tensor& out, const Tensor& log_sums, const Tensor& seed, const MaybeTensor& mask,
               const Tensor& out_grad, const phi::Scalar& longest, const phi::Scalar& longest_keys, float scale,
               float rate, bool causal, bool padded, Tensor* qkv_grad) {
  require(qkv.dims()[3] <= 192, "heads of at most 192 for a backward pass on compute capability 8.6 and 8.9");
  const Packed rows{bounds, longest.to<int64_t>(), scale, rate, causal, padded, uint64_t(*seed.data<int64_t>())};
  if (!zeros<T>(context, qkv_grad)) return;
  rows.each_head(qkv, [&](int64_t row, int64_t head) {
    const Head grads = rows.head(*qkv_grad, row, head);
    rows.head(qkv, row, head).backward(rows.matrix(out, row, head), rows.matrix(out_grad, row, head), grads);
  });
}

PD_REGISTER_KERNEL(flash_attn_varlen_qkvpacked, CPU, ALL_LAYOUT, Flash, float) {}
PD_REGISTER_KERNEL(flash_attn_varlen_qkvpacked_grad, CPU, ALL_LAYOUT, FlashGrad, float) {}
