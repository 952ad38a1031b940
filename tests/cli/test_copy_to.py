"""`predict --copy-to`: where the copies go, what they are called, and what is left alone."""

import errno
import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path, PureWindowsPath

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nearshot.files import atomic
from nearshot.files.portable_names import to_folder_name
from nearshot.files.sorted_folder import identify_file, open_sorted_folder
from nearshot.workflows import predict

from support import MESSAGES, NEW_MESSAGES, drawing, spy_on_encoder

SOUP = "The soup was cold and the bread was stale."
FISH = "A lovely dinner of fish and potatoes."
PASTA = "The pasta needed more salt."
LATE = "The train left the station an hour late."
SEATS = "No seats in the railway carriage."
CANCELLED = "Our train was cancelled at the platform."
EXAMPLES = {"food/1.txt": SOUP, "food/2.txt": FISH, "trains/1.txt": LATE, "trains/2.txt": SEATS}
QUERIES = {"a.txt": PASTA, "b.txt": CANCELLED}
SORTED = {"food/a.txt": PASTA, "trains/b.txt": CANCELLED}
FAST = ("--encoder", "fast")

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs links or permissions.")


def write(folder, texts):
    for name, text in texts.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def read(folder="sorted"):
    """Return the text of every file below `folder`, hidden ones too, by its relative path."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write_sheet(labels, name="sheet.csv"):
    pl.DataFrame({"file": list(labels), "label": list(labels.values())}).write_csv(name)


def label_examples(food, trains):
    """Write a sheet that lists the examples under other labels."""
    write_sheet({f"known/{name}": food if "food" in name else trains for name in EXAMPLES})


@pytest.fixture(autouse=True)
def _inputs(_isolated):
    write("known", EXAMPLES)
    write("new", QUERIES)


@pytest.fixture
def sort(nearshot):
    """Return a function that runs `predict --copy-to sorted`, and returns its standard error."""

    def call(*arguments, to="sorted", status=0):
        result = nearshot("predict", *(arguments or ("known", "new")), *FAST, "--copy-to", to)
        assert result.status == status, result.err
        return result.err

    return call


# Where the files go


def test_each_file_is_copied_under_its_answer_and_the_inputs_stay(sort):
    assert sort().endswith("Copied 2 files to sorted: 1 in 'food', 1 in 'trains'.\n")
    assert read() == SORTED
    assert (read("known"), read("new")) == (EXAMPLES, QUERIES)
    assert not Path("sorted/food/a.txt").samefile("new/a.txt")


def test_class_names_alone_sort_a_folder_and_the_output_may_lie_among_the_copies(sort):
    sort("new", "--classes", "food,trains", "-o", "deep/sorted/all.csv", to="deep/sorted")
    copies = read("deep/sorted")
    assert "a.txt" in copies.pop("all.csv")
    assert copies == SORTED


def test_images_are_copied_byte_for_byte(nearshot):
    for folder, shape, seeds in [
        ("shapes/round", "ellipse", (0, 1)),
        ("shapes/square", "rectangle", (2, 3)),
        ("shapes", "ellipse", (4,)),
    ]:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            drawing(shape, seed).save(f"{folder}/{seed}.png")
    rows = nearshot("predict", "shapes", "--copy-to", "sorted").rows
    assert len(list(Path("sorted").glob("*/*"))) == len(rows) == 5
    for row in rows:
        copy = Path("sorted", row["label"] or row["prediction"], Path(row["path"]).name)
        assert copy.read_bytes() == Path(row["path"]).read_bytes()


def test_a_saved_model_sorts_the_files_that_a_table_lists(nearshot, sort):
    assert nearshot("fit", "known", *FAST, "-o", "model.nearshot").status == 0
    write("lists", {"files.csv": "file\n../new/a.txt\n../new/b.txt\n../new/a.txt\n"})
    assert "1 file was there already" in sort("model.nearshot", "lists/files.csv", "-o", "out.csv")
    assert read() == SORTED


def close_pipe(lines):
    next(iter(lines))
    raise BrokenPipeError


@pytest.mark.parametrize(("method", "fake"), [("isatty", lambda: True), ("writelines", close_pipe)])
def test_all_are_copied_when_only_the_first_rows_are_shown(sort, monkeypatch, method, fake):
    monkeypatch.setattr(sys.stdout, method, fake)
    monkeypatch.setattr(predict, "_cells_at_once", lambda _: 1)
    Path("files.csv").write_text("file\n" + "new/a.txt\n" * 60 + "new/b.txt\n")
    sort("known", "files.csv")
    assert read() == SORTED


def test_answers_that_are_not_accepted_are_unsure_but_labels_never_are(sort):
    write("known", QUERIES)
    assert "Copied 6 files to sorted: 2 in '_unsure'" in sort("known", "--accept", 0.95)
    assert read() == EXAMPLES | {"_unsure/a.txt": PASTA, "_unsure/b.txt": CANCELLED}


def test_accepted_answers_go_under_their_class(sort):
    for day in range(8):
        write(f"known/food/{day}", {"a.txt": f"{SOUP} Day {day}.", "b.txt": f"{FISH} Day {day}."})
        write(
            f"known/trains/{day}", {"a.txt": f"{LATE} Day {day}.", "b.txt": f"{SEATS} Day {day}."}
        )
    write("mixed", {"clear.txt": SOUP, "vague.txt": "Hello there."})
    sort("known", "mixed", "--accept", 0.8)
    assert read() == {"food/clear.txt": SOUP, "_unsure/vague.txt": "Hello there."}


@pytest.mark.parametrize(("options", "subfolder"), [((), "food"), (("--fill",), "trains")])
def test_a_query_s_own_label_counts_only_when_filling(sort, options, subfolder):
    write_sheet({"new/b.txt": None, "new/a.txt": "Trains"})
    sort("known", "sheet.csv", *options)
    assert read() == {f"{subfolder}/a.txt": PASTA, "trains/b.txt": CANCELLED}


@pytest.mark.parametrize("options", [(), ("--fill",), ("--accept", 0.9)])
def test_a_row_with_no_readable_file_is_reported_and_not_copied(sort, options):
    write("new", {"empty.txt": " ", "secret.key": "not a text file"})
    labels = {"new/gone.txt": "food", "new/empty.txt": None, "new/secret.key": "food", "": "food"}
    labels |= {f"known/{name}": name.split("/")[0] for name in EXAMPLES}
    write_sheet(labels | {"new/a.txt": None})
    assert "Nothing was copied for 4 rows" in sort("sheet.csv", *options)
    assert read() == EXAMPLES | {"_unsure/a.txt" if 0.9 in options else "food/a.txt": PASTA}


def test_a_file_with_several_labels_goes_under_each(nearshot):
    labels = ["food|bad", "food", "trains|bad", "(none)"]
    write_sheet(dict(zip([f"known/{name}" for name in EXAMPLES], labels, strict=True)))
    with Path("sheet.csv").open("a") as sheet:
        sheet.write("new/soup.txt,\n")
    write("new", {"soup.txt": SOUP})
    options = ("--task", "multilabel", "--copy-to", "sorted", *FAST)
    assert nearshot("predict", "sheet.csv", *options).rows[-1]["prediction"] == "bad|food"
    assert {name for name, text in read().items() if text in (SOUP, SEATS)} == {
        "food/1.txt",
        "food/soup.txt",
        "bad/soup.txt",
        "bad/1.txt",
        "(none)/2.txt",
    }


def test_a_rating_s_levels_are_subfolders(sort):
    label_examples(1.0, 2.0)
    pl.read_csv("sheet.csv").write_parquet("sheet.parquet")
    sort("sheet.parquet", "new", "--task", "ordinal")
    assert read() == {"1/a.txt": PASTA, "2/b.txt": CANCELLED}


# Names


@pytest.mark.parametrize("name", ["a.txt", "é" * 125 + ".txt"])
def test_files_with_one_name_are_numbered_and_a_second_run_adds_nothing(sort, name):
    write("twins", {f"1/{name}": PASTA, f"2/{name.upper()}": SOUP, f"3/{name}": FISH})
    assert "numbered 2 files" in sort("known", "twins")
    copies = read()
    assert sorted(copies.values()) == sorted([PASTA, SOUP, FISH])
    assert copies[f"food/{name}"] == PASTA
    assert len(set(map(str.casefold, copies))) == 3
    assert sort("known", "twins").endswith(
        "Copied 0 files to sorted. 3 files were there already.\n"
    )
    assert read() == copies


def test_another_file_of_the_same_name_size_and_time_is_left_alone(sort):
    write("sorted", {"food/a.txt": PASTA.upper()})
    shutil.copystat("new/a.txt", "sorted/food/a.txt")
    sort()
    assert read() == SORTED | {"food/a.txt": PASTA.upper(), "food/a (2).txt": PASTA}
    Path("sorted/food/a.txt").unlink()
    assert "2 files were there already" in sort()


def test_equal_files_with_different_names_each_get_a_copy(sort):
    write("new", {"a (2).txt": PASTA})
    sort()
    assert read() == SORTED | {"food/a (2).txt": PASTA}


def test_a_changed_answer_leaves_the_earlier_copy_and_warns(sort):
    assert "another answer" not in sort()
    label_examples("meals", "trains")
    assert "1 file also under another answer, as from an earlier run: 'food" in sort(
        "sheet.csv", "new"
    )
    assert read() == SORTED | {"meals/a.txt": PASTA}


def test_inputs_inside_the_folder_are_not_taken_for_earlier_copies(sort):
    assert "another answer" not in sort(to=".")
    assert read("food") == {"a.txt": PASTA}


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("Café 猫", "Café 猫"),
        ("AC/DC", "AC_DC"),
        ("..", "_"),
        ("..\\up", "_._up"),
        ("/etc", "_etc"),
        ("C:\\a", "C__a"),
        (".git", "_git"),
        ("a\x1b[2J\n\u202eb", "a_[2J__b"),
        ("etc. .", "etc"),
        ("nul", "_nul"),
        ("COM1.old", "_COM1.old"),
        ("console", "console"),
        ("猫" * 200, "猫" * 33),
        ("", "_"),
    ],
)
def test_a_class_gets_a_name_that_every_system_allows(label, name):
    assert to_folder_name(label) == name


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (("Cat", "cat"), ("Cat", "cat (2)")),
        (("a/b", "a_b"), ("a_b (2)", "a_b")),
        (("_unsure", "../up"), ("_unsure (2)", "_._up")),
    ],
)
def test_classes_never_share_a_subfolder_whichever_of_them_occur(sort, labels, names):
    label_examples(*labels)
    options = ("--exact-labels", "--task", "classification")
    assert "is taken or does not suit a folder" in sort("sheet.csv", "new", *options)
    expected = {f"{names[0]}/a.txt": PASTA, f"{names[1]}/b.txt": CANCELLED}
    assert read() == expected
    Path("new/a.txt").unlink()
    sort("sheet.csv", "new", *options, to="other")
    assert read("other") == {f"{names[1]}/b.txt": CANCELLED}


PIECES = ["..", ".", "/", "\\", " ", "\0", "\n", "C:", "~", "NUL", "a", "A", "\ud800", "é" * 200]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(), max_size=5).map("".join), max_size=5))
@example(["..", "../a", "a/../..", "", "."])
def test_no_class_name_leads_outside_the_folder(labels):
    home = Path(tempfile.mkdtemp(dir=".")).resolve()
    root = home / "sorted"
    source = Path("new/a.txt")
    with open_sorted_folder(root, []) as folder:
        names = folder.name_subfolders(labels)
        for name in names:
            # These come before any writing, so that a failure leaves no file elsewhere.
            assert (root / name).resolve().parent == root
            assert PureWindowsPath("root", name).parts == ("root", name)
            assert name == name.strip(". ")
            folder.add(source, identify_file(source), name)
    assert len(set(map(str.casefold, names))) == len(labels)
    assert read(home) == {f"sorted/{name}/a.txt": PASTA for name in names}


# What is in the way


@posix_only
def test_a_link_or_a_file_with_a_subfolder_s_name_is_passed_over(sort):
    write("sorted", {"trains": "mine"})
    Path("outside").mkdir()
    Path("sorted/food").symlink_to("../outside")
    sort()
    assert read() == {"trains": "mine", "food (2)/a.txt": PASTA, "trains (2)/b.txt": CANCELLED}
    assert read("outside") == {}


@posix_only
def test_a_link_or_a_folder_with_a_file_s_name_is_passed_over(sort):
    Path("sorted/trains/b.txt").mkdir(parents=True)
    Path("sorted/food").mkdir()
    Path("sorted/food/a.txt").symlink_to("../../outside.txt")
    sort()
    assert read() == {"food/a (2).txt": PASTA, "trains/b (2).txt": CANCELLED}
    assert not Path("outside.txt").exists()


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_name_that_is_taken_during_the_copy_is_not_overwritten(sort, monkeypatch, has_hard_links):
    publish = atomic._publish_if_new

    def publish_second(draft, path):
        if path.name == "a.txt":
            path.write_text("first")
        publish(draft, path)

    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(atomic, "_publish_if_new", publish_second)
    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    sort()
    assert read() == SORTED | {"food/a.txt": "first", "food/a (2).txt": PASTA}


@pytest.mark.parametrize(
    ("arguments", "folder", "message"),
    [
        (("known", "new"), "new", "as part of the input new"),
        (("known", "new"), "known/food/deep/er", "as part of the input known"),
        (("known", "new"), "absent/../new/sorted", "as part of the input new"),
        (("known", "new"), "sheet.csv/sorted", "sheet.csv is a file"),
        (("known", "new"), "-", "needs a folder"),
        (("sheet.csv", "new", "--task", "regression"), "a/b", "but the task is regression"),
        ((MESSAGES, NEW_MESSAGES, "--target", "label"), "a/b", "are not read as files"),
        ((NEW_MESSAGES, "--classes", "billing,delivery"), "a/b", "are not read as files"),
        (("known", NEW_MESSAGES), "a/b", "are not read as files"),
    ],
)
def test_a_refusal_comes_before_any_encoding_and_leaves_nothing(
    sort, monkeypatch, arguments, folder, message
):
    label_examples(1.5, 2.5)
    before = set(Path().rglob("*"))
    encoded = spy_on_encoder(monkeypatch)
    assert message in sort(*arguments, to=folder, status=2)
    assert not encoded
    assert set(Path().rglob("*")) == before


@posix_only
def test_a_link_does_not_hide_that_the_folder_is_in_the_input(sort):
    Path("alias").symlink_to("new")
    assert "as part of the input" in sort(to="alias/sorted", status=2)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), 2, "No space left. Copied 1 file before that."),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_stopped_run_leaves_only_whole_copies_and_can_be_resumed(sort, error, status, message):
    copy = shutil.copyfileobj

    def fail_halfway(source, target):
        if not str(source.name).endswith("b.txt"):
            return copy(source, target)
        target.write(source.read(5))
        target.flush()
        raise error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", fail_halfway)
        assert message in sort(status=status)
    assert read() == {"food/a.txt": PASTA}
    sort()
    assert read() == SORTED


def test_a_file_that_vanishes_before_its_turn_does_not_stop_the_others(sort, monkeypatch):
    source = Path("new/a.txt")
    monkeypatch.setattr(predict.PredictionAggregator, "report", lambda _: source.unlink())
    assert "Nothing was copied for 1 row" in sort()
    assert read() == {"trains/b.txt": CANCELLED}


@posix_only
@pytest.mark.parametrize(
    ("changed", "mode", "file_mode", "folder_mode"),
    [
        ("new/a.txt", 0o755, 0o644, 0o755),
        ("new/a.txt", 0o400, 0o600, 0o700),
        ("new/a.txt", 0o640, 0o640, 0o750),
        ("new", 0o700, 0o600, 0o700),
    ],
)
def test_a_copy_keeps_its_time_and_is_as_private_as_its_source(
    sort, request, changed, mode, file_mode, folder_mode
):
    umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(umask))
    for path in Path().rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    Path(changed).chmod(mode)
    os.utime("new/a.txt", (1e9, 1e9))
    sort()
    copy = Path("sorted/food/a.txt")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (copy, copy.parent, Path("sorted"))]
    assert modes == [file_mode, folder_mode, folder_mode]
    assert copy.stat().st_mtime == 1e9
