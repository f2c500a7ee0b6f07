"""The check of the sources' structure, on small trees that break its rules."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[3] / "hack/structure.py"


def calling(name, callee):
    return f"void {name}(void)\n{{\n    {callee}();\n}}\n"


@pytest.mark.parametrize("sources, complaint", [
    ({"fit/a.c": calling("a", "b"), "quota/b.c": calling("b", "free") + "/* a() struct x { */"}, None),
    ({"fit/a.c": calling("a", "free"), "quota/b.c": calling("b", "a")}, "in a later layer"),
    ({"fit/a.c": calling("a", "b"), "fit/b.c": calling("b", "a")}, "in a circle"),
    ({"fit/a.c": "struct x {\n};", "fit/b.h": "enum x {\n};"}, "the tag x is defined in"),
])
def test_a_broken_rule_is_named(tmp_path, sources, complaint):
    for name, text in sources.items():
        path = tmp_path / "manager/scheduler" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    run = subprocess.run([sys.executable, CHECK], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == bool(complaint), run.stderr
    assert (complaint or "") in run.stderr
