"""The manual stays true: its examples run, its links lead somewhere, and it covers the public names."""

import re

import pytest
from support import ROOT, python

import miopen_py as mi

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.vgpu
@pytest.mark.once
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    python(code="\n".join(examples(page)), cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_api_page_names_everything_public():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    assert set(mi.__all__) - words == set()


@pytest.mark.vgpu
@pytest.mark.once
def test_the_support_table_is_current(tmp_path):
    page = python(ROOT / "docs/support.py", env={"VGPU_ARCH": "gfx942", "MIOPEN_USER_DB_PATH": tmp_path}).stdout
    assert page == (ROOT / "docs/support.md").read_text()


@pytest.mark.once
def test_the_table_of_faults_is_current():
    assert python(ROOT / "docs/faults.py").stdout == (ROOT / "docs/faults.md").read_text()
