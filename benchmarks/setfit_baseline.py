"""SetFit with its defaults, in an environment of its own: jobs in and results out, as JSON."""

import contextlib
import json
import sys
import tempfile
import time

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments


def run(train: dict[str, list[str]], test: dict[str, list[str]]) -> dict[str, float]:
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            output_dir=folder, report_to="none", save_strategy="no", show_progress_bar=False
        )
        trainer = Trainer(model=model, args=arguments, train_dataset=Dataset.from_dict(train))
        start = time.perf_counter()
        trainer.train()
        seconds = time.perf_counter() - start
    right = sum(a == b for a, b in zip(model.predict(test["text"]), test["label"], strict=True))
    return {"accuracy": float(100 * right / len(test["label"])), "seconds": seconds}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        results = [run(**job) for job in json.load(sys.stdin)]
    print(json.dumps(results))
