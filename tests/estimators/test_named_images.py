"""Images that are classified by the names of their classes, with SigLIP."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from jobs import save
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, models, pre_tokenizers

from nearshot import InContextClassifier, Labelling, NearshotError, NearshotNotice, load
from nearshot.encoders import hub
from nearshot.encoders.catalogue import find_encoder, forget_encoders
from nearshot.encoders.encoder import Reading
from nearshot.encoders.image import DINO_NAME
from nearshot.encoders.siglip import SIGLIP_NAME
from nearshot.labelling.background import BackgroundWorker
from nearshot.notices import collect_notices, notify, send_notices_to

from servers import job_for
from support import assert_equal

NAMES = ["blue square", "green triangle", "red circle"]
TRUTH = NAMES * 2


def draw(name, shift):
    image = Image.new("RGB", (96, 96), "white")
    colour, shape = name.split()
    pen, centre = ImageDraw.Draw(image), (42 + shift, 48, 34)
    if shape == "circle":
        pen.circle(centre[:2], 30, fill=colour)
    else:
        pen.regular_polygon(centre, 4 if shape == "square" else 3, fill=colour)
    return image


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("vectors"))


@pytest.fixture
def paths(shared_cache, monkeypatch):
    """Six pictures in the folder `pictures`, which are encoded once for all the tests."""
    monkeypatch.setenv("NEARSHOT_CACHE", shared_cache)
    Path("pictures").mkdir()
    for number, name in enumerate(TRUTH):
        draw(name, 2 * number).save(f"pictures/{number}.png")
    return sorted(Path("pictures").iterdir())


@pytest.fixture
def without_siglip(monkeypatch):
    """Make SigLIP one that is not on disk, and whose download fails."""
    find, fetch = hub.find_in_hub_cache, hub._fetch_snapshot

    def fetch_others(name, *others, **named):
        if name == SIGLIP_NAME:
            raise OSError("no network")
        return fetch(name, *others, **named)

    def find_others(name, *others):
        return None if name == SIGLIP_NAME else find(name, *others)

    monkeypatch.setattr(hub, "find_in_hub_cache", find_others)
    monkeypatch.setattr(hub, "_fetch_snapshot", fetch_others)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    forget_encoders()
    yield
    forget_encoders()


def encoders(estimator):
    return [identity.name for identity in estimator._model.featurizer.encoders]


def tiny_siglip(folder):
    words = ["</s>", "<unk>", "a", "photo", "of", *" ".join(NAMES).split()]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.SiglipConfig(
        text_config=sizes | {"vocab_size": len(words), "max_position_embeddings": 8},
        vision_config=sizes | {"image_size": 32, "patch_size": 16},
    )
    model = transformers.SiglipModel(config).eval()
    processor = transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    tokenizer.save(f"{folder}/tokenizer.json")
    return model, processor, tokenizer


def test_with_no_examples_the_scores_are_siglip_s_own_similarities(paths):
    reference, processor, tokenizer = tiny_siglip("tiny")
    ids = [[*tokenizer.encode(f"a photo of a {name}").ids, 0, 0] for name in NAMES]
    pixels = processor(images=[Image.open(path) for path in paths], return_tensors="pt")
    with torch.no_grad():
        output = reference(input_ids=torch.tensor(ids), **pixels)
    similarities = (output.image_embeds @ output.text_embeds.T).numpy()

    model = InContextClassifier(encoder="tiny", classes=NAMES).fit([], [])
    logits = np.log(model.predict_proba(paths))
    found, expected = (x - x.mean(axis=1, keepdims=True) for x in (logits, similarities))
    assert_equal(found / np.linalg.norm(found), expected / np.linalg.norm(expected), 1e-3)


def test_names_alone_classify_pictures_and_texts_alike(paths):
    model = InContextClassifier(classes=NAMES, encoder="fast").fit([], [])
    assert model.predict(paths).tolist() == TRUTH
    assert model.score(paths, TRUTH) == 1
    assert model.predict(["a round thing, the colour of blood"]).tolist() == ["red circle"]
    assert len(model.suggest(paths, 2)) == 2
    assert model.explain(paths[:1]).contributions.shape == (1, 0)


def test_unlabelled_pictures_can_join_the_names(paths):
    model = InContextClassifier(classes=NAMES).fit([], [], unlabeled=paths)
    assert model.predict(paths).tolist() == TRUTH


@pytest.mark.parametrize(
    ("n_examples", "settings", "expected"),
    [
        (1, {"classes": NAMES}, [SIGLIP_NAME]),
        (3, {"classes": NAMES}, [SIGLIP_NAME]),
        (3, {}, [DINO_NAME]),
        (3, {"classes": NAMES, "class_names": False}, [DINO_NAME]),
        (3, {"classes": NAMES, "encoder": "dinov2-small"}, [DINO_NAME]),
        (3, {"encoder": "thorough"}, [DINO_NAME, SIGLIP_NAME]),
        (60, {"classes": NAMES}, [DINO_NAME]),
    ],
)
def test_the_encoder_follows_the_names_and_the_examples(paths, n_examples, settings, expected):
    x, y = (paths * 10)[:n_examples], (TRUTH * 10)[:n_examples]
    model = InContextClassifier(**settings).fit(x, y)
    assert encoders(model) == expected
    assert model.predict(paths).tolist() == TRUTH


@pytest.mark.parametrize("encoder", ["auto", "siglip"])
def test_examples_overrule_names_that_are_wrong(paths, encoder):
    swapped = (NAMES[1:] + NAMES[:1]) * 2
    model = InContextClassifier(classes=NAMES, encoder=encoder).fit(paths[:3], swapped[:3])
    assert encoders(model) == [DINO_NAME if encoder == "auto" else SIGLIP_NAME]
    assert model.predict(paths).tolist() == swapped


@pytest.mark.parametrize("classes", [NAMES, None])
def test_a_saved_model_keeps_its_encoder_since_it_has_no_images(paths, classes):
    model = InContextClassifier(classes=classes).fit(paths[:2], TRUTH[:2])
    model.save("model.nearshot")
    loaded = load("model.nearshot")
    assert_equal(loaded.predict_proba(paths), model.predict_proba(paths), 0)
    for path in paths[:2]:
        path.unlink()
    loaded.set_params(classes=None if classes else NAMES).add_examples(paths[2:], TRUTH[2:])
    assert encoders(loaded) == encoders(model)


def test_an_encoder_that_reads_no_names_needs_examples(paths):
    with pytest.raises(NearshotError, match="which takes SigLIP"):
        InContextClassifier(classes=NAMES, encoder="dinov2-small").fit([], [])
    with pytest.raises(NearshotError, match="encoder is for text"):
        InContextClassifier(classes=NAMES, encoder="all-MiniLM-L6-v2").fit([], []).predict(paths)


def test_paths_in_strings_are_not_taken_for_texts(paths):
    model, strings = InContextClassifier(classes=NAMES, encoder="fast"), list(map(str, paths))
    with pytest.raises(NearshotError, match="strings that name images"):
        model.fit([], []).predict(strings)
    with pytest.raises(NearshotError, match="strings that name images"):
        model.fit([], [], unlabeled=strings)


@pytest.mark.parametrize("encoder", ["auto", "siglip"])
def test_one_empty_class_does_not_make_wrong_names_trusted(paths, encoder):
    swapped = (NAMES[1:] + NAMES[:1]) * 2
    model = InContextClassifier(classes=[*NAMES, "other"], encoder=encoder)
    with pytest.warns(NearshotNotice, match="hardly ever be predicted"):
        model.fit(paths, swapped)
    assert model.predict([draw(name, 13) for name in NAMES]).tolist() == swapped[:3]


def test_pictures_with_no_label_do_not_count_against_the_names(paths):
    blanks = [Image.new("RGB", (96, 96), (shade,) * 3) for shade in range(0, 240, 40)]
    y = [[name] for name in NAMES] + [[] for _ in blanks]
    assert encoders(InContextClassifier(classes=NAMES).fit(paths[:3] + blanks, y)) == [SIGLIP_NAME]


def test_a_class_with_more_examples_gets_next_to_no_bias(paths):
    more = [draw(NAMES[0], shift) for shift in range(-9, 0)]
    model = InContextClassifier(classes=NAMES).fit(more + paths[1:3], NAMES[:1] * 9 + NAMES[1:])
    bias = model._model.solution.calibration.bias
    assert bias.max() - bias.min() < 0.2


@pytest.mark.parametrize("encoder", ["thorough", "siglip"])
def test_a_model_from_before_captions_takes_more_examples(paths, encoder, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("nearshot.encoders.presets._load_if_available", lambda *_: None)
        earlier.setattr(find_encoder("image", "siglip"), "reading", Reading())
        InContextClassifier(encoder=encoder).fit(paths[:3], NAMES).save("model.nearshot")
    model = load("model.nearshot", encoder=encoder)
    before = encoders(model)
    monkeypatch.setenv("NEARSHOT_CACHE", "off")
    assert encoders(model.add_examples(paths[3:4], NAMES[:1])) == before


def test_the_size_is_told_before_the_download_and_examples_can_do_without(paths, without_siglip):
    with collect_notices() as notices:
        model = InContextClassifier(classes=NAMES).fit(paths[:3], NAMES)
    assert "813 MB" in str(notices[0])
    assert f"Going on without {SIGLIP_NAME}" in str(notices[1])
    assert encoders(model) == [DINO_NAME]
    with pytest.raises(NearshotError, match="cannot be downloaded"):
        InContextClassifier(classes=NAMES).fit([], [], unlabeled=paths)


def test_the_commands_start_from_names(paths, nearshot):
    classes = ["--classes", ",".join(NAMES)]
    rows = nearshot("predict", "pictures", *classes, "--copy-to", "sorted").rows
    assert [row["prediction"] for row in rows] == TRUTH
    assert sorted(path.name for path in Path("sorted/red circle").iterdir()) == ["2.png", "5.png"]

    suggested = nearshot("suggest", "pictures", *classes, "-n", 2)
    assert len(suggested.rows) == 2
    assert "too little to learn from" not in suggested.err

    assert nearshot("fit", "pictures", *classes, "-o", "model.nearshot").status == 0
    rows = nearshot("predict", "model.nearshot", "pictures").rows
    assert [row["prediction"] for row in rows] == TRUTH


def job_encoders(job):
    return [identity.name for identity in job.pool.encoders]


def test_a_job_with_classes_has_answers_before_any_label(paths):
    job = Labelling(paths, classes=NAMES, accuracy=0.5)
    assert job.next()
    assert job_encoders(job._job) == [SIGLIP_NAME]
    model = job._job.teacher.current_model().model
    assert not len(model.training_set.y)
    assert model.tuning.trust.names


def test_a_job_turns_to_the_names_once_two_classes_have_no_label_and_stays(paths):
    with job_for("pictures") as job:
        worker = BackgroundWorker(job)
        with worker.running():
            with job.lock:
                job.class_editor.add(NAMES[0])
                save(job, {0: NAMES[0]})
                job.class_editor.add(NAMES[1])
            worker.wait()
            assert job_encoders(job) == [DINO_NAME]
            with job.lock:
                job.class_editor.add(NAMES[2])
            worker.wait()
        assert not worker.problem
        model = job.teacher.current_model().model
        predicted = job.pool.predict(model, np.arange(6)).values()
        assert predicted.tolist() == TRUTH
        save(job, {1: NAMES[1], 2: NAMES[2]})
    with job_for("pictures") as job:
        job.catch_up()
        assert job_encoders(job) == [SIGLIP_NAME]


def test_a_job_tells_of_the_download_while_it_runs(paths, monkeypatch):
    heard, heard_in_time = [], []

    def download():
        notify(hub.LargeDownload(SIGLIP_NAME, 813))
        heard_in_time.append(bool(heard))

    with job_for("pictures") as job, send_notices_to(heard.append):
        prepare = job.teacher.prepare
        monkeypatch.setattr(job.teacher, "prepare", lambda: download() or prepare())
        with (worker := BackgroundWorker(job)).running():
            worker.wait()
    assert heard_in_time == [True]
