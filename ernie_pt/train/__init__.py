"""The one training loop. It knows nothing of models or jobs."""

from ernie_pt.host import paddle_build

paddle_build.require_usable()
