"""The manual against the product."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from embedlab.jobs.schema import SCHEMA_FILE, schema_text
from kge.graphs import write_shop

DOCS = Path(__file__).parents[1] / "docs"


def test_the_settings_page_is_current():
    page = runpy.run_path(str(DOCS / "make_settings.py"))["page"]()
    assert (DOCS / "settings.md").read_text() == page, "run: python docs/make_settings.py"


def test_the_checkouts_schema_is_current():
    text = (DOCS.parent / SCHEMA_FILE).read_text(encoding="utf-8")
    assert text == schema_text(), "run: python docs/make_settings.py"


@pytest.fixture
def own_model(workdir, monkeypatch):
    source = re.search(
        r"```python\n(# my_models.py.*?)```", (DOCS / "training.md").read_text(), re.S
    )[1]
    (workdir / "my_models.py").write_text(source + "open('imported', 'w').close()\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "my_models:" + re.search(r"class (\w+)", source)[1]
    sys.modules.pop("my_models", None)


def test_the_manuals_own_model_trains_compiled_and_is_imported_only_on_request(
    own_model, embedlab, workdir
):
    write_shop(workdir / "shop.tsv")
    trained = embedlab(
        f"kge train shop.tsv --out m --engine compiled --json --model {own_model}"
    ).json
    assert trained["metrics"]["test/mrr"] > 0.3

    del sys.modules["my_models"]
    (workdir / "imported").unlink()
    refused = embedlab("kge predict m --head Person::1 --relation buys")
    assert (refused.status, "--model-class" in refused.err) == (1, True)
    assert not (workdir / "imported").exists()
    scored = embedlab(f"kge evaluate m shop.tsv --json --model-class {own_model}").json
    assert scored["metrics"]["test/mrr"] == trained["metrics"]["test/mrr"]
