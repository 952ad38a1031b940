"""Small saved files of every kind, and all that they answer.

When a new format is released, add a folder: python tests/released.py tests/fixtures/format-N/kinds
The folders of earlier formats never change.
"""

import io
import json
import sys
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from nearshot import InContextClassifier, InContextRegressor, load, pretrain
from nearshot.cli.app import run
from nearshot.model.recipes.default import Default

from support import MESSAGES, NEW_MESSAGES, clinics, drawing, mixed_table, noisy_classes

# Each model's queries. Those named "new" go through the encoder; the model holds the others.
MODELS = {
    "table": ["rows.csv"],
    "number": ["rows.csv"],
    "amount": ["rows.csv"],
    "rating": ["rows.csv"],
    "coded": ["rows.csv"],
    "landmarks": ["rows.csv"],
    "nearest": ["rows.csv"],
    "nearest-number": ["rows.csv"],
    "vectors": ["vectors.csv"],
    "text": ["texts.csv", "new-texts.csv"],
    "adapted": ["texts.csv", "new-texts.csv"],
    "text-and-columns": ["texts.csv", "new-texts.csv"],
    "mail": ["mails.csv", "new-mails.csv"],
    "image": ["images", "new-images"],
    "grouped": ["clinics.csv"],
    "grouped-classes": ["clinics.csv"],
    "new-classes": ["vectors.csv"],
}
# Commands that condition a pretrained learner, or one for each group.
COMMANDS = {
    "across-groups": "clinics.csv --target target --group clinic --learner across-groups.nearshot",
    "across-classes": "classes.csv --target label --learner across-classes.nearshot",
    "each-group": "clinics.csv --target target --group clinic",
}


def command(line):
    with redirect_stdout(io.StringIO()) as out:
        assert run([*line.split(), "--quiet"]) == 0
    return out.getvalue()


def columns(line):
    printed = command(f"predict {line} --probabilities --explain 2 --level 0.8")
    frame = pd.read_csv(io.StringIO(printed))
    return {"columns": list(frame), **json.loads(frame.to_json(double_precision=15))}


def answers(name, queries):
    model = load(f"{name}.nearshot")
    x = pd.read_csv(queries) if queries.endswith(".csv") else sorted(Path(queries).rglob("*.png"))
    found = {"predict": model.predict(x), "familiarity": model.familiarity(x)}
    found |= vars(model.explain(x)) | {"importances": model.feature_importances_}
    if isinstance(model, InContextRegressor):
        found |= {f"interval {level}": model.predict_interval(x, level) for level in (0.5, 0.99)}
    else:
        found |= {"classes": model.classes_, "probabilities": model.predict_proba(x)}
    if isinstance(model, InContextClassifier) and not model.ordered:
        found["last class"] = model.explain(x, model.classes_[-1]).contributions
    if model.learner == "nearest":
        found["certified"] = model.certify(x)
    listed = {key: value.tolist() for key, value in found.items()}
    return listed | {"command": columns(f"{name}.nearshot {queries}")}


def save_tables():
    x, labels, amounts = mixed_table(36)
    x[30:].to_csv("rows.csv", index=False)
    x, labels, amounts = x[:30], labels[:30], amounts[:30]
    x.assign(label=labels).to_csv("source.csv", index=False)
    x.assign(label=np.digitize(amounts, [11, 13])).to_json(
        "source.jsonl", orient="records", lines=True, date_format="iso"
    )
    command("fit source.csv --target label -o table.nearshot")
    command("fit source.jsonl --target label -o coded.nearshot")
    command("fit source.csv --target label --learner nearest -o nearest.nearshot")
    InContextRegressor().fit(x, amounts).save("number.nearshot")
    InContextRegressor(link="log").fit(x, np.exp(amounts / 3)).save("amount.nearshot")
    InContextClassifier(ordered=True).fit(x, np.digitize(amounts, [11, 13])).save("rating.nearshot")
    InContextRegressor("nearest").fit(x, amounts).save("nearest-number.nearshot")
    InContextClassifier(Default(most_exact=12)).fit(x, labels).save("landmarks.nearshot")


def as_mails(texts):
    forms = [
        '<div style="color:red"><p>{}</p><blockquote>Our sale is on.</blockquote></div>',
        "Hello,\n\n{}\n\nKind regards,\nA. Writer\n\nSent from my iPhone",
        "{}\n\nOn Tue, 4 Feb 2025 at 10:05, Help <help@example.com> wrote:\n> How did we do?",
    ]
    return [forms[index % 3].format(text) for index, text in enumerate(texts)]


def save_texts_and_images():
    texts = pd.read_csv(MESSAGES)[:15].groupby("label").head(3).assign(urgent=[0, 1, 1] * 3)
    new = pd.read_csv(NEW_MESSAGES).assign(urgent=1)
    texts[["text", "urgent"]][::2].assign(urgent=0).to_csv("texts.csv", index=False)
    new.to_csv("new-texts.csv", index=False)
    texts.to_csv("source.csv", index=False)
    command("fit source.csv --target label --ignore urgent -o text.nearshot")
    pool = pd.read_csv(MESSAGES)[["text"]][3:15:5]
    InContextClassifier().fit(texts[["text"]], texts.label, pool).save("adapted.nearshot")
    cost = 10.0 * (texts.label == "billing") + 5 * texts.urgent
    model = InContextRegressor(keep=["urgent"]).fit(texts[["text", "urgent"]], cost)
    model.save("text-and-columns.nearshot")
    mails = texts.assign(
        text=as_mails(texts.text), via=["post; Other: fax", "post; web", "web"] * 3
    )
    mails[["text", "via"]][::2].to_csv("mails.csv", index=False)
    new.assign(text=as_mails(new.text), via="Other: pigeon").to_csv("new-mails.csv", index=False)
    mails.assign(label=[*mails.label[:-1], "?"]).to_csv("source.csv", index=False)
    command("fit source.csv --target label --use text --use via --unlabelled ? -o mail.nearshot")
    for seed, shape in enumerate(["ellipse", "rectangle"] * 3):
        folder = Path("images", shape) if seed < 4 else Path("new-images")
        folder.mkdir(parents=True, exist_ok=True)
        drawing(shape, seed).save(folder / f"{seed}.png")
    command("fit images -o image.nearshot")


def save_pretrained():
    old, new, features = clinics(12, 0), clinics(2, 1).groupby("clinic").head(9), ["dose", "site"]
    old.drop(columns="size").to_csv("source.csv", index=False)
    blank = new.target.where(new.groupby("clinic").cumcount() < 6)
    new.assign(target=blank).drop(columns="size").to_csv("clinics.csv", index=False)
    command("pretrain source.csv --target target --group clinic -o across-groups.nearshot")
    own, learner = new[:6], pretrain(old[features], old.target > 100, old.clinic)
    model = InContextRegressor("across-groups.nearshot").fit(own[features], own.target)
    model.save("grouped.nearshot")
    model = InContextClassifier(learner).fit(own[features], own.target > 100)
    model.save("grouped-classes.nearshot")

    names = [f"v{i:02}" for i in range(20)]
    x, y = noisy_classes(12, 0, nuisance=2)
    pretrain(pd.DataFrame(x, columns=names), y).save("across-classes.nearshot")
    x, y = noisy_classes(3, 1, nuisance=2)
    frame = pd.DataFrame(x, columns=names)
    frame[1::6].to_csv("vectors.csv", index=False)
    frame.assign(label=np.where(np.arange(30) % 10 < 8, y, None)).to_csv("classes.csv", index=False)
    model = InContextClassifier("across-classes.nearshot").fit(frame[::2], y[::2])
    model.save("new-classes.nearshot")
    InContextClassifier().fit(x[::2], y[::2]).save("vectors.nearshot")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).mkdir(parents=True)
    with chdir(sys.argv[1]):
        save_tables()
        save_texts_and_images()
        save_pretrained()
        for source in Path().glob("source.*"):
            source.unlink()
        recorded = {f"{m} {q}": answers(m, q) for m, queries in MODELS.items() for q in queries}
        recorded |= {name: columns(line) for name, line in COMMANDS.items()}
        lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in recorded.items())
        Path("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
