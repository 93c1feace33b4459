import csv
import gzip
import io
import random

import pytest

from embedlab import EmbedlabError
from embedlab.kge import PrepareSettings, read_graph
from tests.kge.graphs import facts, write_folder

FACTS = {("Köln", "in", "NRW"), ("Bonn", "in", "NRW"), ("007", "near", "nan")}
CLEAN = "Köln\tin\tNRW\nBonn\tin\tNRW\n007\tnear\tnan\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="my.tsv", **settings):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_graph(tmp_path / name, PrepareSettings.parse(settings))

    return read


@pytest.mark.parametrize("mark", ["\t", ",", ";", "|", " ", ", ", "   "])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip("\n"),
        lambda text: "\n" + text.replace("\n", "\n\t\t\n \n"),
        lambda text: "Head\tRELATION\tTail\n" + text,
        lambda text: "Cities of the west, March\n\nsubject\tpredicate\tobject\n" + text,
        lambda text: 2 * ("head\trelation\ttail\n" + text),
        lambda text: text.replace("\n", "\t\t\n"),
    ],
)
def test_files_as_people_save_them(read, mark, change):
    assert facts(read(change(CLEAN).replace("\t", mark))) == FACTS


def test_gzip_and_other_encodings(read):
    assert facts(read(gzip.compress(CLEAN.encode()), "my.tsv.gz")) == FACTS
    assert facts(read(CLEAN.encode("utf-16"), encoding="utf-16")) == FACTS
    assert facts(read(CLEAN.encode("cp1252"), encoding="cp1252")) == FACTS


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("tail,note,head,relation\nb,x,a,r\n", {}),
        ("b\ta\tr\n", {"columns": ["tail", "head", "relation"]}),
        ("x\ta\tr\tb\n", {"columns": ["_", "head", "relation", "tail"]}),
        ("drug,effect,gene\na,r,b\n", {"header": True}),
        (
            "Gene,Drug Name,Effect\nb,a,r\n",
            {"columns": {"head": "drug_name", "relation": "effect", "tail": "gene"}},
        ),
        ("entity1,relation,entity2,source\na,r,b,PubMed\n", {}),
        ("source,from,to,relation,p\nPubMed,a,b,r,0.05\n", {}),
        ("source,target,effect\na,b,r\n", {}),
        ("drug,disease,relation\na,b,r\n", {"header": True}),
        (" a \tr\tb \n", {"trim": True}),
        ("a\tr\tb\n-\tr\tb\n\tr\tb\n", {"missing": ["-", ""]}),
    ],
)
def test_layouts(read, text, settings):
    assert facts(read(text, **settings)) == {("a", "r", "b")}


def test_quotes_are_syntax_only_with_commas_and_semicolons(read):
    assert facts(read('"a, b",r,"5"" disk"\n')) == {("a, b", "r", '5" disk')}
    assert facts(read('"a"\tr\t"b\n')) == {('"a"', "r", '"b')}
    assert facts(read('"a" r "b\n')) == {('"a"', "r", '"b')}


@pytest.mark.parametrize("seed", range(20))
def test_any_labels_come_back_as_written(read, tmp_path, seed):
    rng = random.Random(seed)

    def label():
        return "x" + "".join(rng.choices("ab ,;|\"'#=\\é\u2028\x85中0.", k=rng.randrange(6))) + "y"

    written = {(label(), label(), label()) for _ in range(30)}
    graph = read("".join("\t".join(triple) + "\n" for triple in written))
    graph.save(tmp_path / "saved")
    assert facts(read_graph(tmp_path / "saved")) == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tr\tb\nc\tr\n", "my.tsv:2: expected 3 tab-separated cells, found 2"),
        ("a,r,b\nc,r,d,e\nf,r,g\n", "my.tsv:2: expected 3 comma-separated cells, found 4"),
        ("New York,in,United States\nLos Angeles,United States\n", "my.tsv:2: expected 3 comma"),
        ("My cities\na\tr\tb\nc\tr\td\n", "my.tsv:1: .* title is skipped only above a recognised"),
        ("a\tr\tb\nc\t\td\n", "my.tsv:2: the relation is empty"),
        ('a,r,b\n"c,r,d\ne,r,f\n', "my.tsv:2: .* Close each quote"),
        ("a,b;c,d;e\n", "(?s)comma or semicolon.*Set `separator`"),
        ("a\tr\tb\t1\nc\tr\td\t-2\n", "my.tsv:2: the weight '-2' is not a positive number"),
        ("a\tr\tb\t1,234\n", "my.tsv:1: in 1,234, the comma could mark"),
        ("a;r;b;950\nc;r;d;1.200\n", "my.tsv:2: in 1.200, the point could mark"),
        ("a;r;b;0,5\nb;r;c;0,5\nc;r;d;1.200\n", "my.tsv:3: the point in 1.200 could mark"),
        ("a\tr\tb\t1_0\n", r"`columns: \[head, relation, tail, _\]`"),
        ('h,r,t,weight\na,r,b,"\x1c1"\n', "my.tsv:2: the weight .* is not a positive number"),
        ("a\tr\tb\nKöln\tr\tb\n".encode("cp1252"), "my.tsv:2: .*`encoding`"),
        ("a\tr\tb\n".encode("utf-16"), "my.tsv:1: .*`encoding`"),
        ("a\tr\t" + "b" * 1_000_001, "my.tsv:1: the line is over the limit"),
        ("the drug,some syndrome\n", "could be separated by comma or space"),
        ("Source,Target,Type,Label\na,b,kin,r\n", "my.tsv:1: the relation could be type or"),
        ("source,type,target,start,end\na,r,b,1,2\n", "the head could be source or start"),
        ("relation,tail,weight\nr,b,2\n", "my.tsv:1: cannot tell which column is the head"),
        ("a r b\nb r c\ns r t\nc r d\n", "my.tsv:3: .* rows above it look like data"),
        ("", "no triples"),
        ("head,relation,tail\n", "no triples"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals_name_the_place(read, text, message):
    with pytest.raises(EmbedlabError, match=message):
        read(text)


def test_a_cut_gzip_file_is_refused(read):
    with pytest.raises(EmbedlabError, match="not a whole gzip file"):
        read(gzip.compress(CLEAN.encode())[:-6], "my.tsv.gz")


def test_a_pair_that_gives_no_fact_is_warned_of(read, caplog):
    read("x,y,z\na,b,\n", pairs=[{"head": "x", "relation": c, "tail": c} for c in "yz"])
    assert "No row has both x and z" in caplog.text


def test_quotes_between_tabs_are_removed_but_literals_keep_theirs(read, caplog):
    rows = [("Köln, Deutz", "has", '5" disk'), ('"', "has", 'a ""b""'), ("x", "has", "y")]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        csv.writer(sheet := io.StringIO(), "excel-tab", quoting=quoting).writerows(rows)
        assert facts(read(sheet.getvalue(), unquote=True)) == set(rows)
        assert facts(read(sheet.getvalue())) == set(rows)
    assert facts(read('a\tname\t"Ann"\n')) == {("a", "name", '"Ann"')}
    assert "quotes" not in caplog.text


def test_a_file_that_says_it_is_utf_8_is_read_as_nothing_else(read):
    with pytest.raises(EmbedlabError, match="marked as UTF-8, so it is not cp1252"):
        read("\ufeff" + CLEAN, encoding="cp1252")
    assert facts(read("\ufeff" + CLEAN, encoding="UTF8")) == FACTS


def test_a_folder_inside_is_not_skipped_silently(tmp_path, caplog):
    (tmp_path / "2024").mkdir()
    assert facts(read_graph(write_folder(tmp_path, a_tsv=CLEAN))) == FACTS
    assert "2024: skipped" in caplog.text


def test_words_of_a_label_are_no_header(read):
    row = ("Type 2 diabetes", "results from", "resistance to insulin")
    assert facts(read("a\tr\tb\n" + "\t".join(row))) == {("a", "r", "b"), row}


def test_a_split_has_one_file_or_numbered_parts(tmp_path):
    write_folder(tmp_path, train1_txt="a r b\n", train2_txt="b r c\n", test_txt="a r c\n")
    assert len(read_graph(tmp_path).train) == 2
    write_folder(tmp_path, test_sample_txt="c r a\n")
    with pytest.raises(EmbedlabError, match=r"test split could be test.sample.txt, test.txt"):
        read_graph(tmp_path)


def test_repeats_merge_to_their_largest_weight(read):
    graph = read("head;relation;tail;weight\na;r;b;0,5\na;r;b;2\nb;r;c;0,25\n")
    assert graph.triple_weights.tolist() == [2, 0.25]


def test_other_weights_settle_what_a_mark_means(read):
    for text in ("a\tr\tb\t1,125\nb\tr\tc\t0,5\n", "a;r;b;1.125\nb;r;c;0.5\n"):
        assert read(text).triple_weights.tolist() == [1.125, 0.5]


def test_wide_table(read):
    pairs = [
        {"head": "gene", "relation": "has", "tail": "sign", "tail_type": "phenotype"},
        {"head": "disease", "relation": "shows", "tail": "sign", "tail_type": "phenotype"},
    ]
    text = "Export\nid,Gene,Sign,Disease\n1,FBN1,tall,Marfan\n2,-,short,Turner\n3,FBN1,thin,\n"
    graph = read(text, pairs=pairs, missing=["-"])
    assert facts(graph) == {
        ("FBN1", "has", "tall"),
        ("FBN1", "has", "thin"),
        ("Marfan", "shows", "tall"),
        ("Turner", "shows", "short"),
    }
    assert types(graph) == {
        "gene": {"FBN1"},
        "disease": {"Marfan", "Turner"},
        "phenotype": {"tall", "thin", "short"},
    }
    with pytest.raises(EmbedlabError, match=r"my.tsv:2: no column 'sign'. Did you mean 'Signs'"):
        read(text.replace("Sign", "Signs"), pairs=pairs)


def types(graph):
    return {
        name: {graph.labels.entities[i] for i in ids} for name, ids in graph.labels.types.items()
    }


def test_types_from_columns_a_file_or_a_prefix(read, tmp_path, caplog):
    (tmp_path / "kinds.csv").write_text(
        "Type,Year,Entity\nDrug,1,Drug::1 \nGene,2,Gene::2\nGene,3,no\n"
    )
    triple = "Drug::1,binds,Gene::2"
    assert (
        types(read(f"head,relation,tail,head type,tail type\n{triple},Drug,Gene\n"))
        == types(read(triple, types=tmp_path / "kinds.csv"))
        == types(read(triple, type_separator="::"))
        == {"Drug": {"Drug::1"}, "Gene": {"Gene::2"}}
    )
    assert "kinds.csv:4: 'no' is not in the graph" in caplog.text


def test_given_splits_are_kept(tmp_path, caplog):
    files = {"Train_txt": "a r b\n", "dev_txt": "b r c\n", "test_txt": "c r d\n", "notes_txt": "hi"}
    graph = read_graph(write_folder(tmp_path, **files, README_md="# Mine"))
    assert [facts(graph, split) for split in ("train", "valid", "test")] == [
        {("a", "r", "b")},
        {("b", "r", "c")},
        {("c", "r", "d")},
    ]
    assert "notes.txt: skipped" in caplog.text


@pytest.mark.parametrize("entities", ["0\tzed\n1\tamy\n2\tidle\n", "amy\t1\nidle\t2\nzed\t0\n"])
@pytest.mark.parametrize("train", ["0\t0\t1\n", "zed\tknows\tamy\n"])
def test_id_maps_give_labels_and_their_order(tmp_path, entities, train):
    write_folder(tmp_path, train_tsv=train, entities_dict=entities, relations_dict="0\tknows\n")
    graph = read_graph(tmp_path)
    assert graph.labels.entities == ["zed", "amy", "idle"]
    assert facts(graph) == {("zed", "knows", "amy")}


def test_id_maps_are_unquoted_and_trimmed_as_the_triples_are(tmp_path):
    entities = '0\t"Köln, Deutz"\n1\tBonn \n'
    write_folder(tmp_path, train_tsv="0\t0\t1\n", entities_tsv=entities, relations_tsv='"0"\t"r"')
    graph = read_graph(tmp_path, PrepareSettings(unquote=True, trim=True))
    assert facts(graph) == {("Köln, Deutz", "r", "Bonn")}


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        ("0\ta\n1\tb\n", "train.tsv:2: '2' is not in entities.tsv"),
        ("0\ta\n1\tb\n2\ta\n", "entities.tsv:3: 'a' has two ids"),
        ("0\ta\n1\tb\n3\tc\n", "neither column holds the ids 0 to 2"),
    ],
)
def test_faulty_id_maps(tmp_path, entities, message):
    write_folder(
        tmp_path, train_tsv="0 0 1\n1 0 2\n", entities_tsv=entities, relations_tsv="0\tr\n"
    )
    with pytest.raises(EmbedlabError, match=message):
        read_graph(tmp_path)


@pytest.mark.parametrize("second", ["e11 r1 e12", "gene1 r0 gene2"])
def test_a_second_row_that_resembles_a_header_is_a_fact_without_a_warning(read, caplog, second):
    rows = ["gene2 r0 e11", second, "e12 r0 gene1"]
    assert facts(read("\n".join(rows))) == {tuple(row.split()) for row in rows}
    assert "title" not in caplog.text


def test_a_title_that_looks_like_a_fact_is_warned_of_once(read, caplog):
    assert facts(read("My\town\tcities\nhead\trelation\ttail\n" + CLEAN)) == FACTS
    assert caplog.text.count("my.tsv:1: skipped as a title") == 1
