"""A toy treebank with raw text, lemmas, trees, crossing arcs and multiword tokens."""

import random
import re

NOUNS = ["dog", "café", "duck", "bird", "pony", "ice cream", "garden", "river"]
PLURALS = {"pony": "ponies"}
VERBS = {"saw": "see", "liked": "like", "chased": "chase"}


def _words(rng):
    """Rows of (form, lemma, upos, feats, name, head's name, deprel), grouped into tokens."""

    def noun(name, head, deprel):
        lemma, plural = rng.choice(NOUNS), rng.random() < 0.4
        form = PLURALS.get(lemma, lemma + "s") if plural else lemma
        feats = f"Number={'Plur' if plural else 'Sing'}|Toy={rng.choice('AB')}"
        return (form, lemma, "NOUN", feats, name, head, deprel)

    def the(head):
        return ("the", "the", "DET", "Definite=Def", None, head, "det")

    verb = rng.choice(list(VERBS))
    tokens = [[the("subject")], [noun("subject", "verb", "nsubj")]]
    tokens.append([(verb, VERBS[verb], "VERB", "Tense=Past", "verb", "root", "root")])
    if rng.random() < 0.4:
        owner = (name := rng.choice(["Ann", "Bob", "Eve"]), name, "PROPN", "_", "owner")
        tokens.append(
            [(*owner, "object", "nmod:poss"), ("'s", "'s", "PART", "_", None, "owner", "case")]
        )
    else:
        tokens.append([the("object")])
    tokens.append([noun("object", "verb", "obj")])
    if rng.random() < 0.4:  # `othe` is `of the`, and its arc to the subject crosses the root's
        tokens.append([("of", "of", "ADP", "_", None, "place", "case"), the("place")])
        tokens.append([noun("place", "subject", "nmod")])
    return [*tokens, [(".", ".", "PUNCT", "_", None, "verb", "punct")]]


def sentence(rng, space=" "):
    tokens = _words(rng)
    tokens[0] = [("The", *tokens[0][0][1:])]
    rows = [row for token in tokens for row in token]
    numbers = {row[4]: number for number, row in enumerate(rows, 1)} | {"root": 0}
    lines, text, number = [], "", 1
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        form = "".join(row[0] for row in token).replace("ofthe", "othe").replace(" ", space)
        after = "" if following and following[0][0] == "." else space
        text, misc = text + form + after, "_" if after else "SpaceAfter=No"
        if len(token) > 1:
            lines.append(f"{number}-{number + 1}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{misc}")
        for word, lemma, upos, feats, _, head, deprel in token:
            word, lemma = word.replace(" ", space), lemma.replace(" ", space)
            cells = [number, word, lemma, upos, upos[:2], feats, numbers[head], deprel, "_"]
            lines.append("\t".join(map(str, [*cells, "_" if len(token) > 1 else misc])))
            number += 1
    return "\n".join([f"# text = {text.strip()}", *lines, "", ""])


def treebank(count, seed=0, space=" "):
    """With `space=""`, a language that is written without spaces."""
    rng = random.Random(seed)
    marks = ("# newpar\n" if not n or rng.random() < 0.3 else "" for n in range(count))
    return "".join(mark + sentence(rng, space) for mark in marks)


def write_treebank(folder, size=200, space=" "):
    folder.mkdir(exist_ok=True)
    for seed, (name, count) in enumerate({"train": size, "dev": 20, "test": 30}.items()):
        (folder / f"{name}.conllu").write_text(treebank(count, seed, space), encoding="utf-8")
    return folder


def rebuilt(conllu):
    """The paragraphs that CoNLL-U spells, by the conventions of UD for MISC."""

    def unescaped(text):
        plain = {"s": " ", "t": "\t", "n": "\n", "p": "|", "\\": "\\"}
        return re.sub(r"\\(u....|.)", lambda m: plain.get(m[1]) or chr(int(m[1][1:], 16)), text)

    paragraphs, covered = [], 0
    for line in conllu.split("\n"):
        if line.startswith("# newpar"):
            paragraphs.append("")
        elif re.match(r"#|\d+\.|$", line):
            continue
        elif covered:
            covered -= 1
        else:
            number, form, *_, misc = line.split("\t")
            first, _, last = number.partition("-")
            covered = int(last) - int(first) + 1 if last else 0
            notes = dict(note.split("=", 1) for note in misc.split("|") if note != "_")
            paragraphs[-1] += unescaped(notes.get("SpacesInToken", "")) or form
            if "SpaceAfter" not in notes:
                paragraphs[-1] += unescaped(notes.get("SpacesAfter", " "))
    return [paragraph.strip() for paragraph in paragraphs]
