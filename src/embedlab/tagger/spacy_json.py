"""spaCy's JSON training format: documents of paragraphs of sentences of tokens."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import parse_json
from embedlab.tagger.conllu import BLANK, Sentence
from embedlab.tagger.entities import is_entity_tag, not_an_entity_tag

_LAYER_OF_KEY = {"pos": "upos", "tag": "xpos", "morph": "feats", "ner": "ner"}


def read_spacy(text: str, path: Path) -> Iterator[Sentence]:
    documents = parse_json(text, path)
    for d, document in enumerate(documents if isinstance(documents, list) else [documents], 1):
        place = f"document {d}"
        try:
            for p, paragraph in enumerate(_items(document, "paragraphs"), 1):
                place = f"document {d}, paragraph {p}"
                for s, entry in enumerate(_items(paragraph, "sentences"), 1):
                    place = f"document {d}, paragraph {p}, sentence {s}"
                    yield _sentence(_items(entry, "tokens"), path)
        except ValueError as error:
            raise EmbedlabError(f"{place}: {error}", path) from None


def _items(parent: Any, key: str) -> list[Any]:
    if not isinstance(parent, dict) or not isinstance(items := parent.get(key), list):
        raise ValueError(f"expected an object with a list of {key!r}, as spaCy writes it.")
    return items


def _sentence(tokens: list[Any], path: Path) -> Sentence:
    sentence = Sentence(path)
    for number, token in enumerate(tokens, 1):
        if (
            not isinstance(token, dict)
            or not isinstance(form := token.get("orth"), str)
            or not form
        ):
            raise ValueError(f"token {number} needs its word as text under 'orth'.")
        word = sentence.new_word(form)
        for key, layer in _LAYER_OF_KEY.items():
            tag = token.get(key) or BLANK
            if not isinstance(tag, str) or {"\t", "\r", "\n"} & set(tag):
                raise ValueError(f"token {number} needs one line of text under {key!r}.")
            if layer == "ner" and tag not in (BLANK, "-") and not is_entity_tag(tag):
                raise ValueError(f"token {number}: {not_an_entity_tag(tag)}")
            word.set_tag(layer, tag)
        sentence.add(word)
    sentence.text().encode()  # JSON can spell half a character, which no output could hold
    return sentence
