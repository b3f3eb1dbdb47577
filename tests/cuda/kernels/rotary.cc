// fused_rotary_position_embedding, after fused_rope_kernel.cu, fused_rope_grad_kernel.cu and fused_rope_utils.h in
// paddle/phi/kernels/fusion/gpu/.
#include "attention.h"

namespace {

// Calls visit with each element of [rows, length, heads, width], its partner, and its cosine and signed sine.
template <typename Visit>
void each_turn(const Tensor& x, const MaybeTensor& sin, const MaybeTensor& cos, bool neighbours, Visit visit) {
  require(x.dims().size() == 4, "four axes");
  const int64_t length = x.dims()[1], heads = x.dims()[2], width = x.dims()[3], half = width / 2;
  require(x.dims()[0] <= 65535, "at most 65,535 rows, which are the second axis of its grid");
  require(width % 2 == 0, "heads of an even width");
  require(sin && cos, "tables, since its own angles suit only pairs of neighbours");
  for (const Tensor& table : {*sin, *cos}) {
    require(table.dtype() == x.dtype(), "tables in the type of the queries");
    require(table.dims() == phi::DDim({1, length, 1, width}), "tables as long as the row and as wide as a head");
  }
  for (int64_t at = 0; at < x.numel(); at++) {
    const int64_t column = at % width, angle = at / width / heads % length * width + column;
    const int64_t step = neighbours ? (column % 2 ? -1 : 1) : (column < half ? half : -half);
    visit(at, at + step, floats(*cos)[angle], step > 0 ? -floats(*sin)[angle] : floats(*sin)[angle]);
  }
}

}  // namespace

template <typename T, typename Context>
void Rotate(const Context& context, const Tensor& query, const MaybeTensor& key, const MaybeTensor& value,
            const MaybeTensor& sin, const MaybeTensor& cos, const MaybeTensor& positions, bool neighbours,
            bool time_major, float theta, Tensor* out, Tensor* key_out, Tensor* value_out) {
  require(!key && !value && !positions && !time_major, "settings that this stand-in has");
  T *xs = floats(query), *outs = zeros<T>(context, out);
  each_turn(query, sin, cos, neighbours, [&](int64_t at, int64_t partner, float cosine, float sine) {
    outs[at] = xs[at] * cosine + xs[partner] * sine;
  });
}

template <typename T, typename Context>
void RotateGrad(const Context& context, const MaybeTensor& sin, const MaybeTensor& cos, const MaybeTensor& positions,
                const Tensor& out_grad, const MaybeTensor& key_out_grad, const MaybeTensor& value_out_grad,
                bool neighbours, bool time_major, float theta, Tensor* grad, Tensor* key_grad, Tensor* value_grad) {
  require(grad && (!key_out_grad || key_grad) && (!value_out_grad || value_grad),
          "a gradient for each input, which it allocates without a check for null");
  T *incoming = floats(out_grad), *grads = zeros<T>(context, grad);
  each_turn(out_grad, sin, cos, neighbours, [&](int64_t at, int64_t partner, float cosine, float sine) {
    grads[at] += incoming[at] * cosine;
    grads[partner] += incoming[at] * sine;
  });
}

PD_REGISTER_KERNEL(fused_rotary_position_embedding, CPU, ALL_LAYOUT, Rotate, float) {}
PD_REGISTER_KERNEL(fused_rotary_position_embedding_grad, CPU, ALL_LAYOUT, RotateGrad, float) {}
