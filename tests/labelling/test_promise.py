"""The promise follows from the check, whatever is done to the labels, the classes or the input."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import answer, label_until, save, vectors

from nearshot.labelling.review import Review, RowFilter
from nearshot.labelling.samples import estimate_class_shares, labelled_random_rows
from nearshot.workflows.export import export_rows

from servers import job_for


def sheet(n=400, noise=0.2, seed=0):
    """Write rows.csv, in which every fifth row is a copy, and return it with the true labels."""
    x, y = vectors(n, noise, seed)
    x.iloc[::5] = x.iloc[1::5].to_numpy()
    y[::5] = np.where(np.arange(n // 5) % 9, y[1::5], "up")
    rows = x.assign(id=[f"r{row:04}x" for row in range(n)], truth=y)
    write(rows)
    return rows, y


def write(rows):
    """Write these rows to rows.csv, without their true labels."""
    rows.drop(columns="truth").to_csv("rows.csv", index=False)


def opened(**options):
    """Open the job on rows.csv, for a `with` block."""
    return job_for("rows.csv", classes="up,down", **options)


def exported(job):
    """Export the finished file, and return it as a frame."""
    export_rows(job.labelled, job, Path("out.csv"), with_predictions=True, raw=False)
    return pd.read_csv("out.csv")


def was_lucky(findings, truth):
    """Work out from the true labels whether the one event that has a risk stayed away."""
    is_wrong, plan = findings.values != truth[findings.rows], findings.check.plan
    drawn = sorted(place for place in findings.check.draws if is_wrong[place])
    cut = drawn[plan.cut_at - 1] if len(drawn) >= plan.cut_at else len(is_wrong)
    return is_wrong[:cut].sum() - min(len(drawn), plan.cut_at - 1) <= plan.max_undetected


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_at_every_step_of_a_careless_job(seed):
    rows, truth = sheet(seed=seed)
    rng = np.random.default_rng(seed)
    n_bounded = 0
    with opened(seed=seed) as job:
        label_until(job, truth, "checking")
        assert was_lucky(job.goal.proof_state().findings, truth)
    for _ in range(3):
        with opened() as job:
            truth = rows.truth.to_numpy()
            for _ in range(25):
                offered = [offer.row for offer in job.goal.rank(3)]
                values, labelled = job.goal.answers().values, job.store.snapshot().rows
                right = np.flatnonzero((values == truth) & job.goal.proof_state().is_open)
                match rng.integers(8):
                    case 0:
                        hard = [row for row in offered if values[row] != truth[row]]
                        save(job, dict.fromkeys(hard), "skip")
                    case 1:
                        confirmed = rng.permutation(right)[:8].tolist()
                        save(job, {row: truth[row] for row in confirmed}, picked="confirmed")
                    case 2:
                        save(job, dict.fromkeys(rng.choice(labelled, 2).tolist()), "clear")
                    case 3:
                        job.set_accuracy(rng.choice([0.85, 0.9, 0.97]))
                    case _:
                        answer(job, truth, 6)
                state, answers = job.goal.proof_state(), job.goal.answers()
                is_wrong = (answers.values != truth) | ~answers.has_answer
                assert is_wrong[state.is_open].sum() <= state.max_mistakes
                n_bounded += state.max_mistakes < state.is_open.sum() / 2
        more, labels = vectors(3, 0.5, 100 + len(rows))
        more = more.assign(id=[f"n{len(rows)}{n}x" for n in range(3)], truth=labels)
        rows = pd.concat([rows.sample(len(rows) - 2, random_state=seed), more])
        write(rows)
    assert n_bounded > 15


def test_the_export_holds_the_answers_that_were_checked_through_a_sort_and_a_restart():
    rows, truth = sheet()
    with opened() as job:
        label_until(job, truth, "checking")
        frozen = exported(job)
        assert not frozen.accepted.fillna(False).any()
        answer(job, truth, 10)
        waiting = rows.id[job.goal.hidden_rows()]
    write(rows[::-1].rename(columns={"v3": "another name"}))
    with opened() as job:
        assert len(job.goal.hidden_rows()) == len(waiting)
    write(rows)
    with opened() as job:
        assert set(rows.id[job.goal.hidden_rows()]) == set(waiting)
        label_until(job, truth, "finished")
        progress, found = job.goal.advise(), exported(job)
    is_predicted = found.source == "predicted"
    assert found.accepted[is_predicted].all()
    columns = ["label", "confidence"]
    assert found[is_predicted][columns].equals(frozen[is_predicted][columns])
    whole, alone = map(int, re.findall(r"at least (\d+)%", progress.promise))
    assert 90 <= whole <= 100 * (found.label == truth).mean()
    assert alone <= 100 * (found.label == truth)[is_predicted].mean()

    write(rows.sort_values("v1"))
    with opened() as job:
        assert job.goal.advise() == progress
        job.catch_up()
        assert exported(job).set_index("id").label[found.id].tolist() == found.label.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_export_and_its_input_can_share_a_file_of_labels_without_ids(seed):
    rows, truth = sheet(seed=seed)
    rows.drop(columns=["id", "truth"]).to_csv("rows.csv", index=False)
    original = Path("rows.csv").read_bytes()
    with opened() as job:
        label_until(job, truth, "finished")
        counts, promise, found = job.store.class_counts(), job.goal.advise().promise, exported(job)
    shuffled = found.sample(frac=1, random_state=seed).to_csv(index=False).encode()
    for content in (shuffled, original, found.to_csv(index=False).encode(), original):
        Path("rows.csv").write_bytes(content)
        with opened() as job:
            assert (job.store.class_counts(), job.store.unmatched_rows) == (counts, [])
            assert job.goal.advise().promise == promise


def test_a_new_or_edited_row_counts_as_a_mistake_until_it_is_labelled():
    rows, truth = sheet()
    with opened() as job:
        label_until(job, truth, "finished")
        bound, row = (
            job.goal.proof_state().max_mistakes,
            np.flatnonzero(job.goal.proof_state().is_open)[-1],
        )
    rows.loc[row, ["v1", "v2"]] = rows.loc[row, ["v2", "v1"]].to_numpy()
    more, labels = vectors(20, 0, 9)
    rows = pd.concat([rows, more.assign(id=[f"n{n}x" for n in range(20)], truth=labels)])
    write(rows)
    with opened() as job:
        assert (job.goal.proof_state().max_mistakes, job.goal.advise().stage) == (
            bound + 21,
            "checking",
        )
        assert set(answer(job, rows.truth.to_numpy(), 50)) <= {row, *range(400, 420)}
        assert job.goal.advise().is_proved


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("change", ["on top", "below", "in place of the oldest"])
def test_a_new_copy_never_passes_for_a_row_that_was_checked(has_ids, change):
    x, y = vectors(12, 0)
    picks = np.random.default_rng(0).integers(12, size=460)
    rows = x.iloc[picks].assign(truth=y[picks], id=[f"r{n:04}x" for n in range(460)])
    old, new = rows[:400], rows[400:]
    columns = rows.columns if has_ids else rows.columns[:-1]
    write(old[columns])
    with opened() as job:
        label_until(job, old.truth.to_numpy(), "finished")
    parts = {"on top": [new, old], "below": [old, new], "in place of the oldest": [old[60:], new]}
    rows = pd.concat(parts[change])
    write(rows[columns])
    with opened() as job:
        state = job.goal.proof_state()
        is_frozen = state.active.matched.is_frozen & state.is_open if state.active else []
        found = set(rows.id.iloc[np.flatnonzero(is_frozen)])
        assert not found & set(new.id)
        assert len(found) > 250 or not (has_ids or change == "below")


def test_trying_another_goal_loses_no_proof():
    _, truth = sheet(1500, 0.02)
    with opened() as job:
        job.set_accuracy(0.7)
        label_until(job, truth, "finished")
        before = exported(job)
        job.set_accuracy(0.9)
        label_until(job, truth, "checking")
        answer(job, truth, 3)
        assert job.goal.proof_state().findings.check.id == 2
    with opened() as job:
        job.set_accuracy(0.7)
        after = exported(job)
        is_predicted = after.source == "predicted"
        assert after.accepted[is_predicted].all()
        assert after.confidence[is_predicted].equals(before.confidence[is_predicted])
        job.set_accuracy(0.9)
        assert job.goal.proof_state().findings.check.id == 2


def test_a_drawn_row_shows_no_answer_and_a_skip_counts_as_a_mistake():
    _, truth = sheet()
    with opened() as job:
        label_until(job, truth, "checking")
        drawn = [offer.row for offer in job.goal.rank(1000)]
        assert not Review(job).find(RowFilter()).shows_prediction[drawn].any()
        save(job, dict.fromkeys(drawn), "skip")
        findings = job.goal.proof_state().findings
        assert findings.cut == np.sort(findings.check.draws)[findings.check.plan.cut_at - 1]
        assert not len(labelled_random_rows(job, for_unlabelled_rows=False))


def test_a_much_higher_goal_starts_a_check_with_less_risk_and_a_lower_one_needs_none():
    _, truth = sheet(1500, 0.02)
    with opened() as job:
        job.set_accuracy(0.7)
        label_until(job, truth, "finished")
        first, cost = job.goal.proof_state().findings.check, job.goal.labels_for(0.9)
        assert job.goal.labels_for(0.6) == 0
        job.set_accuracy(0.9)
        label_until(job, truth, "finished")
        second = job.goal.proof_state().findings.check
        assert (first.number, second.number) == (0, 1)
        assert cost / 3 < job.store.file.last_stamp() - first.stamp < 3 * cost


def test_a_check_that_no_label_has_touched_gives_back_its_risk():
    _, truth = sheet(1500, 0.02)
    with opened() as job:
        job.set_accuracy(0.7)
        label_until(job, truth, "checking")
        job.set_accuracy(0.9)
        label_until(job, truth, "finished")
        check = job.goal.proof_state().findings.check
        assert (check.id, check.number) == (2, 0)


def test_a_rename_keeps_the_check_a_merge_erases_no_mistake_and_a_removal_voids_it():
    _, truth = sheet()
    with opened() as job:
        label_until(job, truth, "finished")
        before, bound = exported(job).label, job.goal.proof_state().max_mistakes
        job.class_editor.edit("up", "", "north", "")
        assert exported(job).label.equals(before.replace("up", "north"))
        n_wrong = job.goal.proof_state().findings.is_wrong.sum()
        job.class_editor.remove("down", "north")
        assert job.goal.proof_state().findings.is_wrong.sum() == n_wrong > 0
        assert (job.goal.proof_state().max_mistakes, set(exported(job).label)) == (bound, {"north"})
        job.class_editor.restore("down")
        job.class_editor.remove("down", None)
        assert job.goal.advise().stage == "teaching"
        job.catch_up()
        job.class_editor.restore("down")
    with opened() as job:
        assert job.goal.proof_state().max_mistakes == bound
        assert exported(job).label.equals(before.replace("up", "north"))


def test_a_check_of_merged_classes_does_not_outlive_the_merge():
    _, truth = sheet()
    with job_for("rows.csv", classes="up,down,flat") as job:
        job.class_editor.remove("flat", "up")
        label_until(job, truth, "finished")
        job.class_editor.restore("flat")
        assert not job.goal.advise().is_proved


def test_shares_are_corrected_by_the_check_and_its_rows_are_marked_as_a_sample():
    _, truth = sheet(1000)
    with opened() as job:
        job.catch_up()
        answer(job, truth, 20)
        job.catch_up()
        assert estimate_class_shares(job)["up"].interval is None
        label_until(job, truth, "finished")
        shares, check = estimate_class_shares(job), job.goal.proof_state().findings.check
        lower, upper = shares["up"].interval
        assert lower < (truth == "up").mean() < upper < lower + 0.2
        assert shares["up"].estimate + shares["down"].estimate == pytest.approx(1)
        n_marked = (exported(job).picked == "at random").sum()
        assert math.isclose(n_marked / 1000, len(check.draws) / len(check.positions), rel_tol=0.15)
        rest = np.flatnonzero(job.goal.proof_state().is_open)[:100].tolist()
        save(job, {row: truth[row] for row in rest}, picked="confirmed")
        assert "at random" not in set(exported(job).picked)
