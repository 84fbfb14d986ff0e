"""The manual's build, on a few small pages. `make docs` builds the real ones."""

import pytest

from tabletop import ROOT, run_python

HOME = "# Home\n\n## Start here\n\n| page |\n|---|\n| [A page](guides/page.md) |\n"


@pytest.fixture
def build(tmp_path):
    def build(**pages):
        (guides := tmp_path / "docs/guides").mkdir(parents=True)
        (docs := guides.parent).joinpath("index.md").write_text(HOME)
        (tmp_path / "example.py").write_text("print('<b>')\n")
        for name, text in pages.items():
            (guides / f"{name}.md").write_text(text)
        sphinx = ["-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs"]
        return run_python(*sphinx, docs, tmp_path / "site")

    return build


@pytest.mark.slow
def test_links_to_source_and_docstrings_become_part_of_the_site(build, tmp_path):
    text = "[It](../../example.py) is [here](../index.md#start-here)."
    result = build(page=f"# Page\n\n{text}\n\n<!-- automodule:: dicegym.train -->\n")
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "site/guides/page.html").read_text("utf-8")
    assert 'href="../source/example.py.html"' in page and 'id="dicegym.train.IPPO"' in page
    assert "&lt;b&gt;" in (tmp_path / "site/source/example.py.html").read_text("utf-8")


def test_each_fault_is_named_and_fails_the_build(build):
    faults = ["[a](lost.md)", "[b](../index.md#no-such)", "[c](#nor-this)", "[d](../../gone.py)"]
    faults += ["![e](gone.png)", "![f](https://example.invalid/remote.png)"]
    result = build(page="# Page\n\n" + "\n\n".join(faults), unlisted="# Unlisted\n")
    assert result.returncode == 1
    for name in ("lost", "no-such", "nor-this", "gone.py", "gone.png", "remote.png", "unlisted"):
        assert name in result.stderr
