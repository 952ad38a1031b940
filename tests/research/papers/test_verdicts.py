"""Each paper runs end to end at a tiny size, with impostors in place of its trained models."""

import copy
import functools
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from nearshot.encoders.catalogue import forget_encoders
from nearshot.research.learners.token_stack import TokenStack
from nearshot.research.papers import reproduction
from nearshot.research.papers.functional_gd import claims as descent_claims
from nearshot.research.papers.functional_gd import experiments as descent
from nearshot.research.papers.low_dimensional import experiments as low_dimensional
from nearshot.research.papers.multiclass import claims as multiclass_claims
from nearshot.research.papers.multiclass import experiments as multiclass
from nearshot.research.papers.paper import Lab
from nearshot.research.tasks.single_index import SingleIndex
from nearshot.training.algorithm_one import AlgorithmOne
from nearshot.training.run import Run

IMPOSTORS = {
    "constant": lambda context, x: 0 * context.y[:, :1].expand(-1, x.shape[1], -1),
    "majority": lambda context, x: context.y.mean(1, True).expand(-1, x.shape[1], -1),
    "untrained": None,
}
ONE_STEP = dict.fromkeys(
    ["steps", "free_steps", "longest_steps", "settling_steps", "image_steps"], 1
)
# Tiny sizes; the claims that need no training and hold; the other claims not about learning; and
# the experiments that train nothing, which are run once.
PAPERS = {
    "one-nn": (
        {"lengths": (16,), "sgd_steps": 1, "adam_steps": 1, "flow_steps": 20}
        | {"last_flow_step": 1e5, "landscape_points": 5},
        {"family-is-invariant", "not-convex"},
        {"rate", "xi-ratio"},
        {"family", "long_flow", "landscape"},
    ),
    "multiclass-one-nn": (
        {"haste": 10**6, "digit_haste": 10**6, "most_seeds": 2, "prompts": 2000},
        {"error-bound", "certificate", "argmax-beats-rounding"},
        {"scaling-identity"},
        {"scaling", "heads", "bounds"},
    ),
    "functional-gd": (
        ONE_STEP | {"prompts": (64,), "draws": 1, "test_prompts": 16, "seeds": 2},
        {"layer-is-step"},
        set(),
        {"construction"},
    ),
    "beyond": (
        {"effort": 0.001, "seeds": 2, "test_prompts": 16},
        set(),
        {"language-models"},
        set(),
    ),
    "low-dimensional": (
        {"lengths": (128,), "joint_steps": 1, "transformer_steps": 1, "test_prompts": 4}
        | {
            "algorithm": AlgorithmOne(
                first_prompts=1, first_length=4, second_prompts=2, penalty=10
            ),
            "seeds": 2,
        },
        set(),
        {"baselines-depend-on-d"},
        {"baselines"},
    ),
}


@functools.cache
def one_seed(lab, spec, seed, real=low_dimensional._one_seed):
    return real(lab, SingleIndex(**spec.model_dump()), seed)


def stand_in(monkeypatch, answers):
    """Every trained model becomes its untrained self, and perhaps answers in this other way."""
    real = Run.learner

    def impostor(untrained):
        learner = copy.deepcopy(untrained)
        learner.forward = answers or learner.forward
        return learner

    def of_run(run, index=0, step=None):
        return real(run, index, 0) if step == 0 else impostor(real(run, index, 0))

    def of_algorithm_one(lab, task, seed):
        untrained, skipped, _ = one_seed(lab, task.spec, seed)
        return untrained, skipped, impostor(untrained)

    monkeypatch.setattr(Run, "learner", of_run)
    monkeypatch.setattr(low_dimensional, "_one_seed", of_algorithm_one)
    # An impostor's answers have no gradient.
    monkeypatch.setattr(descent, "_gradient_norm", gradient_norm_of_weights)


def gradient_norm_of_weights(lab, learner, task, real=descent._gradient_norm):
    vars(learner := copy.deepcopy(learner)).pop("forward", None)
    return real(lab, learner, task)


@pytest.fixture
def tiny(monkeypatch):
    # Without the images extra, only pixels are compared, which takes no time.
    forget_encoders()
    monkeypatch.setitem(sys.modules, "transformers", None)
    episodes = Lab.episodes

    def few(lab, task, count, *rest, **key):
        return episodes(
            lab, task, count if key.get("key", 0) < 1000 else min(count, 200), *rest, **key
        )

    monkeypatch.setattr(Lab, "episodes", few)

    def shrink(name):
        paper = reproduction.find_paper(name)
        sizes = paper.scales["quick"].sizes.model_copy(update=PAPERS[name][0])
        monkeypatch.setitem(paper.scales, "quick", replace(paper.scales["quick"], sizes=sizes))
        return paper, sizes

    return shrink


@pytest.mark.parametrize("name", PAPERS)
def test_no_impostor_passes_a_claim_about_learning(name, tiny, monkeypatch):
    (paper, sizes), (_, hold, others, train_nothing), results = tiny(name), PAPERS[name], {}
    for impostor, answers in IMPOSTORS.items():
        with monkeypatch.context() as patch:
            stand_in(patch, answers)
            for experiment in paper.experiments:
                if (key := experiment.__name__) not in train_nothing & set(results):
                    results[key] = json.loads(json.dumps(experiment(Lab(sizes))))
        for claim in (judge(results) for judge in paper.claims):
            if claim.id in hold | others:
                assert claim.id in others or claim.against_controls()[0] == "holds"
            elif claim.credits_training or impostor != "untrained":
                assert claim.credits_training or claim.id == "encoder-does-the-work"
                # The controls alone must refuse it, were its own tolerance met.
                verdict, _ = replace(claim, verdict="holds").against_controls()
                assert verdict != "holds", (impostor, claim.id)
    check_redrawing(name, results, monkeypatch)


def check_redrawing(name, results, monkeypatch):
    monkeypatch.setattr(Lab, "episodes", None)
    Path("out/results").mkdir(parents=True)
    for key, found in results.items():
        Path(f"out/results/{key}.json").write_text(json.dumps(found))
    claims = reproduction.reproduce(name, Path("out"), scale="quick")
    assert claims == json.loads(Path("out/claims.json").read_text())
    assert set(claims[0]) == {"id", "claim", "expected", "measured", "controls", "verdict"}
    assert all(claim["verdict"] in Path("out/report.html").read_text() for claim in claims)


def test_the_command_resumes_redraws_and_keeps_results_without_controls(
    tiny, nearshot, monkeypatch
):
    tiny(name := "multiclass-one-nn")
    Path("out/results").mkdir(parents=True)
    settings = {"paper": name, "scale": "quick", "seed": 0, "images": None}
    earlier = {"id": "losses", "claim": "", "expected": "", "measured": "0.9", "verdict": "holds"}
    Path("out/settings.json").write_text(json.dumps(settings))
    Path("out/claims.json").write_text(json.dumps([earlier]))
    Path("out/results/losses.json").write_text("{}")
    assert "holds" in nearshot("reproduce", name, "-o", "out", "--redraw").out

    assert "measured no controls" in nearshot("reproduce", name, "-o", "out").err
    assert Path("out/without-controls/results/losses.json").exists()
    page = Path("out/report.html").read_bytes()
    Path("out/report.html").unlink()
    shutil.rmtree("out/runs")
    monkeypatch.setattr(Lab, "episodes", None)
    assert nearshot("reproduce", name, "-o", "out", "--redraw").status == 0
    assert Path("out/report.html").read_bytes() == page
    assert "other settings" in nearshot("reproduce", name, "-o", "out", "--seed", 1).err


def test_embeddings_of_the_wrong_size_are_refused(nearshot):
    Path("few.csv").write_text("1,2,3,4,5\n")
    result = nearshot("reproduce", "functional-gd", "-o", "out", "--embeddings", "few.csv")
    assert "25 lines of 5 numbers" in result.err
    assert not Path("out").exists()


def test_a_stack_that_does_not_erase_is_no_gradient_step(monkeypatch):
    constructed = TokenStack.constructed

    def broken(learner):
        stack = constructed(learner)
        stack.own_output.data.zero_()
        return stack

    monkeypatch.setattr(TokenStack, "constructed", broken)
    results = {"construction": descent.construction(Lab(descent.Sizes(depths=(2,))))}
    assert descent_claims.layer_is_step(results).verdict == "fails"


@pytest.mark.parametrize(("shift", "verdict"), [(0, "holds"), (10, "fails")])
def test_the_scaling_identity_needs_centred_codes(shift, verdict, monkeypatch):
    from nearshot.research.tasks import sphere

    codes = sphere.simplex_codes
    monkeypatch.setattr(sphere, "simplex_codes", lambda c, k, dtype: codes(c, k, dtype) + shift)
    results = {"scaling": multiclass.scaling(Lab(multiclass.Sizes(prompts=60_000)))}
    assert multiclass_claims.scaling_identity(results).verdict == verdict
