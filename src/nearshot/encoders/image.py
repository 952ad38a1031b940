"""The image encoder: dinov2-small, or any other vision model that transformers can load."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from nearshot.data.images import make_placeholder_image, open_image
from nearshot.encoders.encoder import (
    LOADING_LOCK,
    Encoder,
    IndexedVectors,
    Reading,
    Vector,
    scale_to_unit_length,
)
from nearshot.encoders.hub import (
    Manifest,
    ModelFiles,
    hide_transformers_warnings,
    model_load_error,
    reporting_load_errors,
)
from nearshot.encoders.pipeline import Pipeline, read_image_pipeline
from nearshot.errors import import_extra
from nearshot.notices import Notice, notify
from nearshot.wording import quote

if TYPE_CHECKING:
    from torch import Tensor


def _import_transformers() -> ModuleType:
    """Import transformers, or raise an error that says to install the `images` extra."""
    return import_extra("transformers", extra="images", purpose="Encoding images")


DINO_NAME = "facebook/dinov2-small"
_CONFIG_FILES = ("config.json", "preprocessor_config.json")
_MANIFEST = Manifest(
    patterns=("*.json", "*.safetensors"),
    weights="*.safetensors",
    is_complete=lambda folder: all((folder / name).exists() for name in _CONFIG_FILES),
    check_installed=_import_transformers,
)
_CLIP_SUBFOLDER = "0_CLIPModel"
"""Where sentence-transformers keeps the network of a CLIP model."""
_CLIP_MANIFEST = _MANIFEST._replace(weights=f"{_CLIP_SUBFOLDER}/*.safetensors")


class ModulesUnused(Notice):
    """A notice that a vision model lists sentence-transformers modules that are not applied."""

    encoder: str
    modules: list[str]
    says = (
        "The encoder {encoder} lists modules that are not applied to images: {modules:list}. Its "
        "vision model's own vector is used."
    )


class ImageEncoder(Encoder):
    """An encoder that turns an image into a vision model's pooled output, scaled to length 1.

    `name` is the model's full name, `files` says where it lies, and `device` is the PyTorch device
    to run on. Of `pipeline`, the steps listed after the network, only a truncation of the vector is
    applied. An image is a path, a file in memory or a PIL image. The model is loaded on first use.
    """

    kind = "image"
    short_names: ClassVar[Mapping[str, str]] = {"auto": DINO_NAME, "dinov2-small": DINO_NAME}

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        super().__init__(name, files, device, pipeline)
        self._transformers = _import_transformers()
        # Truncation is the only part of a pipeline that changes an image's vector.
        if pipeline.truncate_dim:
            self.reading = Reading(pipeline=pipeline)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return the patterns of the files that make up the vision model `name`.

        A CLIP model saved by sentence-transformers keeps its weights in a subfolder, so such a
        folder, and any name under "sentence-transformers/", gets another pattern for them.
        """
        if name.startswith("sentence-transformers/") or Path(name, _CLIP_SUBFOLDER).is_dir():
            return _CLIP_MANIFEST
        return _MANIFEST

    @classmethod
    def pipeline_for(cls, name: str, files: ModelFiles, reading: Reading | None) -> Pipeline:
        """Return the steps and the embedding's truncation that the model's files list, if any.

        Those are the files of sentence-transformers. Error messages call the model `name`.
        `reading`, a fitted model's encoding settings, is ignored.
        """
        return read_image_pipeline(name, files.folder)

    def report_assumptions(self) -> None:
        """Tell the user of steps, such as dense layers, that the model lists but are not applied.

        An image's vector is always the vision network's own output, whatever steps the model's
        sentence-transformers files put after it.
        """
        unused = [module for module in self._pipeline.modules[1:] if module != "Normalize"]
        if unused:
            notify(ModulesUnused(quote(self.name, 200), unused))

    def extract_middle_and_final(self, image: Any) -> "tuple[Tensor, Tensor]":
        """Return two vectors for one image, from the middle of the model and from its end.

        The first is the mean state of the patches at the middle layer. The second is the model's
        pooled output, neither truncated nor scaled.
        """
        output = self._run(image, output_hidden_states=True)
        middle_states = output.hidden_states[len(output.hidden_states) // 2]
        patch_states = middle_states[0, 1:]  # The class token comes first.
        return patch_states.mean(dim=0).cpu(), _pooled_output(output)

    def _compute(self, items: Sequence[Any], reading: Reading) -> IndexedVectors:
        """Yield each image's index and unit vector, running the model on one image at a time.

        `items` are the images. The encoding settings `reading` may truncate the vector first. One
        image is enough work for a core, and a vector that is computed alone cannot depend on the
        rest of a batch.
        """
        from nearshot.core.cores import parallel_map

        n_kept = reading.pipeline.truncate_dim if reading.pipeline else None
        for index, embedding in enumerate(parallel_map(self._embed, items, math.inf)):
            yield index, scale_to_unit_length(embedding[:n_kept])

    def _embed(self, item: Any) -> Vector:
        """Return one image's vector, neither truncated nor scaled."""
        # A row with no image comes as "", and its vector decides nothing.
        return _pooled_output(self._run(item or make_placeholder_image())).numpy()

    def _load_model(self) -> tuple[Any, Any]:
        """Return transformers' image processor and the model, which only one thread loads."""
        with LOADING_LOCK:
            return self._processor_and_model

    def _run(self, image: Any, **options: bool) -> Any:
        """Preprocess one image, and return the vision model's output object for it.

        `options` are passed on to the model.
        """
        processor, model = self._load_model()
        pixels = processor(images=open_image(image), return_tensors="pt")["pixel_values"]
        forward = getattr(model, "get_image_features", model)  # CLIP's own call wants a text too.
        try:
            return forward(pixel_values=pixels.to(self.device), **options)
        except (TypeError, ValueError, AttributeError) as error:
            raise model_load_error(self.name, error) from error

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        """Return transformers' image processor and the vision model, loading both on first use.

        The model is in evaluation mode, with gradients off.
        """
        folder = self.files.folder / Path(self.files.weights).parent
        with reporting_load_errors(self.name), hide_transformers_warnings():
            processor = self._transformers.AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )
            model, loading_info = self._transformers.AutoModel.from_pretrained(
                folder, dtype="float32", trust_remote_code=False, output_loading_info=True
            )
        if any(key.startswith("pooler") for key in loading_info["missing_keys"]):
            model.pooler = None  # It would have random weights.
        return processor, model.to(self.device).eval().requires_grad_(False)


def _pooled_output(output: Any) -> "Tensor":
    """Return an image's vector from a model's `output`: the pooler's, or else the first token's."""
    pooled = getattr(output, "pooler_output", None)
    if pooled is None:
        pooled = output.last_hidden_state[:, 0]
    return pooled.flatten().cpu()
