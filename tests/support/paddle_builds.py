"""A folder that looks as if pip had installed some builds of Paddle there."""

PACKAGE = """
import sys
from unittest.mock import MagicMock
for name in ("nn", "nn.functional", "distributed"):
    sys.modules[f"paddle.{name}"] = MagicMock()
def __getattr__(name):
    return MagicMock()
"""


def install(folder, **versions):
    (folder / "paddle").mkdir(parents=True)
    (folder / "paddle" / "__init__.py").write_text(PACKAGE)
    for name, version in versions.items():
        (folder / f"{name}-{version}.dist-info").mkdir()
        (folder / f"{name}-{version}.dist-info" / "METADATA").write_text(
            f"Name: {name}\nVersion: {version}\n"
        )
    return folder
