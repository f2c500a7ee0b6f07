"""What can be checked of the manual without a cluster."""

import os
import re
from collections import Counter

import pytest

import guides
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE))
    return {f"{name}-{index}" if index else name for name, count in names.items() for index in range(count)}


def links(page):
    """The relative ones, each as the file and the anchor that it leads to."""
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def test_every_link_resolves():
    broken = [f"{page.relative_to(ROOT)}: {target}#{anchor}" for page in PAGES for target, anchor in links(page)
              if not target.exists() or (anchor and anchor not in anchors(target))]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()


def test_every_command_of_every_guide_is_run():
    index, *listed = guides.pages()
    assert sorted([index, *listed]) == sorted(index.parent.glob("*.md"))
    for page in listed:
        text = page.read_text()
        assert not re.search(r"^ *```(sh|bash|shell)$", text, re.MULTILINE), f"{page}: only console blocks are run"
        assert 0 < len(guides.steps(page)) == len(re.findall(r"^ *\$ ", text, re.MULTILINE)), page


@pytest.mark.parametrize("shown, printed, same", [
    ("job/a   Running   3s", "job/a Running 1m12s", True),
    ("job/a   Running   3s", "job/a Pending 3s", False),
    ("[worker1/a-x7cxv/main]", "[worker1/a-z6nht/main]", True),
    ("[worker1/a-x7cxv/main]", "[worker2/a-x7cxv/main]", False),
    ("first\n...\nlast", "first\nsecond\nthird\nlast", True),
    ("needs 12 ...", "needs 12 GPUs", True),
    ("needs 12 ...", "needs 12 GPUs\nand more", False),
    ("", "Warning: something new", False),
])
def test_only_what_varies_may_differ_from_a_guide(shown, printed, same):
    assert guides.matches(shown, printed) == same


@pytest.mark.parametrize("command, shown", [("echo other", "shown\n"), ("echo shown; false", "shown\n"),
                                            ("echo error: no", "error: no\n")])
def test_a_step_fails_on_other_output_or_another_exit_status(command, shown):
    with pytest.raises(AssertionError, match="guide.md:1"):
        guides.Step("guide.md:1", command, shown).run(os.environ)
