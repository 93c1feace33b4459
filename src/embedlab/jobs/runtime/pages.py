"""Fill in the HTML pages that jobs attach to their runs."""

from pathlib import Path
from typing import Any

import jinja2


def write_page(template: str, path: Path, **values: Any) -> None:
    """Fill in the page at `jobs/<template>`. Autoescaping keeps users' text text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    path.write_text(environment.get_template(template).render(**values), encoding="utf-8")
