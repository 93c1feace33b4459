"""Generate the JSON Schema of `params.yaml` from the settings classes, for use in editors."""

import json
import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from embedlab.kge.settings import MODEL_NAMES
from embedlab.pipeline.sections import ENTRY_NAME, SECTIONS, Section
from embedlab.project.run_settings import PROJECT_KEY, ProjectSettings, RunSettings
from embedlab.settings import COMMA_LIST, Settings

SCHEMA_FILE = "params.schema.json"
_RUN_KEYS = {key: {"$ref": f"#/$defs/{key}"} for key in RunSettings.model_fields}


class _ShorthandSchemaGenerator(GenerateJsonSchema):
    """A schema generator that also accepts the shorthands that settings allow.

    These are a comma-separated string for a list, and a number for a string.
    """

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["function"]["function"] is COMMA_LIST.func:
            return {"anyOf": [*full.get("anyOf", [full]), {"type": "string"}]}
        return full

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        numbers = {"type": ["string", "number"]} if schema.get("coerce_numbers_to_str") else {}
        return super().str_schema(schema) | numbers

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    """Return the content of `params.schema.json`."""
    definitions: dict[str, Any] = _schema_of(RunSettings)["properties"]
    entries = {name: _entry_schema(section, definitions) for name, section in SECTIONS.items()}
    # The `model` setting takes a built-in name in any case, or a custom `module:Class`.
    any_case = "|".join(_case_insensitive(name) for name in MODEL_NAMES)
    entries["kge"]["properties"]["model"]["anyOf"] = [
        {"enum": MODEL_NAMES},
        {"pattern": f"^({any_case}|.+:.+)$"},
    ]
    sections = {
        name: {
            "description": section.description,
            "type": "object",
            "propertyNames": _allowed_names(section),
            "additionalProperties": entries[name],
        }
        for name, section in SECTIONS.items()
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "embedlab's params.yaml",
        "type": "object",
        "properties": sections | {PROJECT_KEY: _schema_of(ProjectSettings)},
        "$defs": definitions,
    }
    text = json.dumps(schema, indent=1, ensure_ascii=False)
    # For brevity, put each object or list that contains no other on a single line.
    innermost = r"[{\[]\n[^{}\[\]]*\n *[}\]]"
    return re.sub(innermost, lambda match: re.sub(r"\n *", " ", match[0]), text) + "\n"


def _schema_of(settings: type[Settings]) -> dict[str, Any]:
    return settings.model_json_schema(schema_generator=_ShorthandSchemaGenerator)


def _case_insensitive(name: str) -> str:
    """Return a pattern that matches `name` in any case. JSON Schema has no flag for that."""
    return "".join(f"[{letter}{letter.upper()}]" for letter in name)


def _allowed_names(section: Section) -> dict[str, Any]:
    if section.names:
        return {"enum": section.names}
    return {"pattern": f"^{ENTRY_NAME.pattern}$"}


def _entry_schema(section: Section, definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of one entry of a section, and add the types it uses to `definitions`."""
    settings = _schema_of(section.settings)
    definitions |= settings.get("$defs", {})
    one_or_several = {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1}
    inputs = {
        key: {"description": section.describe_input(key).capitalize() + "."}
        | (one_or_several if section.takes_list(key) else {"type": "string"})
        for key in section.inputs
    }
    return {
        "type": "object",
        "properties": inputs | settings["properties"] | _RUN_KEYS,
        "required": list(inputs),
        "additionalProperties": False,
    }
