"""Sort a user's files into facts by split, false facts, id maps and tables of nodes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.io.splits import data_files, file_identity, given_splits, split_named, warn_of_skipped
from embedlab.io.tables import Table
from embedlab.kge.data.readers.formats.node_tables import has_edges, open_nodes
from embedlab.kge.data.readers.formats.obo import is_obo
from embedlab.kge.data.readers.formats.rdf import is_rdf
from embedlab.kge.data.readers.headers import named_parts
from embedlab.kge.data.readers.id_maps import find_id_maps, is_id_map
from embedlab.kge.data.settings import PrepareSettings

_FALSE_FACTS = re.compile(
    r"(?<![a-z])(negatives|negs?|negated)(?![a-z])"
    r"|(?<![a-z])(negative|false)[-_ ]?(facts|triples|edges|links|samples|examples|pairs|train"
    r"|valid|dev|test|interactions|associations|instances|data|set|\d|\.|$)"
    r"|(?<![a-z])non[-_ ]?(edges|links|interactions)"
)
"""This matches `test_negatives.tsv` and `false_facts.csv`, but not `negative_regulation.tsv`."""
_TOOL_FOLDERS = {
    "train2id.txt": r"(train|valid|test|entity|relation)2id\.txt",
    "train.del": r"(train|valid|test|entity_ids|relation_ids)\.del",
}
"""OpenKE's and LibKGE's folders, by their training file. Their other files are not needed."""


@dataclass
class SourceFiles:
    """The files of one graph, by what they hold."""

    splits: Mapping[str, Sequence[Any]]
    """The files or tables of facts. If the source has no splits, all are under `train`."""
    false_facts: dict[Path, str | None] = field(default_factory=dict)
    """The files of false facts, each with the split that its name gives."""
    id_maps: dict[str, Path] = field(default_factory=dict)
    """The id maps, under the keys `entity` and `relation`."""
    nodes: list[Table] = field(default_factory=list)

    @staticmethod
    def by_named_split(paths: Sequence[Path]) -> dict[Path, str | None]:
        """Return the split that each file's name gives, or None."""
        return {path: split_named(path) for path in paths}


def classify(paths: Sequence[Path], settings: PrepareSettings, profile: Profile) -> SourceFiles:
    """Find the files in `paths`, which are files or folders, and say what each holds."""
    found = (file for path in paths for file in data_files(path, profile=profile))
    side_files = {file_identity(path) for path in settings.files().values()}
    by_identity = {file_identity(file): file for file in found}
    files = [file for identity, file in by_identity.items() if identity not in side_files]
    if not files:
        raise EmbedlabError("found no triples to train on.", paths[0])

    false_files = [path for path in files if _FALSE_FACTS.search(_as_words(path.name))]
    if len(false_files) == len(files):
        false_files = []
    files = _tool_files([path for path in files if path not in false_files], profile)
    id_maps = {
        kind: path
        for kind, path in find_id_maps(files).items()
        if _is_no_node_table(path, settings)
    }
    files = [path for path in files if path not in id_maps.values()]
    named = {"entity": settings.entity_ids, "relation": settings.relation_ids}
    id_maps |= {kind: path for kind, path in named.items() if path}
    nodes = []
    if len(files) > 1:
        nodes = [table for path in files if (table := _as_nodes(path, settings))]
        files = [path for path in files if all(path != table.path for table in nodes)]
    false_facts = SourceFiles.by_named_split([*false_files, *(settings.false_facts or [])])
    return SourceFiles(_by_split(files), false_facts, id_maps, nodes)


def _as_words(name: str) -> str:
    """Return `train_neg.tsv` for `trainNeg.tsv`."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _tool_files(files: list[Path], profile: Profile) -> list[Path]:
    """Return only the files that matter if these are another tool's folder, or else all."""
    for train_name, pattern in _TOOL_FOLDERS.items():
        if any(path.name.lower() == train_name for path in files):
            kept = [path for path in files if re.fullmatch(pattern, path.name.lower())]
            for path in sorted(set(files) - set(kept)):
                profile.read_as(path, f"skipped, beside {train_name}")
            return kept
    return files


def _is_no_node_table(path: Path, settings: PrepareSettings) -> bool:
    return is_id_map(path, settings) or _as_nodes(path, settings) is None


def _as_nodes(path: Path, settings: PrepareSettings) -> Table | None:
    """Open a file as a table of nodes, or return None if it holds facts."""
    if is_rdf(path, settings.encoding) or is_obo(path, settings.encoding):
        return None
    table = open_nodes(path, settings)
    if table is None or has_edges(table):
        return None
    # A table of edges may have an `id` and a `name` too.
    has_ends = {"head", "tail"} <= named_parts(table.keys or []).keys()
    return None if has_ends and "node" not in path.name.lower() else table


def _by_split(files: list[Path]) -> dict[str, list[Path]]:
    splits = given_splits(files)
    if not splits:
        return {"train": files}
    for split, paths in splits.items():
        # Only numbered shards are joined. `train_sample.txt` holds no new facts, for example.
        if len({re.sub(r"\d+", "", path.name) for path in paths}) > 1:
            names = ", ".join(path.name for path in paths[:5]) + ("…" if len(paths) > 5 else "")
            message = (
                f"the {split} split could be {names}. Move out those that do not belong to it. "
                "The parts of a split have names that differ only in a number."
            )
            raise EmbedlabError(message, paths[0].parent)
    warn_of_skipped(files, splits)
    return splits
