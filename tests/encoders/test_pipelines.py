"""An encoder is run as its own files say. sentence-transformers is the reference."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer

from nearshot import InContextClassifier, NearshotError, NearshotNotice, load
from nearshot.encoders.bert_text import BertTextEncoder
from nearshot.encoders.catalogue import find_encoder, find_files
from nearshot.encoders.language import MULTILINGUAL_NAME
from nearshot.encoders.presets import E5_NAME

from support import assert_equal, drawing

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Where is my parcel?", "It never came", "I was charged twice", "Die Rechnung", "", "ok"]
LABELS = ["delivery", "delivery", "billing", "billing"]


def embeddings(name, texts=TEXTS):
    encoder = find_encoder("text", str(name))
    found = encoder.encode(dict(zip(texts, texts, strict=True)))
    return encoder.reading.split(np.stack([found[text] for text in texts]))["embedding"]


def expected(name, texts=TEXTS, **options):
    return SentenceTransformer(str(name)).encode(texts, normalize_embeddings=True, **options)


def tiny_model(folder, pooling="mean", after=(), family="bert", **options):
    """Random weights, and MiniLM's tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(find_files("text", MINILM).folder)
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, **sizes, initializer_range=0.3)
    transformers.AutoModel.from_config(config).save_pretrained("raw")
    tokenizer.save_pretrained("raw")
    steps = [modules.Transformer("raw", max_seq_length=16), modules.Pooling(24, pooling), *after]
    SentenceTransformer(modules=steps, **options).save(folder, create_model_card=False)
    return Path(folder)


def set_pooling(folder, mode):
    (folder / "1_Pooling").mkdir(exist_ok=True)
    settings = {"embedding_dimension": 24, "pooling_mode": mode}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(settings))


@pytest.mark.parametrize(
    ("name", "reference", "prompt"),
    [
        ("fast", MINILM, ""),
        (E5_NAME, E5_NAME, "query: "),
        (MULTILINGUAL_NAME, MULTILINGUAL_NAME, ""),
    ],
)
def test_the_built_in_encoders_match_the_library(name, reference, prompt):
    folder = find_files("text", reference).folder
    assert_equal(embeddings(name), expected(folder, prompt=prompt), 1e-4)


@pytest.mark.parametrize("family", ["bert", "electra"])
@pytest.mark.parametrize("pooling", ["cls", "max", "lasttoken", "weightedmean"])
def test_pooling_dense_layers_and_the_prompt_come_from_the_files(family, pooling):
    prompts = {"prompts": {"classification": "topic: "}}
    folder = tiny_model("model", pooling, [modules.Dense(24, 10)], family, **prompts)
    assert_equal(embeddings(folder), expected(folder, prompt="topic: "), 1e-4)
    assert find_encoder("text", "model").reading.blocks == (("embedding", 10), ("opening", 48))


def change_settings(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def with_extras(family="bert"):
    after = [modules.Dense(24, width, use_residual=True) for width in (24, 10)]
    return tiny_model("model", "mean", [*after, modules.Normalize()], family, truncate_dim=6)


@pytest.mark.parametrize("family", ["bert", "electra"])
def test_residual_layers_and_truncation_come_from_the_files(family):
    folder = with_extras(family)
    assert_equal(embeddings(folder), expected(folder), 1e-4)
    assert isinstance(find_encoder("text", "model"), BertTextEncoder) == (family == "bert")
    model = InContextClassifier(encoder="model").fit(TEXTS[:4], LABELS)
    model.save("saved.nearshot")
    assert_equal(load("saved.nearshot").predict_proba(TEXTS), model.predict_proba(TEXTS), 0)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("2_Dense/config.json", {"module_output_name": "unused"}),
        ("3_Normalize/config.json", {"module_output_name": "unused"}),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"max_length": 4}}}),
        ("sentence_bert_config.json", {"config_args": {"num_hidden_layers": 1}}),
    ],
)
def test_any_other_setting_is_left_to_the_library(file, settings):
    folder = tiny_model("model", after=[modules.Dense(24, 24), modules.Normalize()])
    change_settings(folder / file, **settings)
    assert_equal(embeddings(folder), expected(folder), 1e-4)
    assert not isinstance(find_encoder("text", "model"), BertTextEncoder)


def test_a_model_with_no_vector_for_a_whole_text_is_refused():
    folder = tiny_model("model", after=[modules.Normalize()])
    change_settings(folder / "2_Normalize/config.json", module_input_name="token_embeddings")
    with pytest.raises(NearshotError, match="a vector for each token"):
        embeddings(folder)


def test_a_model_saved_without_the_extras_goes_on_without_them():
    folder = tiny_model("model", after=[modules.Dense(24, 24)])
    model = InContextClassifier(encoder="model").fit(TEXTS[:4], LABELS)
    chances = model.predict_proba(["a new one"])
    model.save("saved.nearshot")
    assert b"truncate_dim" not in Path("saved.nearshot").read_bytes()
    change_settings(folder / "2_Dense/config.json", use_residual=True)
    change_settings(folder / "config_sentence_transformers.json", truncate_dim=6)
    change_settings(folder / "sentence_bert_config.json", config_args={"num_hidden_layers": 1})
    assert_equal(load("saved.nearshot").predict_proba(["a new one"]), chances, 0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_in_half_precision_are_run_in_float32(dtype):
    folder = tiny_model("model")
    weights = load_file(folder / "model.safetensors")
    halved = {name: weight.to(dtype) for name, weight in weights.items()}
    save_file(
        {name: weight.float() for name, weight in halved.items()}, folder / "model.safetensors"
    )
    reference = expected(folder)
    save_file(halved, folder / "model.safetensors")
    assert_equal(embeddings(folder), reference, 1e-4)
    assert isinstance(find_encoder("text", "model"), BertTextEncoder)


def test_an_onnx_folder_has_its_own_pooling_and_length():
    folder = Path(shutil.copytree(find_files("text", "fast").folder, "onnx"))
    steps = [("Transformer", ""), ("Pooling", "1_Pooling")]
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": p} for kind, p in steps]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 64}')
    set_pooling(folder, "cls")
    reference = SentenceTransformer(str(find_files("text", MINILM).folder))
    firsts = np.stack([s[0] for s in reference.encode(TEXTS, output_value="token_embeddings")])
    assert_equal(embeddings(folder), firsts / np.linalg.norm(firsts, axis=1, keepdims=True), 1e-4)
    assert find_encoder("text", "onnx").reading.pipeline.tokens == 64
    change_settings(folder / "sentence_bert_config.json", transformer_task="fill-mask")
    with pytest.raises(NearshotError, match=r"transformer_task=.* needs its safetensors"):
        embeddings(folder)


def test_a_prefix_does_not_depend_on_the_folder_s_name():
    shutil.copytree(find_files("text", E5_NAME).folder, "mine")
    assert_equal(embeddings("mine"), embeddings(E5_NAME), 1e-6)
    assert find_encoder("text", str(tiny_model("e5-small-v2"))).reading.prefix == ""


def test_the_same_weights_with_another_pooling_are_another_encoder():
    folder = tiny_model("model")
    InContextClassifier(encoder="model").fit(TEXTS[:4], LABELS).save("saved.nearshot")
    before = embeddings(folder)
    set_pooling(folder, "max")
    assert_equal(embeddings(folder), expected(folder), 1e-4)
    assert not np.allclose(embeddings(folder), before, atol=0.01)
    with pytest.raises(NearshotError, match="pooling, length or dense layers differ"):
        load("saved.nearshot").predict(["something new"])


def test_a_model_with_no_stated_pooling_gets_notice():
    tiny_model("model")
    with pytest.warns(NearshotNotice, match="mean is taken"):
        InContextClassifier(encoder="raw").fit(TEXTS[:4], LABELS)


def test_a_saved_model_finds_its_folder_from_elsewhere_and_takes_a_copy(monkeypatch):
    tiny_model("model")
    model = InContextClassifier(encoder=["fast", "model"]).fit(TEXTS[:4], LABELS)
    Path("away").mkdir()
    monkeypatch.chdir("away")
    model.save("saved.nearshot")
    chances = model.predict_proba(["a new one"])
    assert_equal(load("saved.nearshot").predict_proba(["a new one"]), chances, 0)
    shutil.move("../model", "moved")
    moved = load("saved.nearshot", encoder="moved")
    assert_equal(moved.predict_proba(["a new one"]), chances, 1e-6)
    assert moved.add_examples(["Close it"], ["account"]).predict(["Close it"]) == ["account"]
    with pytest.raises(NearshotError, match="another encoder"):
        load("saved.nearshot", encoder=E5_NAME)


def test_a_static_model_works():
    tokenizer = Tokenizer.from_file(str(find_files("text", "fast").folder / "tokenizer.json"))
    SentenceTransformer(modules=[modules.StaticEmbedding(tokenizer, embedding_dim=32)]).save("bag")
    assert_equal(embeddings("bag", TEXTS[:4]), expected("bag", TEXTS[:4]), 1e-5)
    model = InContextClassifier(encoder="bag").fit(TEXTS[:4], LABELS)
    assert model.predict([*TEXTS[:4], ""])[:4].tolist() == LABELS


@pytest.mark.parametrize(("subfolder", "kept"), [("", None), ("0_CLIPModel", None), ("", 5)])
def test_a_clip_model_serves_text_and_images(subfolder, kept):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = ["<|startoftext|>", "<|endoftext|>"]
    words += [letter + end for letter in "abcdefghijklmnopqrstuvwxyz?" for end in ("", "</w>")]
    text = sizes | {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.CLIPConfig(text_config=text, vision_config=sizes, projection_dim=8)
    home = Path("clip", subfolder)
    transformers.CLIPModel(config).save_pretrained(home)
    tokenizer = transformers.CLIPTokenizer({word: i for i, word in enumerate(words)}, [])
    transformers.CLIPProcessor(transformers.CLIPImageProcessorPil(), tokenizer).save_pretrained(
        home
    )
    step = {"idx": 0, "name": "0", "path": subfolder}
    step["type"] = "sentence_transformers.models.CLIPModel"
    Path("clip/modules.json").write_text(json.dumps([step]))
    Path("clip/config_sentence_transformers.json").write_text(json.dumps({"truncate_dim": kept}))

    assert_equal(embeddings("clip", TEXTS[:4]), expected("clip", TEXTS[:4]), 1e-4)
    shapes = ["ellipse", "rectangle"]
    pictures = [drawing(shape, seed) for seed, shape in enumerate(shapes)]
    model = InContextClassifier(encoder="clip").fit(pictures, shapes)
    assert_equal(
        model._model.examples.x[model._model.examples.positions.argsort()],
        expected("clip", pictures),
        1e-4,
    )
    dense = {"path": "1_Dense", "type": "sentence_transformers.models.Dense"}
    Path("clip/modules.json").write_text(json.dumps([step, dense]))
    with pytest.warns(NearshotNotice, match="not applied to images: 'Dense'"):
        InContextClassifier(encoder="clip").fit(pictures, shapes)
