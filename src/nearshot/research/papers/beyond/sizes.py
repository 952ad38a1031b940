"""How large the experiments on the open questions are."""

from nearshot.core.specs import Settings


class BeyondSizes(Settings):
    """How large the experiments on the open questions are. The defaults are the full scale."""

    seeds: int = 6
    effort: float = 1.0
    """A factor on every run's number of steps."""
    test_prompts: int = 64
    """Test prompts for each seed, in the experiment on softmax attention and the subspace."""
    language_models: tuple[str, ...] = (
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    """The language models to question, if the user names none."""
    image_classes: int = 15
    """The most classes of images to use."""
    vote_layers: tuple[int, ...] = (2, 4)
    """The depths of the transformers that are trained on the 3-NN vote."""
    vote_steps: int = 4000
    """Training steps of those transformers, before `effort` is applied."""
    pools: tuple[int, ...] = (2, 8, 32, 128, 512)
    """The numbers of distinct pretraining tasks to compare."""

    def scale_steps(self, steps: int) -> int:
        """Return a number of training steps multiplied by `effort`, rounded, and at least 1."""
        return max(1, round(steps * self.effort))
