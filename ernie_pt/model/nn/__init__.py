"""The networks, as Paddle layers."""

from ernie_pt.host import paddle_build

paddle_build.require_usable()
