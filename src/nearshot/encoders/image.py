"""Image encoders: dinov2-small, or another vision model that transformers can load."""

from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nearshot.data.images import open_image
from nearshot.encoders.encoder import LOADING, Encoder, Vector, unit
from nearshot.encoders.hub import locate, quieten_transformers, unusable
from nearshot.errors import import_extra

if TYPE_CHECKING:
    from torch import Tensor

_NAMES = ("facebook/dinov2-small", "dinov2-small", "auto")


class ImageEncoder(Encoder):
    kind = "image"

    def __init__(self, name: str, device: str, commit: str | None) -> None:
        self.name, self._device = _NAMES[0] if name in _NAMES else name, device
        self._library = import_extra("transformers", extra="images", purpose="Encoding images")
        self.files = locate(self.name, ["*.json", "*.safetensors"], "*.safetensors", commit)

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        quieten_transformers()
        try:
            processor = self._library.AutoImageProcessor.from_pretrained(
                self.files.folder, backend="pil", trust_remote_code=False
            )
            model, report = self._library.AutoModel.from_pretrained(
                self.files.folder,
                dtype="float32",
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # Whatever a stranger's folder makes the library raise.
            raise unusable(self.name, error) from error
        if any(key.startswith("pooler") for key in report["missing_keys"]):
            model.pooler = None  # It would have random weights.
        return processor, model.to(self._device).eval().requires_grad_(False)

    def _compute(self, items: Sequence[Any]) -> Generator[tuple[int, Vector], None, None]:
        # One image already fills a CPU, and alone its vector cannot depend on a batch.
        for index, item in enumerate(items):
            yield index, unit(_pooled(self._run(item)).numpy())

    def middle_and_last(self, item: Any) -> "tuple[Tensor, Tensor]":
        """The mean state of the patches halfway through the model, and the usual vector."""
        output = self._run(item, output_hidden_states=True)
        middle = output.hidden_states[len(output.hidden_states) // 2]
        return middle[0, 1:].mean(dim=0).cpu(), _pooled(output)

    def _run(self, item: Any, **options: bool) -> Any:
        with LOADING:
            processor, model = self._processor_and_model
        pixels = processor(images=open_image(item), return_tensors="pt")["pixel_values"]
        return model(pixel_values=pixels.to(self._device), **options)


def _pooled(output: Any) -> "Tensor":
    pooled = getattr(output, "pooler_output", None)
    return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten().cpu()
