"""SigLIP, an image encoder that also embeds captions, so that pictures can be matched to names."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from nearshot.encoders.encoder import Caption, Reading, Vector
from nearshot.encoders.hub import Manifest, ModelFiles, reporting_load_errors
from nearshot.encoders.image import ImageEncoder
from nearshot.encoders.pipeline import Pipeline, read_config

SIGLIP_NAME = "google/siglip-base-patch16-224"
_DOWNLOAD_MEGABYTES = 813
_CAPTION = "a photo of a {}"
_END_TOKEN = "</s>"
_REMEMBERED_CAPTIONS = 4096


class SiglipEncoder(ImageEncoder):
    """An image encoder with a second network, which puts a caption near the images that it fits.

    Its items are images, or else of the type `Caption`.
    """

    short_names: ClassVar[Mapping[str, str]] = {"siglip": SIGLIP_NAME}

    def __init__(self, name: str, files: ModelFiles, device: str, pipeline: Pipeline) -> None:
        super().__init__(name, files, device, pipeline)
        self.reading = self.reading.model_copy(update={"caption": _CAPTION})
        # A labelling job fits again and again, perhaps with no cache on disk.
        self._embed_caption = lru_cache(_REMEMBERED_CAPTIONS)(self._run_text_network)

    @classmethod
    def manifest_for(cls, name: str) -> Manifest | None:
        """Return the built-in model's files, with their size, or None for any other `name`."""
        manifest = super().manifest_for(name)
        if manifest is None or name != SIGLIP_NAME:
            return None
        return manifest._replace(
            is_complete=lambda folder: (
                manifest.is_complete(folder) and (folder / "tokenizer.json").exists()
            ),
            megabytes=_DOWNLOAD_MEGABYTES,
        )

    @classmethod
    def can_run(cls, name: str, files: ModelFiles, reading: Reading | None, device: str) -> bool:
        """Return whether `files` hold both of a SigLIP model's networks, and its tokenizer."""
        with reporting_load_errors(name):
            model_type = read_config(files.folder / "config.json").get("model_type")
        return model_type == "siglip" and (files.folder / "tokenizer.json").is_file()

    def _embed(self, item: Any) -> Vector:
        """Return the vector of an image or a caption, neither truncated nor scaled."""
        if isinstance(item, Caption):
            return self._embed_caption(item.text)
        return super()._embed(item)

    def _run_text_network(self, text: str) -> Vector:
        """Return a caption's vector. A long caption is cut short."""
        import torch

        _, model = self._load_model()
        token_ids = torch.tensor([self._tokenizer.encode(text.lower()).ids], device=self.device)
        return model.get_text_features(input_ids=token_ids).pooler_output[0].cpu().numpy()

    @cached_property
    def _tokenizer(self) -> Any:
        """Return the tokenizer, set to give every caption the one length that SigLIP learned on."""
        from tokenizers import Tokenizer

        _, model = self._load_model()
        length = model.config.text_config.max_position_embeddings
        with reporting_load_errors(self.name):
            tokenizer = Tokenizer.from_file(str(self.files.folder / "tokenizer.json"))
            settings = read_config(self.files.folder / "tokenizer_config.json")
            pad_token = settings.get("pad_token", _END_TOKEN)
            tokenizer.enable_truncation(length)
            tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad_token) or 0)
        return tokenizer
