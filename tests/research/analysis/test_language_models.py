import json
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

from nearshot.research.analysis import prompting
from nearshot.research.analysis.causal_lm import CausalLM
from nearshot.research.analysis.language_models import analyse_probabilities

from support import assert_equal


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A GPT-2 with random weights."""
    folder, tokenizer = tmp_path_factory.mktemp("tiny"), Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, special_tokens=["<end>"])
    tokenizer.train_from_iterator(["Input: Label: A B C D good bad film"], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(folder)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 400, "initializer_range": 0.3}
    config = GPT2Config(
        vocab_size=tokenizer.get_vocab_size(), **sizes, bos_token_id=0, eos_token_id=0
    )
    GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("start", ["Input: a film\nLabel: good\n\nInput: ", ""])
def test_sharing_a_start_gives_the_probabilities_of_each_text_alone(tiny, start):
    model, plain = CausalLM(str(tiny)), GPT2LMHeadModel.from_pretrained(tiny)
    texts = [start + end for end in ("a", "bad film <end> Label:", "good good")]
    alone = [
        plain(torch.tensor([model.tokenize(text)])).logits[0, -1].softmax(-1) for text in texts
    ]
    assert_equal(
        model.next_token_probabilities(texts, [5, 70]), torch.stack(alone)[:, [5, 70]], 1e-6
    )
    assert 0 not in model.tokenize(texts[1])


def save_model_of(family, tiny, **settings):
    """Save a model with random weights and the tiny one's tokenizer, and return it."""
    (tokenizer := AutoTokenizer.from_pretrained(tiny)).save_pretrained(family)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), initializer_range=0.3, **sizes, **heads, **settings
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(family)
    return model


@pytest.mark.parametrize(
    ("family", "settings", "can_share_prefix"),
    [
        ("lfm2", {"full_attn_idxs": [1]}, False),
        ("mamba", {}, False),
        ("rwkv", {}, False),
        ("gemma2", {"final_logit_softcapping": 2.0, "sliding_window": 4, "head_dim": 8}, True),
        ("cohere", {"logit_scale": 0.5, "eos_token_id": 0}, True),
    ],
)
def test_any_architecture_gives_its_own_probabilities(tiny, family, settings, can_share_prefix):
    plain, model = save_model_of(family, tiny, **settings), CausalLM(family)
    texts = [f"Input: a film\nLabel: good\n\nInput: {end}" for end in ("a", "bad film Label:")]
    alone = [
        plain(torch.tensor([model.tokenize(text)])).logits[0, -1].softmax(-1) for text in texts
    ]
    assert_equal(
        model.next_token_probabilities(texts, [5, 70]), torch.stack(alone)[:, [5, 70]], 1e-6
    )
    assert model.can_share_prefix == can_share_prefix


def test_the_command_on_a_hybrid_model(tiny, nearshot):
    save_model_of("lfm2", tiny, full_attn_idxs=[1])
    result = nearshot("identify", "--model", "lfm2", "-o", "out", "--prompts", 30, "--n-context", 2)
    assert result.status == 0, result.err
    assert json.loads(Path("out/identify.json").read_text())["prompts"].startswith("30 prompts")


def test_the_words_of_a_prompt_are_its_vectors():
    prompts = prompting.sample_number_prompts(3, 4, 0)
    *examples, query = (part.split() for part in prompts.render(2)[5].split("\n\n"))
    numbers = torch.tensor([[int(a), int(b)] for _, a, b, *_ in (*examples, query)])
    x, y, queries, _ = (part[2] for part in prompts.episode.tensors)
    assert_equal((numbers - 54.5) / 26, torch.cat([x, queries[5:6]]), 1e-6)
    assert [example[-1] for example in examples] == ["AB"[label] for label in y.argmax(-1)]
    assert query[-1] == "Label:"


def planted(answers):
    prompts = prompting.sample_number_prompts(90, 6, 0)
    x, y, queries, _ = prompts.episode.tensors
    x += 0.01 * torch.randn_like(x)  # Whole numbers would tie for the nearest.
    nearest = y.take_along_dim(torch.cdist(queries, x).argmin(-1)[..., None], dim=1)
    chances = 0.8 * (torch.tensor([0.55, 0.45]) + answers(y, nearest))
    return analyse_probabilities("planted", prompts, chances, None, 0.05)


def test_planted_biases_are_measured_and_their_mixture_has_no_name():
    found = planted(lambda y, near: 0.05 * y.sum(1, True) + 0.2 * y[:, -1:] + 0.15 * near)
    effects = {name: score.value for name, score in found.bias.items()}
    assert effects == pytest.approx(
        {"frequency": 0.05, "recency": 0.2, "nearness": 0.15}, abs=0.002
    )
    assert found.identification.best is None
    assert found.on_labels == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("mean", lambda y, near: 0.8 * ((4 * y.mean(1, True)).softmax(-1) - 0.5) + 0 * near),
        ("recency", lambda y, near: -0.3 * y[:, -1:] + 0 * near),
    ],
)
def test_a_bias_alone_is_not_taken_for_learning(name, answers):
    assert planted(answers).identification.best == name


def test_a_timid_and_biased_nearest_neighbour_is_still_named():
    found = planted(lambda y, near: 0.3 * near)
    assert (found.identification.best, found.identification.parameters) == ("knn", {"k": 1})
    assert found.accuracy["model"] == found.accuracy["1-NN"]


def test_the_command_on_a_users_texts(tiny, nearshot):
    rows = [f"{n},<b>film</b> {n} is {word},{word}" for n in range(9) for word in ("good", "bad")]
    Path("films.csv").write_text("\n".join(["id,text,tone", *rows, "9,no label,"]))
    command = ["identify", "--model", tiny, "-o", "out", "--examples", "films.csv"]
    result = nearshot(*command, "--target", "tone", "--prompts", 30, "--n-context", 4, "--json")
    found = json.loads(result.out)
    assert found == json.loads(Path("out/identify.json").read_text())
    assert "no-examples" in {row["candidate"] for row in found["table"]} & set(found["accuracy"])
    assert found["sample"].count("Label: good") + found["sample"].count("Label: bad") == 4
    assert "goes to the labels at all" in found["summary"]
    assert "&lt;b&gt;film" in Path("out/identify.html").read_text()
    assert "examples may repeat" in result.err
    assert "go together" in nearshot(*command).err
    Path("films.csv").write_text(
        "\n".join(["text,tone", *("film " * 40 + row[-9:] for row in rows)])
    )
    assert "opening that they share" in nearshot(*command, "--target", "tone").err


def test_a_rare_class_is_asked_as_often_as_any_and_no_query_is_an_example(tiny):
    labelled = {f"film {n}": "good" if n > 2 else "bad" for n in range(60)}
    prompts = prompting.sample_text_prompts(
        CausalLM(str(tiny)), labelled, 100, 12, 0, symbols=False
    )
    assert prompts.episode.query_y.mean(dim=(0, 1)).abs().max() < 0.05
    assert not any(set(texts[:12]) & set(texts[12:]) for texts in prompts.inputs)
    labels = prompts.episode.context.y[7].argmax(dim=-1)
    assert [labelled[text] for text in prompts.inputs[7][:12]] == [
        prompts.class_names[k] for k in labels
    ]


def test_what_cannot_be_asked_is_refused(tiny, nearshot):
    assert "at most 400" in nearshot("identify", "--model", tiny, "-o", "o", "--n-context", 99).err
    assert "-o DIR" in nearshot("identify", "--model", tiny).err
    assert "either" in nearshot("identify").err
    Path("bert").mkdir()
    Path("bert/model.safetensors").touch()
    Path("bert/config.json").write_text('{"architectures": ["BertForMaskedLM"]}')
    assert "not a causal language model" in nearshot("identify", "--model", "bert", "-o", "o").err
