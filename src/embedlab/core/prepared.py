"""A source that a `prepare` command has already been through."""

from pathlib import Path

from embedlab.core import kinds
from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import kind_of
from embedlab.core.settings import Settings


def is_prepared(source: Path) -> bool:
    """Samples are outputs too, but they hold raw files."""
    return kind_of(source) not in (None, kinds.SAMPLE)


def refuse_preparing(folder: Path, settings: Settings, schema: type[Settings], group: str) -> None:
    """Refuse the settings of `schema`, which come too late. `encoding` may be for other files."""
    for key, field in schema.model_fields.items():
        if key != "encoding" and getattr(settings, key) != field.default:
            message = f"this is already prepared. Give `{key}` to `{group} prepare` instead."
            raise EmbedlabError(message, folder)
