"""Image encoders: dinov2-small, or another vision model that transformers can load."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearshot.data.images import open_image
from nearshot.encoders.encoder import LOADING, Computed, Encoder, Reading, unit
from nearshot.encoders.hub import Manifest, ModelFiles, quieten_transformers, unusable
from nearshot.encoders.pipeline import Pipeline, read_image_pipeline
from nearshot.errors import import_extra
from nearshot.notices import Notice, notify
from nearshot.wording import quote

if TYPE_CHECKING:
    from torch import Tensor

DINO_NAME = "facebook/dinov2-small"
_SETTINGS = ("config.json", "preprocessor_config.json")


def import_transformers() -> Any:
    return import_extra("transformers", extra="images", purpose="Encoding images")


VISION = Manifest(
    ("*.json", "*.safetensors"),
    "*.safetensors",
    lambda folder: all((folder / name).exists() for name in _SETTINGS),
    check_installed=import_transformers,
)
IN_A_SUBFOLDER = VISION._replace(weights="0_CLIPModel/*.safetensors")
"""As sentence-transformers keeps CLIP."""


class ModulesUnused(Notice):
    encoder: str
    modules: list[str]
    says = (
        "The encoder {encoder} lists modules that are not applied to images: {modules:list}. Its "
        "vision model's own vector is used."
    )


class ImageEncoder(Encoder):
    kind = "image"
    short_names = dict.fromkeys(["auto", "dinov2-small"], DINO_NAME)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest:
        is_nested = name.startswith("sentence-transformers/") or Path(name, "0_CLIPModel").is_dir()
        return IN_A_SUBFOLDER if is_nested else VISION

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        return read_image_pipeline(name, files.folder)

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        super().__init__(name, files, device, pipeline)
        self._library = import_transformers()
        if self._pipeline.truncate_dim:
            self.reading = Reading(pipeline=self._pipeline)

    def introduce(self) -> None:
        if unused := [kind for kind in self._pipeline.modules[1:] if kind != "Normalize"]:
            notify(ModulesUnused(quote(self.name, 200), unused))

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        quieten_transformers()
        folder = self.files.folder / Path(self.files.weights).parent
        try:
            processor = self._library.AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )
            model, report = self._library.AutoModel.from_pretrained(
                folder,
                dtype="float32",
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(self.name, error) from error
        if any(key.startswith("pooler") for key in report["missing_keys"]):
            model.pooler = None  # It would have random weights.
        return processor, model.to(self.device).eval().requires_grad_(False)

    def _compute(self, items: Sequence[Any], reading: Reading) -> Computed:
        # One image already fills a CPU, and alone its vector cannot depend on a batch.
        kept = reading.pipeline.truncate_dim if reading.pipeline else None
        for index, item in enumerate(items):
            yield index, unit(_pooled(self._run(item)).numpy()[:kept])

    def middle_and_last(self, item: Any) -> "tuple[Tensor, Tensor]":
        """The mean state of the patches halfway through the model, and the usual vector."""
        output = self._run(item, output_hidden_states=True)
        middle = output.hidden_states[len(output.hidden_states) // 2]
        return middle[0, 1:].mean(dim=0).cpu(), _pooled(output)

    def _run(self, item: Any, **options: bool) -> Any:
        with LOADING:
            processor, model = self._processor_and_model
        pixels = processor(images=open_image(item), return_tensors="pt")["pixel_values"]
        run = getattr(model, "get_image_features", model)  # CLIP's own call wants a text too.
        try:
            return run(pixel_values=pixels.to(self.device), **options)
        except (TypeError, ValueError, AttributeError) as error:
            raise unusable(self.name, error) from error


def _pooled(output: Any) -> "Tensor":
    pooled = getattr(output, "pooler_output", None)
    return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten().cpu()
