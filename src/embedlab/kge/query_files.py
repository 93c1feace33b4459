"""The files that a user asks a model with: queries, candidates and display names."""

from pathlib import Path

from embedlab.core.errors import EmbedlabError, suggest
from embedlab.core.tables import column_key, open_table, read_mapping
from embedlab.core.text import read_labels
from embedlab.kge.graph import Labels
from embedlab.kge.predicting import Query
from embedlab.kge.settings import AnswerSettings
from embedlab.kge.triple_files import PARTS, header_roles

_LABEL_HEADERS = "label labels entity entities id node candidate candidates"


def read_queries(path: Path, labels: Labels, encoding: str) -> list[Query]:
    """Rows of head, relation and tail. `?`, an empty cell or no such column asks for that part."""

    def is_header(names: list[str]) -> bool:
        named = set(PARTS) & set(header_roles(names))
        return len(named) >= min(len(names), 3) >= 2

    table = open_table(path, widths=[3], is_header=is_header, encoding=encoding)
    at = header_roles(table.header or PARTS)
    queries = []
    for line, cells in table.rows():
        head, relation, tail = (
            _label(cells[at[part]] if part in at else "", ids)
            for part, ids in zip(
                PARTS, (labels.entity_ids, labels.relation_ids, labels.entity_ids), strict=True
            )
        )
        queries.append(Query.of(labels, head, relation, tail, path, line))
    if not queries:
        raise EmbedlabError("found no queries.", path)
    return queries


def _label(cell: str, known: dict[str, int]) -> str | None:
    if cell in known:
        return cell
    return None if cell.strip() in ("", "?") else cell.strip()


def choose_candidates(settings: AnswerSettings, labels: Labels) -> str | list[str] | None:
    """The `candidates` setting as a type, or as the labels in its file."""
    name, path = settings.candidates, settings.files().get("candidates")
    if name is None or path is None:
        if name is not None and name not in labels.types:
            hint = suggest(name, labels.types) or " The model's graph has no such type."
            raise EmbedlabError(f"`candidates`: {name!r} is neither a type nor a file.{hint}")
        return name
    if name in labels.types:
        raise EmbedlabError(f"{name!r} is both a type and a file. For the file, write ./{name}.")
    return _read_candidates(path, labels, settings.encoding)


def _read_candidates(path: Path, labels: Labels, encoding: str) -> list[str]:
    """One entity a line, perhaps under a header."""
    found = []
    for place, (text, line) in enumerate(read_labels(path, encoding).items()):
        # A spreadsheet saves a single column with quotes around the cells that hold a comma.
        unquoted = text[1:-1].replace('""', '"') if text[0] == text[-1] == '"' else text.strip()
        label = text if text in labels.entity_ids else unquoted
        if place or label in labels.entity_ids or column_key(label) not in _LABEL_HEADERS.split():
            labels.entity(label, path, line)
            found.append(label)
    if not found:
        raise EmbedlabError("found no labels.", path)
    return found


def read_names(path: Path, labels: Labels, encoding: str) -> dict[str, str]:
    headers = (_LABEL_HEADERS, "name display_name title description")
    names = {label: name for _, label, name in read_mapping(path, encoding, headers=headers)}
    if names.keys().isdisjoint(labels.entities) and names.keys().isdisjoint(labels.relations):
        raise EmbedlabError("the first column holds none of the model's labels.", path)
    return names
