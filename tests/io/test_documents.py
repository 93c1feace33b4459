"""A file of texts gives the same texts however it was saved, or else a clear refusal."""

import gzip
import json

import pandas as pd
import pytest

from embedlab import EmbedlabError
from embedlab.io.documents.reading import Documents
from embedlab.io.documents.settings import DocumentSettings

TEXTS = [
    'My card, the "gold" one, was charged twice',
    "Where is the parcel; it left on Monday",
    "#refund please, and do it today",
    "How do I change the address on file",
]
ROWS = list(zip(["a", "b", "c", "d"], TEXTS, ["bill", "question", "bill", "question"], strict=True))
FRAME = pd.DataFrame(ROWS, columns=["id", "text", "label"])


def read(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [document[:3] for document in Documents([path], DocumentSettings(**settings))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", FRAME.to_csv()),
        ("t.csv", "\ufeffSupport tickets\r\n\r\n" + FRAME.to_csv(sep=";", lineterminator="\r\n")),
        ("t.txt", FRAME.set_axis(["ID", "Sentence", "Category"], axis=1).to_csv(index=False)),
        ("t.tsv.gz", gzip.compress(FRAME.iloc[:, ::-1].to_csv(sep="\t").encode())),
        ("t.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("t.json", json.dumps([{"id": i, "text": t, "label": [c]} for i, t, c in ROWS])),
        ("t.parquet", FRAME.to_parquet()),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "bytes",
)
def test_tables(name, content, tmp_path):
    assert read(tmp_path / name, content) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "\n\n".join(TEXTS)),
        ("t", "\r\n".join(TEXTS) + "\r\n"),
        ("t.csv", FRAME[["text"]].to_csv(index=False)),
        ("t.csv", FRAME[["text"]].to_csv()),
    ],
)
def test_texts_alone_are_numbered(name, content, tmp_path):
    assert read(tmp_path / name, content) == [(str(n), t, "") for n, t in enumerate(TEXTS, 1)]


def test_two_columns_without_a_header(tmp_path):
    labelled = "".join(f"{label}\t{text}\n" for _, text, label in ROWS[::-1])
    assert [row[1:] for row in read(tmp_path / "t.txt", labelled)] == [r[1:] for r in ROWS[::-1]]
    named = "".join(f"{name}\t{text}\n" for name, text, _ in ROWS)
    assert read(tmp_path / "t.tsv", named) == [(name, text, "") for name, text, _ in ROWS]


def test_chosen_columns_are_joined(tmp_path):
    content = 'Betreff,Inhalt,Art\nHallo,"zwei\nZeilen",a\n,,b\nnur das,,\n'
    found = read(tmp_path / "t.csv", content, text_columns="betreff,Inhalt", label_column=3)
    assert found == [("1", "Hallo\nzwei\nZeilen", "a"), ("3", "nur das", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n7,one\n8,two\n7,three\n", r"t.csv:4: the id '7' is also that of t.csv:2"),
        ("id,text\n7,one\n,two\n", "t.csv:3: the id '' is empty"),
        ("title,body\na,b\n", "'title' and 'body' could each be the text"),
        ("text,topic,sentiment\na,b,c\n", "could each be the label"),
        (FRAME.iloc[:, 1:].to_csv(header=["v1", "v2"], index=False), "may be a header"),
        (FRAME.to_csv(header=False, index=False), "not clear which column"),
        ("text,label\nyes, and more,a\nno,b\n", "t.csv:2: expected 2"),
        ("question,What time is it\nstatement,It is very late in the day now\n", "not clear which"),
        ("id,title,article\n1,Rain,It rained all day in the north\n", "not clear which"),
        ("id,label\n1,billing\n2,delivery\n", "not clear which"),
        ("评论,情感\n" + "这个手机很好用,好\n电池一天就坏了,差\n" * 3, "may be a header"),
        ("The complaint as written,Kind\n" + "My card was charged twice,bill\n" * 5, "a header"),
        ("Hello, I was charged twice\nHi, where is my parcel now\n", "commas may belong"),
        ("text,label\n", "there is no text"),
    ],
)
def test_what_is_refused(content, message, tmp_path):
    with pytest.raises(EmbedlabError, match=message):
        read(tmp_path / "t.csv", content)
