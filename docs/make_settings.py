"""Writes settings.md and params.schema.json from the code: python docs/make_settings.py"""

import json
from pathlib import Path

from embedlab.jobs.kge_settings import KgeEvaluateSettings
from embedlab.jobs.schema import SCHEMA_FILE, schema_text
from embedlab.jobs.sections import SECTIONS
from embedlab.jobs.tagger_settings import TaggerEvaluateSettings
from embedlab.tagger.settings import TagSettings
from embedlab.vectors.settings import SimilarSettings

WITHOUT_SECTION = {
    "kge evaluate": KgeEvaluateSettings,
    "tagger evaluate": TaggerEvaluateSettings,
    "tagger tag": TagSettings,
    "vectors similar": SimilarSettings,
}

INTRODUCTION = """\
# Settings

Give a setting in `params.yaml`, as `-S key=value`, or by its flag if `--help` lists one. \
Where no default is shown, the setting is off or is worked out from the data. \
`make_settings.py` writes this page from the code.
"""


def table(title, schema, shown_before):
    """A command that also takes an earlier one's settings refers to them."""
    shared = {
        name: earlier for name, earlier in shown_before.items() if issubclass(schema, earlier)
    }
    lines = [f"## {title}", ""]
    if shared:
        lines += [f"Those of {' and '.join(shared)}, for data that is not yet prepared, and:", ""]
    lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
    for key, field in schema.model_fields.items():
        if not any(key in earlier.model_fields for earlier in shared.values()):
            default = "" if field.default is None else f"`{json.dumps(field.default)}`"
            lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"


def page():
    schemas = {f"`{name}`": section.settings for name, section in SECTIONS.items()}
    schemas |= {f"`{command}`": schema for command, schema in WITHOUT_SECTION.items()}
    parts, shown = [INTRODUCTION], {}
    for title, schema in schemas.items():
        if schema.model_fields:
            parts.append(table(title, schema, shown))
            shown[title] = schema
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
    (Path(__file__).parents[1] / SCHEMA_FILE).write_text(schema_text(), encoding="utf-8")
