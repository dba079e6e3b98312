"""The examples of docs/agents.md work as they are written."""

import re
import shutil

from harness import REPO


def test_examples_run_in_order(own_box):
    box = own_box()
    examples = re.findall(r"```python\n(.*?)```", (REPO / "docs/agents.md").read_text(), re.DOTALL)
    assert len(examples) == 7
    shutil.copytree(REPO / "client/python/src/sandboxd", box.scratch / "sandboxd")
    script = box.write(box.scratch / "examples.py", "\n".join(examples))
    box.host(f"PATH={box.bin}:$PATH python3 {script}", timeout=120)

    assert [path.name for path in box.source.iterdir()] == ["VERSION"]
    box.sbxctl("apply")
    assert box.host(". src/add.sh; add 20 22").stdout == "42\n"
