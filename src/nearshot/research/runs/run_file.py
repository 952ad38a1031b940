"""Run files: which learner, task and plan, with lists for sweeps.

All is checked before any work.
"""

import copy
import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import torch
from pydantic import ValidationError

from nearshot.core.specs import Settings
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.learners import LEARNERS
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.plan import Plan
from nearshot.training.shifts import Shift, Shifted
from nearshot.training.task import Task, seeded
from nearshot.wording import quote, suggestion

_SECTIONS = ("learner", "task", "training", "shifts")
_MOST_RUNS, _MOST_NUMBERS, _LONGEST_PROMPT = 10_000, 2**30, 32_768
T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    swept: dict[str, Any]
    """This run's value of each setting that the file sweeps."""
    kind: type[Learner]
    spec: Settings
    task: Task
    plan: Plan
    shifts: dict[str, Shift]

    def build(self, seed: int) -> Learner:
        return self.kind(self.spec, self.task.shape)


def read_run_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def override(document: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy with `section.setting` changed. A bare setting is one of [training]."""
    *sections, name = key.split(".") if "." in key else ("training", key)
    changed = place = copy.deepcopy(dict(document))
    for section in sections:
        if not isinstance(place := place.setdefault(section, {}), dict):
            raise InputError(f"{key} cannot be set, since {section} is not a table.")
    place[name] = value
    return changed


def jobs(document: Mapping[str, Any]) -> list[Job]:
    for section, content in document.items():
        if section not in _SECTIONS:
            raise InputError(f"There is no section [{section}]. {suggestion(section, _SECTIONS)}")
        if not isinstance(content, dict):
            raise InputError(f"{section} must be a table: write [{section}], then its settings.")
    axes = dict(_sweeps(document))
    if not 0 < math.prod(map(len, axes.values())) <= _MOST_RUNS:
        raise InputError(f"A sweep must have between 1 and {_MOST_RUNS:,} runs.")
    found = []
    for values in itertools.product(*axes.values()):
        swept, single = dict(zip(axes, values, strict=True)), dict(document)
        for key, value in swept.items():
            single = override(single, key, value)
        found.append(_job(single, swept))
    return found


def _sweeps(document: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """A setting that is a list by nature, such as seeds, is swept by a list of lists."""
    kinds: list[Any] = [*LEARNERS.values(), *TASKS.values()]
    specs = [Plan, *(kind.Spec for kind in kinds)]
    lists = {
        name
        for spec in specs
        for name, field in spec.model_fields.items()
        if any(
            get_origin(kind) is tuple for kind in (field.annotation, *get_args(field.annotation))
        )
    }
    for section in _SECTIONS[:3]:
        for name, value in document.get(section, {}).items():
            if isinstance(value, list) and (
                name not in lists or any(isinstance(v, list) for v in value)
            ):
                yield f"{section}.{name}", value


def named(catalogue: Mapping[str, T], name: Any, what: str) -> T:
    if not isinstance(name, str) or name not in catalogue:
        problem = f"There is no {what} {quote(name)}" if name else f"[{what}] needs a name"
        raise InputError(f"{problem}. {suggestion(str(name), catalogue)}")
    return catalogue[name]


def _job(document: Mapping[str, Any], swept: dict[str, Any]) -> Job:
    learner, task = (dict(document.get(section, {})) for section in ("learner", "task"))
    kind = named(LEARNERS, learner.pop("name", None), "learner")
    family = named(TASKS, task.pop("name", None), "task")
    with checking("learner", kind.Spec):
        spec = kind.Spec(**learner)
    with checking("task", family.Spec):
        built = family(**task)
    with checking("training", Plan):
        plan = Plan(**document.get("training", {}))
    shifts = {}
    for name, settings in document.get("shifts", {}).items():
        with checking(f"shifts.{name}", Shift):
            shifts[name] = Shift.model_validate(settings)
    job = Job(swept, kind, spec, built, plan, shifts)
    _try_out(job)
    return job


@contextmanager
def checking(section: str, spec: type[Settings] = Settings) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (section, *first["loc"])))
        if first["type"] == "extra_forbidden":
            is_top = len(first["loc"]) == 1
            hint = suggestion(str(first["loc"][-1]), spec.model_fields) if is_top else ""
            raise InputError(f"There is no setting {key}. {hint}") from error
        raise InputError(f"{key}: {first['msg'].removeprefix('Value error, ')}.") from error
    except (ValueError, RuntimeError, IndexError, AssertionError) as error:
        raise InputError(f"{section}: {str(error).splitlines()[0].rstrip('.')}.") from error


def _try_out(job: Job) -> None:
    """Refuse sizes that cannot fit, then run the learner once on a short prompt of each kind."""
    plan, shape = job.plan, job.task.shape
    lengths = [plan.n_context, *(shift.n_context or 0 for shift in job.shifts.values())]
    longest = max(lengths) + plan.n_query
    if longest > _LONGEST_PROMPT:
        raise InputError(
            f"A prompt would have {longest:,} rows, and the limit is {_LONGEST_PROMPT:,}."
        )
    numbers = {"prompts": len(plan.seeds) * (plan.prompts or plan.batch) * longest * sum(shape)}
    with checking("learner"), torch.device("meta"):
        numbers["weights"] = (
            sum(p.numel() for p in job.build(0).parameters()) * len(plan.seeds) * (plan.reports + 4)
        )
    for what, count in numbers.items():
        if count > _MOST_NUMBERS:
            raise InputError(
                f"The {what} would take {count:,} numbers, and the limit is {_MOST_NUMBERS:,}."
            )
    with checking("training"):
        plan.check_against(job.task)
        torch.zeros(1, device=plan.device).item()
    with checking("learner and task"), torch.no_grad(), torch.random.fork_rng(devices=[]):
        learner = job.build(0).float().eval()
        if max(lengths) > learner.longest_context:
            raise ValueError(
                f"a prompt would have {max(lengths):,} examples, and the learner has room for "
                f"{learner.longest_context:,}"
            )
        for shift in (Shift(), *job.shifts.values()):
            task = Shifted(job.task, shift.model_copy(update={"n_context": None}))
            episode = task.sample(
                2, min(plan.n_context, 8), min(plan.n_query, 2), generator=seeded(0)
            )
            if (found := learner(episode.context, episode.query_x).shape) != episode.query_y.shape:
                raise ValueError(
                    f"the output is shaped {tuple(found)}, not {tuple(episode.query_y.shape)}"
                )
