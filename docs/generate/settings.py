"""Generates docs/reference/settings.md from the descriptions in the settings classes."""

import json

from docs.generate.markdown import table
from embedlab.jobs.arrays.settings import ArraysPredictSettings
from embedlab.jobs.kge.settings import KgeEvaluateSettings
from embedlab.jobs.promotion.settings import PromoteSettings
from embedlab.jobs.tagger.settings import TaggerEvaluateSettings, TaggerSuggestSettings
from embedlab.pipeline.sections import SECTIONS
from embedlab.project.run_settings import PROJECT_KEY, ProjectSettings, RunSettings
from embedlab.vectors.settings import SimilarSettings

SCHEMAS = {name: section.settings for name, section in SECTIONS.items()} | {
    "kge evaluate": KgeEvaluateSettings,
    "tagger evaluate": TaggerEvaluateSettings,
    "tagger suggest": TaggerSuggestSettings,
    "vectors similar": SimilarSettings,
    "arrays predict": ArraysPredictSettings,
    "runs promote": PromoteSettings,
}
"""The settings class of each section of `params.yaml`, and of each command that has no section."""

INTRODUCTION = """\
# Settings

This page lists the settings of each section of [`params.yaml`](../guides/pipeline.md#paramsyaml), \
and then those of the commands that have no section.

You can give a setting in `params.yaml`, with `-S key=value`, or with its [flag](commands.md) if \
it has one. If no default is shown, the setting is off by default or is inferred from the data.
"""


def page():
    """Return the Markdown text of the page."""
    parts, shown = [INTRODUCTION], {}
    for title, schema in SCHEMAS.items():
        if schema.model_fields:
            parts += _section(title, schema, shown)
            shown[title] = schema
    parts += ["## Every entry\n", _table(RunSettings.model_fields)]
    parts += [f"## `{PROJECT_KEY}`\n", f"{ProjectSettings.__doc__}\n"]
    return "\n".join([*parts, _table(ProjectSettings.model_fields)])


def _section(title, schema, shown_before):
    """Yield the Markdown blocks for one settings class.

    Settings that it inherits from a class in `shown_before` are not repeated.
    """
    yield f"## `{title}`\n"
    fields = dict(schema.model_fields)
    for name, earlier in shown_before.items():
        if issubclass(schema, earlier):
            yield (
                f"For data that is not yet prepared, the settings of `{name}` apply too. "
                "The other settings are:\n"
            )
            fields = {k: field for k, field in fields.items() if k not in earlier.model_fields}
    yield _table(fields)


def _table(fields):
    rows = []
    for key, field in fields.items():
        default = "" if field.default is None else f"`{json.dumps(field.default)}`"
        rows.append([f"`{key}`", default, field.description])
    return table(["Setting", "Default", "Meaning"], rows)
