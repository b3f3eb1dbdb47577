"""The operators that models are made of, plain and fused, and the device that they run on."""

from ernie_pt.host import paddle_build

paddle_build.require_usable()
