"""Labels as tools and forms export them: joined by any sign, in objects, or as tick boxes."""

import json
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from nearshot import InContextClassifier
from nearshot.cli.messages import format_message
from nearshot.data.label_sets import LabelSet, to_label_set_array
from nearshot.data.table import Table
from nearshot.errors import InputError, NearshotNotice
from nearshot.features.columns import ChoicesColumn
from nearshot.features.kinds import KINDS, infer_column_kind
from nearshot.notices import collect_notices
from nearshot.workflows.label import open_job
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples, read_like_examples

SETS = [["bus"], ["rail"], ["tram"], ["bus", "rail"], ["rail", "tram"], ["bus", "rail", "tram"]]
SEVERAL = {"task": "multilabel"}


def write(columns, name="rows.csv", queries=()):
    """Write a file in which x tells the rows apart, and each query copies the row that it names."""
    n_rows = len(next(iter(columns.values())))
    cells = {key: [*values, *[None] * len(queries)] for key, values in columns.items()}
    frame = pl.DataFrame({"x": [n + 0.5 for n in [*range(n_rows), *queries]], **cells})
    (frame.write_parquet if name.endswith("parquet") else frame.write_csv)(name)
    return Path(name)


def read(cells, name="rows.csv", **options):
    """Return each labelled row's value, the format and the notices, for one or several columns."""
    columns = cells if isinstance(cells, dict) else {"y": cells}
    with collect_notices() as notices:
        labelled = read_examples(write(columns, name), DataOptions(target=(*columns,), **options))
        model_options = labelled.model_options
        classes = model_options.append_named_classes(labelled.y)
        model_options.kind.coder.from_values(classes, "y", model_options.coding_options)
    said = " ".join(format_message(notice.message_parts()) for notice in notices)
    return model_options.kind.notation.to_json(labelled.y), model_options.form, said


def fill(nearshot, columns, *flags, name="rows.csv"):
    """Return the filled cells of copies of all the rows, once it is shown that they read back."""
    n_rows = len(next(iter(columns.values())))
    write(columns, name, queries=range(n_rows))
    flags = (*(f"--target={key}" for key in columns), "--learner", "nearest", "--fill", *flags)
    nearshot("predict", name, *flags, "-o", f"filled-{name}")
    again = nearshot("predict", f"filled-{name}", *flags)
    assert [row["source"] for row in again.rows] == ["given"] * n_rows + ["predicted"] * n_rows
    return {key: [row[key] for row in again.rows[n_rows:]] for key in columns}


@pytest.mark.parametrize(
    "joiner", [*"#/+\n 、_:", " / ", ", ", " & ", " and ", " - ", " > ", " • ", ";#", "<br>", ". "]
)
def test_any_separator_is_found_and_written_back(joiner):
    cells = [joiner.join(labels) for labels in SETS]
    y, form, said = read(cells, **SEVERAL)
    assert (y, "--label-separator" in said) == (SETS, True)
    assert form.to_column(to_label_set_array(y)).to_list() == cells
    assert "looks like lists of labels" in read(cells)[2]


@pytest.mark.parametrize(("joiner", "typed"), [(" ", " "), ("\n", r"\n")])
def test_a_named_separator_is_filled_in_the_same_way(nearshot, joiner, typed):
    cells = {"y": [joiner.join(labels) for labels in SETS]}
    assert fill(nearshot, cells, "--label-separator", typed) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["bus", "rail", "bus::rail"],
        ["bus#rail", "tram#ferry"],
        ["bus|rail", "tram", "bus", "rail|tram", "bus#ferry"],
        ["bus|rail", "tram", "bus|tram", "tram rail"],
    ],
)
def test_a_combination_that_is_not_split_is_pointed_out(cells):
    assert "--label-separator" in read(cells, **SEVERAL)[2]


@pytest.mark.parametrize(
    "classes",
    [
        ["C", "C#", "C++", "F#", "N/A", "TCP/IP", "Customer service"],
        ["Strongly agree", "Agree", "Disagree", "Strongly disagree", "Neither agree nor disagree"],
        ["billing/late", "billing/wrong", "post/late", "post/wrong"],
        ["Paris, France", "Lyon, France", "Bonn, Germany"],
        ["spam", "not spam"],
    ],
)
def test_names_with_signs_are_not_split(classes):
    y, _, said = read(classes)
    assert (y, "--label-separator" in said) == (classes, False)
    assert read(classes, **SEVERAL)[0] == [[name] for name in classes]


@pytest.mark.parametrize(
    ("name", "joiner"), [("C#", "#"), ("N/A", "/"), ("TCP/IP", "/"), ("Park lane", " ")]
)
def test_a_name_that_holds_the_separator_stays_whole_among_combinations(name, joiner):
    sets = [*SETS, [name], [name, "bus"]]
    assert read([joiner.join(labels) for labels in sets], **SEVERAL)[0] == sets


@pytest.mark.parametrize("name", ["Fares, fines and passes", "Fares, Fines", "Fee (bus, tram)"])
@pytest.mark.parametrize("has_codebook", [False, True])
@pytest.mark.parametrize("options", [SEVERAL, {"label_separator": ","}])
def test_an_option_with_a_comma_stays_whole(name, has_codebook, options):
    sets = [[name], ["Noise"], ["Seats"], [name, "Seats"], ["Noise", "Seats"]]
    classes = f'"{name}",Noise,Seats' if has_codebook else None
    assert read([*map(", ".join, sets)], classes=classes, **options)[0] == sets


def test_an_option_with_a_comma_reads_back_from_a_saved_model(nearshot):
    cells = {"y": ["Fares, fines", "Noise", "Fares, fines, Noise", "Crowds, Fares, fines"]}
    flags = ("--label-separator", ",", "--classes", '"Fares, fines",Noise,Crowds')
    assert fill(nearshot, cells, *flags) == cells
    nearshot("fit", "rows.csv", "--target", "y", *flags, "--learner", "nearest", "-o", "m.nearshot")
    found = json.loads(nearshot("evaluate", "m.nearshot", "--test", "rows.csv", "--json").out)
    assert found["scores"]["nearshot"]["exact_match"]["value"] == 1


def test_quoted_options_stay_whole_and_a_new_one_is_written_so_that_it_reads_back():
    y, form, _ = read(['"Air, Sea",Bus', "Air,Bus", "Bus,Sea"], label_separator=",")
    assert y == [["Air, Sea", "Bus"], ["Air", "Bus"], ["Bus", "Sea"]]
    assert form.to_column([LabelSet(["Bus", "One, two"])])[0] == '["Bus", "One, two"]'


def test_typed_answers_and_spaced_codes_in_a_target_are_options():
    cells = ["Post; Web", "Web; Other: a friend; by chance", "Other: radio", "Other - TV; Post"]
    expected = [["Post", "Web"], ["Other", "Web"], ["Other"], ["Other", "Post"]]
    assert read(cells, **SEVERAL)[0] == expected
    fixed = ["Other: fees", "Other: spam|Web"] * 2
    assert read(fixed, **SEVERAL)[0][:2] == [["Other: fees"], ["Other: spam", "Web"]]
    assert read(["1 3 5", "2", "2 4"], **SEVERAL)[0] == [["1", "3", "5"], ["2"], ["2", "4"]]
    assert "--label-separator ' '" in read(["1 3 5", "2", "2 4"])[2]


@pytest.mark.parametrize("dump", [json.dumps, repr])
def test_objects_of_choices_among_bare_labels(nearshot, dump):
    cells = [dump({"choices": labels}) if labels[1:] else labels[0] for labels in SETS]
    assert read([*cells, "{}"])[0] == SETS
    assert fill(nearshot, {"y": cells}) == {"y": [*map("|".join, SETS)]}


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("values", [["bus", "rail"], SETS, [1.5, -2.25, 7.75]])
def test_responses_are_their_values(nearshot, name, values):
    cells = [[{"value": value, "user_id": user} for user in "ab"] for value in values]
    if name.endswith("csv"):
        cells = list(map(json.dumps, cells))
    assert read([*cells, "[]" if name.endswith("csv") else []], name)[0] == values
    assert len(set(fill(nearshot, {"y": cells}, name=name)["y"])) == len(values)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('[{"value": "bus"}, {"value": "rail"}]', "responses that disagree: 'bus', 'rail'"),
        ('{"colour": "red"}', "no label can be found"),
        ('[{"start": 0, "end": 3, "label": "bus"}]', "no label can be found"),
        ('{"choices": ["bus"', "no label can be found"),
        ('{"value": ' * 500, "no label can be found"),
    ],
)
def test_an_unclear_object_is_refused(cell, message):
    with pytest.raises(InputError, match=f"line 4, column 'y' holds .*{message}"):
        read(["bus", "{urgent}", cell], **SEVERAL)


def tick_boxes(yes, no):
    """Return a column for each label of SETS. {} in `yes` stands for the label."""
    return {
        name: [yes.format(name) if name in labels else no for labels in SETS]
        for name in ("bus", "rail", "tram")
    }


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("Selected", "Not selected"),
        ("TRUE", "FALSE"),
        ("Y", "N"),
        ("Ja", "Nein"),
        ("Oui", "Non"),
        ("✔️", "✗"),
        ("✗", ""),
        ("quoted", "not quoted"),
        ("Ano", ""),
        ("{}", ""),
        ("By {}", "0"),
    ],
)
def test_tick_boxes_in_any_words(yes, no):
    assert read(tick_boxes(yes, no))[0] == SETS


@pytest.mark.parametrize(("yes", "no"), [("Checked", "Unchecked"), ("By {}", "")])
def test_tick_boxes_are_filled_in_their_own_words_even_by_a_saved_model(nearshot, yes, no):
    columns = tick_boxes(yes, no)
    assert fill(nearshot, columns) == columns
    targets = [f"--target={name}" for name in columns]
    nearshot("fit", "rows.csv", *targets, "--learner", "nearest", "-o", "m.nearshot")
    Path("new.csv").write_text("x\n0.5\n")
    (row,) = nearshot("predict", "m.nearshot", "new.csv", "--fill").rows
    assert [row[name] for name in columns] == [yes.format("bus"), no, no]


@pytest.mark.parametrize(("yes", "no"), [("Bai", "Ez"), ("1", "2"), ("Maybe", "No"), ("-1", "1")])
def test_an_unknown_pair_is_refused(yes, no):
    with pytest.raises(InputError, match="could mean ticked or not"):
        read(tick_boxes(yes, no))


def test_a_frame_of_tick_boxes_in_python():
    x, y = [[n] for n in range(len(SETS))], pl.DataFrame(tick_boxes("Checked", "Unchecked"))
    found = InContextClassifier("nearest").fit(x, y).predict(x)
    assert found.tolist() == (y.to_numpy() == "Checked").tolist()


def feature(cells):
    table = Table(pl.DataFrame({"how": cells}))
    with collect_notices():
        kind = infer_column_kind(table, "how", alone=False, encode_text=True)
        return KINDS[kind](table, "how", "words"), table


TYPED = [f"heard it on day {n} of the fair" for n in range(30)]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([*map("; ".join, SETS * 9), *(f"bus; Other: {text}" for text in TYPED)], ["Other"]),
        ([*map(", ".join, SETS * 9), *(f"rail, {text}" for text in TYPED)], []),
        ([*map(" ".join, SETS)], []),
        ([*map("\n".join, SETS)], []),
    ],
)
def test_tick_boxes_as_a_feature(cells, options):
    column, table = feature(cells)
    assert set(column.levels) == {"bus", "rail", "tram", *options}
    expected = Counter(name for cell in cells for name in column.levels if name in cell)
    assert dict(zip(column.levels, column.read(table).sum(axis=0), strict=True)) == expected


def test_numbers_between_spaces_are_options():
    assert set(feature(["1 3 5", "2", "2 10", "1 96"])[0].levels) == {*"1235", "10", "96"}


@pytest.mark.parametrize(
    "cells",
    [
        ["good", "very good", "not good", "bad", "very bad", "not very good"],
        ["red", "dark red", "light red", "blue", "dark blue", "light blue"],
        ["1 200", "950", "12 500", "3"],
        ["1 3 24", "2 4 25"],
        [f"{n} High Street, {'AB'[n % 2]}, UK" for n in range(18)] + ["A, UK", "UK"],
        ["No"] * 60 + ["No, thanks", "thanks, nothing", "nothing"] + [f"No, {t}" for t in TYPED],
        [f"{word}, {text}" for word in ("Hello", "Sorry") for text in TYPED],
    ],
)
def test_short_text_is_not_taken_for_options(cells):
    assert feature(cells)[0].kind != "choices"


def test_a_column_saved_without_typed_answers_reads_as_it_did():
    column = ChoicesColumn.model_validate({"name": "how", "separator": ";", "levels": ["Other"]})
    assert column.read(Table(pl.DataFrame({"how": ["Other: a friend"]}))).tolist() == [[0]]


@pytest.mark.parametrize(
    "spell",
    [
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: "{" + ",".join(labels) + "}",
        lambda labels: repr(tuple(labels)),
    ],
)
def test_lists_as_programs_print_them_are_lists(spell, nearshot):
    cells = list(map(spell, SETS))
    assert read(cells)[0] == SETS
    assert list(map(json.loads, fill(nearshot, {"y": cells})["y"])) == SETS


@pytest.mark.parametrize(
    "classes",
    [
        ["[0, 10)", "[10, 20)", "(5, 7)"],
        ["[urgent]", "[late]"],
        ["card_lost", "card_fee", "cash_fee", "card_limit"],
        ["Billing - late", "Billing - wrong", "Delivery - late", "Delivery - wrong"],
    ],
)
def test_names_with_brackets_or_signs_are_single_classes(classes):
    y, _, said = read(classes)
    assert y == classes
    assert "separator" not in said


def test_options_that_begin_alike_keep_their_commas():
    options = {"bus": "Yes, by bus", "rail": "Yes, by rail", "tram": "Not at all"}
    sets = [sorted(options[label] for label in labels) for labels in SETS]
    assert read([", ".join(labels) for labels in sets], **SEVERAL)[0] == sets


@pytest.mark.parametrize(
    ("yes", "no"),
    [("-1", "0"), ("1. Yes", "0. No"), ("[x]", "[ ]"), ("Kyllä", "Ei"), ("{}", "NO TO: {}")],
)
def test_more_marks_are_read_and_written_back(yes, no, nearshot):
    names = ["bus", "rail", "tram"]
    columns = {n: [(yes if n in labels else no).format(n) for labels in SETS] for n in names}
    assert read(columns)[0] == SETS
    assert fill(nearshot, columns) == columns


def test_a_typed_answer_is_a_tick_that_is_never_copied_to_another_row(nearshot):
    columns = {"Bus": ["Bus", None, None], "Other": [None, "on foot", "by sledge"]}
    assert read(columns)[0] == [["Bus"], ["Other"], ["Other"]]
    assert fill(nearshot, columns)["Other"] == ["", "Other", "Other"]


def test_tick_boxes_with_no_tick_get_a_warning():
    assert "no row has a tick" in read({"bus": ["No", None], "rail": ["No", "No"]})[2]


@pytest.mark.parametrize("cell", ['["TODO"]', '{"value": "TODO"}'])
def test_a_wrapped_value_can_mean_no_label(cell):
    y, _, said = read(["bus", "rail", cell], unlabelled=("todo",))
    assert y == ["bus", "rail"]
    assert "(1 row)" in said


def open_page(**options):
    return open_job(Path("rows.csv"), Path("labels.sqlite"), DataOptions(target=("y",), **options))


def test_the_page_warns_of_joined_labels_and_takes_the_remedy():
    write({"y": ["#".join(labels) for labels in SETS]}, queries=[0])
    with pytest.warns(NearshotNotice, match="looks like lists"), open_page():
        pass
    with open_page(label_separator="#") as (_, job):
        assert list(job.store.classes) == ["bus", "rail", "tram"]


def test_the_page_is_not_finished_by_placeholders_and_drops_their_class():
    write({"y": ["bus", "rail", "?"]})
    with pytest.raises(InputError, match="nothing to fill in"), open_page():
        pass
    write({"y": ["bus", "rail", "?"]}, queries=[0])
    with open_page() as (_, job):
        assert "?" in job.store.classes
    with open_page(unlabelled=("?",)) as (_, job):
        assert list(job.store.classes) == ["bus", "rail"]


@pytest.mark.parametrize(
    "names", [["#bus", "#rail", "#tram"], ["BUS#FARE", "BUS#SEAT", "TRAM#FARE"]]
)
def test_a_sign_in_every_word_is_part_of_the_names(names, nearshot):
    name_of = dict(zip(["bus", "rail", "tram"], names, strict=True))
    sets = [[name_of[label] for label in labels] for labels in SETS]
    cells = list(map(" ".join, sets))
    assert read(cells, **SEVERAL)[0] == sets
    assert fill(nearshot, {"y": cells}, "--task", "multilabel")["y"] == cells


def test_none_among_printed_lists_is_no_label():
    assert read(["[bus, rail]", "[bus]", "(none)"])[0] == [["bus", "rail"], ["bus"], []]


def test_a_later_file_of_printed_lists_may_have_one_label_a_row():
    options = DataOptions(target=("y",))
    examples = read_examples(write({"y": ["[bus, rail]", "[bus]"]}), options)
    later = read_like_examples(write({"y": ["[rail]", "{bus}"]}, "later.csv"), options, examples)
    assert later.y.tolist() == [{"rail"}, {"bus"}]


def test_minus_one_is_no_tick_where_the_examples_have_another():
    options = DataOptions(target=("bus", "rail", "tram"))
    examples = read_examples(write(tick_boxes("1", "0")), options)
    later = write({name: ["-1", "0"] for name in options.target}, "later.csv")
    with pytest.raises(InputError, match="could mean ticked or not"):
        read_like_examples(later, options, examples)


def test_the_word_for_not_ticked_is_written_even_if_it_means_no_label(nearshot):
    columns = tick_boxes("Checked", "Unchecked")
    assert fill(nearshot, columns, "--unlabelled", "Unchecked") == columns
