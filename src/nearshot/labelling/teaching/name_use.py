"""When a job of images starts to go by its classes' names, which takes another encoder."""

from contextlib import suppress
from dataclasses import replace

from nearshot.encoders.presets import leaves_image_encoder_open
from nearshot.errors import InputError
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.named_images import count_named_examples, has_class_with_few_examples

_MIN_EMPTY_CLASSES = 2
"""One class with no label is normal for a moment, as a person adds it for the picture in hand."""


class NameUse:
    """The decision whether a job's images are matched with its classes' names.

    They are if the job was given classes that have few labels, or once the person has added
    several that have none. That holds from then on, so the guesses do not fall back as labels come.
    The caller holds the job's lock.
    """

    def __init__(self, pool: Pool, store: LabelStore) -> None:
        self._pool = pool
        self._store = store
        is_images = pool.table.form == "images"
        self._could_start = is_images and leaves_image_encoder_open(pool.options.encoder)
        """Whether the names are not in use yet, but could be."""
        self._declined_version: int | None = None
        """The store's version when the names were last not called for. It saves looking again."""

    @property
    def is_due(self) -> bool:
        """Tell whether the names have become worth using since the last call of `decide`."""
        if not self._could_start or self._declined_version == self._store.version:
            return False
        with suppress(InputError):  # The model's own fit reports classes that it cannot take.
            if self._is_called_for():
                return True
        self._declined_version = self._store.version
        return False

    def decide(self) -> bool:
        """Return whether the names are to be used from now on, and if so record that."""
        if not self.is_due:
            return False
        self._could_start = False
        with suppress(NotSavedError):  # Saving the next label will report a failure.
            self._store.save_settings(reads_names=True)
        return True

    def _is_called_for(self) -> bool:
        """Return whether the job's settings, classes and labels call for the names."""
        store = self._store
        if store.settings.get("reads_names"):
            return True
        options = replace(self._pool.options, classes=dict(store.classes))
        counts = count_named_examples(options, store.snapshot().y(options.kind))
        if store.settings.get("codebook"):
            return has_class_with_few_examples(counts)
        return counts.count(0) >= _MIN_EMPTY_CLASSES
