import sys

import pytest

from ernie_pt.host import memory
from tests.support import run_python


@pytest.mark.parametrize(
    "line, hierarchy, name, unlimited",
    [("0::", "", "memory.max", "max"), ("4:memory:", "memory", "memory.limit_in_bytes", 2**63 - 4096)],
)
def test_a_jobs_limit_holds_for_the_tasks_below_it(tmp_path, line, hierarchy, name, unlimited):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/other\n{line}/job/task\n")
    for group, limit in (("job/task", unlimited), ("job", 5000), ("other", 7)):
        folder = tmp_path / "sys/fs/cgroup" / hierarchy / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{limit}\n")
    assert min(memory.cgroup_limits(tmp_path)) == 5000


UNDER_A_CAP = """
import resource
from ernie_pt.host import memory
resource.setrlimit(resource.{}, (300 << 20,) * 2)
left = memory.usable_bytes() - memory.resident_bytes()
bytes(left - (10 << 20))
try:
    bytes(left + (10 << 20))
except MemoryError:
    print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_what_a_ulimit_leaves_is_what_can_be_allocated(kind):
    assert run_python("-c", UNDER_A_CAP.format(kind)).stdout == "refused\n"
