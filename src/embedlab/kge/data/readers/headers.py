"""Give a table's columns their roles from the names in its header.

All names are compared as `column_key`s, so `Head ID` and `head_id` are the same.
"""

import re
from collections.abc import Sequence

from embedlab.errors import EmbedlabError
from embedlab.io.tables import Table
from embedlab.kge.data.readers.facts import PARTS

Roles = dict[str, int]
"""The index of the column that has each role."""

SAY_WHICH = (
    "Name the columns head, relation and tail, or set `columns: {head: NAME, relation: NAME, "
    "tail: NAME}`."
)

# Names of head and tail come in pairs: beside `from` and `to`, `source` is a fact's provenance.
_CERTAIN_ENDS = "head/tail subject/object subj/obj"
_LIKELY_ENDS = (
    "source/target source/destination src/dst src/dest src/tgt from/to start/end entity1/entity2 "
    "node1/node2 h/t s/o"
)
_TERSE_ENDS = "x/y a/b u/v n/m"
"""PrimeKG has `x_id` and `y_id`, and a Cypher query has `a.name` and `b.name`."""
_CERTAIN_RELATIONS = "relation predicate relationship relation_type relationship_type rel type_r"
_LIKELY_RELATIONS = "edge edge_type metaedge property interaction type label pred r p"
_SUFFIXES = ("", "index", "id", "curie", "uri", "name", "label")
"""What may follow a name, best first. PrimeKG's `x_index` is unique, and its `x_id` is not."""
_NUMBERED_END = re.compile(r"(.+?)((?<!\d)1|_a)(_id|_name)?")
"""This is the first of two ends, such as `gene1`. `e11` is a label, even beside `e12`."""
_NEO4J_END = re.compile(r"(?:.*_)?(start|end)_id(?:_.*)?")
_VALUE_TYPE = re.compile(r"_(token|float|double|int|long|string|boolean)$")
"""RecBole and Neo4j write a column's type after its name, as in `head_id:token`."""

_OTHER_ROLES = {
    "weight": "weight importance",
    "date": "date time timestamp datetime year",
    "negated": "negated is_negated negation negative is_negative is_false",
}
TRUTH_NAMES = {
    *("label", "class", "target", "y", "truth", "true", "correct", "positive", "valid", "exists"),
    *("is_true", "is_correct", "is_positive", "is_valid", "is_fact"),
}
"""Under one of these names, a column of 0 and 1 says which rows are facts."""


def named_parts(keys: Sequence[str]) -> dict[str, list[int]]:
    """Return the columns that a header names for each part. More than one is an ambiguity."""
    keys = [_VALUE_TYPE.sub("", key) for key in keys]
    found: dict[str, list[int]] = {}
    certain, likely, terse = (
        [tuple(pair.split("/")) for pair in names.split()]
        for names in (_CERTAIN_ENDS, _LIKELY_ENDS, _TERSE_ENDS)
    )
    for pairs in (certain, likely, _numbered_ends(keys), terse):
        whole = [pair for pair in pairs if all(_columns([name], keys) for name in pair)]
        if whole:
            found["head"], found["tail"] = (_columns(end, keys) for end in zip(*whole, strict=True))
            break
    else:
        for index, end in enumerate(("head", "tail")):
            found[end] = _columns([pair[index] for pair in certain], keys)
            found[end] = found[end] or _columns([pair[index] for pair in likely], keys)
    # KGX has a `relation` too, which is the source's own term for the predicate.
    is_kgx = {"subject", "predicate", "object"} <= set(keys)
    for names in ("predicate" if is_kgx else _CERTAIN_RELATIONS, _LIKELY_RELATIONS):
        found["relation"] = found.get("relation") or _columns(names.split(), keys)
    return {part: found[part] for part in PARTS if found[part]}


def names_all_parts(keys: Sequence[str]) -> bool:
    """Return whether a row names the head, the relation and the tail, in words of a header."""
    parts = named_parts(keys)
    # A fact such as `a r b` or `e1 type e2` must not pass for a header.
    ends = [keys[parts[end][0]] for end in ("head", "tail") if end in parts]
    return len(parts) == 3 and not (_look_like_labels(ends) and not _has_certain_relation(keys))


def names_two_parts(keys: Sequence[str]) -> bool:
    """Return whether a row names two parts, as `source,target` does. It may still be a fact."""
    parts = named_parts(keys)
    if {"head", "tail"} <= parts.keys():
        return any(len(keys[parts[end][0]]) > 2 for end in ("head", "tail"))
    return len(parts) == 2 and _has_certain_relation(keys)


def header_roles(table: Table, keys: Sequence[str]) -> Roles:
    """Return the roles that `keys`, the names in a table's header, give to its columns."""
    roles = {}
    for part, columns in named_parts(keys).items():
        if len(columns) > 1:
            names = " or ".join(keys[column] for column in columns)
            message = f"the {part} could be {names}. {SAY_WHICH}"
            raise EmbedlabError(message, table.path, table.header_line or None)
        roles[part] = columns[0]
    keys = [_VALUE_TYPE.sub("", key) for key in keys]
    wanted = {role: names.split() for role, names in _OTHER_ROLES.items()}
    for end, others in (("head", "subject source"), ("tail", "object target")):
        own = [keys[roles[end]].split("_")[0]] if end in roles else []
        stems = [*own, end, *others.split()]
        wanted[f"{end}_type"] = [f"{stem}_type" for stem in stems]
        wanted[f"{end}_name"] = [f"{stem}_{word}" for stem in own for word in ("name", "label")]
    for role, options in wanted.items():
        found = [keys.index(name) for name in options if name in keys]
        if found and found[0] not in roles.values():
            roles[role] = found[0]
    return roles


def is_neo4j_end(name: str) -> bool:
    """Return whether a column's name is Neo4j's `:START_ID` or `:END_ID`."""
    return bool(re.search(r":(START|END)_ID", name, re.IGNORECASE))


def find_date(table: Table) -> int | None:
    """Return the column whose name says that it holds dates, if there is one."""
    keys = table.keys or []
    return next((keys.index(name) for name in _OTHER_ROLES["date"].split() if name in keys), None)


def id_space(name: str) -> str | None:
    """Return the `Person` of Neo4j's `:START_ID(Person)`."""
    match = re.fullmatch(r"[^:]*:(?:START|END)_ID\((.+)\)", name.strip(), re.IGNORECASE)
    return match[1] if match else None


def _columns(names: Sequence[str], keys: Sequence[str]) -> list[int]:
    """Return the best column for each of `names` that has one, as `source_id` is for `source`."""
    found, words = set(), "_" + "_".join(keys)
    for name in names:
        if f"_{name}" not in words:
            continue  # The search for a header asks this of hundreds of rows that are facts.
        for suffix in _SUFFIXES:
            pattern = _spellings(name, suffix)
            matches = [index for index, key in enumerate(keys) if pattern.fullmatch(key)]
            if matches:
                found.add(matches[0])
                break
    return sorted(found)


def _spellings(name: str, suffix: str) -> re.Pattern[str]:
    if name in ("start", "end") and suffix == "id":
        return re.compile(_NEO4J_END.pattern.replace("start|end", name))
    gap = "_" if len(name) < 2 else "_?"  # `uid` is not the id of `u`.
    noun = "(node|entity|vertex)"
    return re.compile(f"({noun}_)?{re.escape(name)}({gap}{noun})?{gap + suffix if suffix else ''}")


def _numbered_ends(keys: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the first pair of names such as `gene1` and `gene2`, or `gene_a` and `gene_b`."""
    for match in filter(None, map(_NUMBERED_END.fullmatch, keys)):
        second = match[1] + ("2" if match[2] == "1" else "_b")
        # Names that go on counting, as `V1,V2,V3` do, say nothing about their columns.
        if _columns([second], keys) and match[1] + "3" not in keys:
            return [(match[1] + match[2], second)]
    return []


def _look_like_labels(ends: Sequence[str]) -> bool:
    return all(end in ("a", "b", "x", "y", "u", "v", "n", "m") for end in ends) or all(
        end[-1].isdigit() and not end.startswith(("entity", "node")) for end in ends
    )


def _has_certain_relation(keys: Sequence[str]) -> bool:
    return bool(_columns(_CERTAIN_RELATIONS.split(), [_VALUE_TYPE.sub("", key) for key in keys]))
