// Paddle refuses to put an operator in a static program with a type for which it has no kernel on any device.
#include "common.h"

// Says that a GPU has this kernel. Nothing can run it.
extern "C" void declare(const char* name, bool bfloat16) {
  const auto type = bfloat16 ? phi::DataType::BFLOAT16 : phi::DataType::FLOAT16;
  phi::KernelFactory::Instance().kernels()[name][{phi::Backend::GPU, phi::DataLayout::ALL_LAYOUT, type}];
}
