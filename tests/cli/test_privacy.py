"""Nothing leaves the machine, and nothing becomes more public than its input."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import constants

from nearshot.encoders.catalogue import find_files
from nearshot.files.privacy import allowed_mode, record_input, track_inputs

from support import MESSAGES, NEW_MESSAGES, drawing, mixed_table

posix_only = pytest.mark.skipif(os.name != "posix", reason="no POSIX permissions")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def sheet(permissions, name="rows.csv"):
    x, y, _ = mixed_table(30)
    x.assign(label=[*y[:20], *[None] * 10]).to_csv(name, index=False)
    Path(name).chmod(permissions)


def test_a_text_prediction_stores_no_device_id_and_queues_no_event(tmp_path):
    find_files("text", "fast")
    home = tmp_path / "home"
    home.mkdir()
    # ONNX Runtime stays silent where it sees a variable of a CI service, so none is passed on.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home), "TMPDIR": str(home), "NEARSHOT_CACHE": "off"}
    environment |= {"HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    arguments = ["predict", MESSAGES, NEW_MESSAGES, "--target", "label", "--encoder", "fast"]
    subprocess.run([sys.executable, "-m", "nearshot", *arguments], env=environment, check=True)
    assert list(home.rglob("*")) == []


def test_the_hub_s_downloaders_are_told_not_to_report():
    script = "import os, nearshot; print(os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"1"


@posix_only
@pytest.mark.parametrize(
    "line",
    [
        "predict rows.csv -o out.csv",
        "predict rows.csv -o out.parquet",
        "predict rows.csv --shares out.xlsx",
        "predict public.csv rows.csv -o out.csv",
        "suggest rows.csv -o out.csv",
        "fit rows.csv -o out.nearshot",
        "evaluate rows.csv --folds 2 --report out.html",
    ],
)
def test_every_output_of_a_private_input_is_private(nearshot, line):
    sheet(0o600)
    sheet(0o644, "public.csv")
    assert nearshot(*line.split(), "--target", "label").status == 0
    assert mode(line.split()[-1]) == 0o600


@posix_only
@pytest.mark.parametrize(
    ("given", "before", "after"),
    [
        (0o644, None, 0o644),
        (0o444, None, 0o644),
        (0o666, None, 0o644),
        (0o640, None, 0o640),
        (0o400, None, 0o600),
        (0o600, 0o664, 0o600),
        (0o644, 0o664, 0o664),
        (0o644, 0o600, 0o600),
    ],
)
def test_an_output_loses_only_the_readers_that_its_input_lacks(nearshot, given, before, after):
    sheet(given)
    if before:
        Path("out.csv").touch()
        Path("out.csv").chmod(before)
    nearshot("predict", "rows.csv", "--target", "label", "-o", "out.csv")
    assert mode("out.csv") == after


@posix_only
def test_another_group_gets_no_right_that_the_input_s_group_has():
    sheet(0o640)
    group = Path("rows.csv").stat().st_gid
    with track_inputs():
        record_input(Path("rows.csv"))
        assert [allowed_mode(Path("out"), 0o664, group + n) for n in (0, 1)] == [0o660, 0o600]


@posix_only
def test_a_private_folder_s_file_gives_a_private_output_outside_it(nearshot):
    Path("private").mkdir(mode=0o700)
    sheet(0o644, "private/rows.csv")
    for output in ("outside.csv", "private/inside.csv"):
        nearshot("predict", "private/rows.csv", "--target", "label", "-o", output)
    assert (mode("outside.csv"), mode("private/inside.csv")) == (0o600, 0o644)


@posix_only
def test_a_private_model_and_a_private_photo_count_as_inputs(nearshot):
    sheet(0o644)
    nearshot("fit", "rows.csv", "--target", "label", "-o", "model.nearshot")
    Path("model.nearshot").chmod(0o600)
    nearshot("predict", "model.nearshot", "rows.csv", "--explain", 1, "-o", "out.csv")
    Path("photos").mkdir()
    for seed in range(3):
        drawing("ellipse", seed).save(f"photos/{seed}.png")
    Path("photos/1.png").chmod(0o600)
    nearshot("suggest", "photos", "-o", "picked.csv")
    assert (mode("out.csv"), mode("picked.csv")) == (0o600, 0o600)


@posix_only
def test_the_cache_is_private_in_a_folder_that_is_not(nearshot):
    Path("cache").mkdir()
    nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label", "--encoder", "fast")
    assert mode("cache/embeddings.sqlite") == 0o600


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_csv_on_standard_output_guards_formulas_unless_it_is_raw(nearshot, command):
    cells = {"x": [1, 2, -3], "=note": ["a", "b", "=1+1"], "label": ["p", "q", None]}
    pd.DataFrame(cells).to_csv("rows.csv", index=False)
    line = [command, "rows.csv", "--target", "label", "--ignore", "=note"]
    guarded, raw = nearshot(*line).rows[-1], nearshot(*line, "--raw").rows[-1]
    assert (guarded["'=note"], guarded["x"], raw["=note"]) == ("'=1+1", "-3", "=1+1")
