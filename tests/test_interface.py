"""Every released name, argument and flag is still there.

To record additions: `python -m tests.test_interface`. It never drops a line.
"""

import contextlib
import inspect
import io
import re
from importlib import import_module

import ernie_pt
from ernie_pt.cli.flags import parse_flags
from ernie_pt.cli.main import COMMANDS
from tests.support import STORED

RELEASED = STORED / "interface.txt"


def flags_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        parse_flags(
            import_module(f"ernie_pt.cli.{command.replace('-', '_')}").Options, ["--help"], None, None
        )
    # An option's own line starts with it or with its short form. The explanation is indented further.
    lines = re.findall(r"^[│|]? {1,2}(-\S.*?)(?: {2}|$)", shown.getvalue(), re.MULTILINE)
    return {f"{command} {flag}" for line in lines for flag in re.findall(r"--\w[\w-]*", line)}


def call_of(name, function):
    """A positional argument is listed with its place, and one that may be left out with `=`."""
    entries = {name}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        entries.add(f"{name}({each.name}{'' if each.default is each.empty else '='}){where}")
    return entries


def interface():
    entries = set().union(*map(flags_of, [*COMMANDS, "make_pretrain_data"]))
    for name in ernie_pt.__all__:
        value = getattr(ernie_pt, name)
        entries |= {name} if value is ernie_pt.InputError else call_of(name, value)
        ours = [kind for kind in getattr(value, "__mro__", []) if kind.__module__.startswith("ernie_pt")]
        for member in {member for kind in ours for member in vars(kind) if not member.startswith("_")}:
            found = getattr(value, member)
            if member in inspect.signature(value).parameters:  # a field's default
                continue
            entries |= call_of(f"{name}.{member}", found) if callable(found) else {f"{name}.{member}"}
    return entries


def test_nothing_released_has_gone_and_nothing_new_is_unlisted():
    found, released = interface(), set(RELEASED.read_text().splitlines())
    # An argument that had to be given may become optional.
    assert sorted(released - found - {each.replace("=)", ")") for each in found}) == [], (
        "users' programs depend on these"
    )
    assert sorted(found - released) == [], "run python -m tests.test_interface"


if __name__ == "__main__":
    RELEASED.write_text("\n".join(sorted(interface() | set(RELEASED.read_text().splitlines()))) + "\n")
