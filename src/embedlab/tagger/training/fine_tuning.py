"""The part of a training step that updates a pretrained transformer."""

from collections.abc import Sequence

from torch import Tensor, nn

from embedlab.errors import EmbedlabError
from embedlab.tagger.model.word_encoder import WordEncoder
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.training.adamw import AdamW

_WARM_UP = 0.1
"""The rate rises over this share of the training, while the new layers are still random."""


class FineTuning:
    """Chooses which of the transformer's weights are trained, and updates those.

    The subword embeddings and the lowest layers stay frozen, which saves their backward pass. The
    transformer's own dropout stays off. It is slow on a CPU, and a few epochs do not need it.
    """

    def __init__(self, encoder: WordEncoder, settings: TrainSettings) -> None:
        assert settings.encoder_learning_rate and settings.frozen_layers is not None
        self.encoder, self._learning_rate = encoder, settings.encoder_learning_rate
        network = encoder.network.requires_grad_(False)
        for layer in _layers(network, settings.frozen_layers):
            layer.requires_grad_(True)
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        self._adamw = AdamW(self.parameters)

    def step(self, gradients: Sequence[Tensor], decay: float) -> None:
        """Update the parameters. `decay` falls from 1 to 0 over the training."""
        factor = min((1 - decay) / _WARM_UP, decay / (1 - _WARM_UP))
        self._adamw.step(gradients, factor * self._learning_rate)

    def weights(self) -> dict[str, Tensor]:
        """Return the live tensors that training changes, with the head's."""
        named = self.encoder.named_parameters(prefix="encoder")
        return {name: weight.detach() for name, weight in named if weight.requires_grad}

    def state(self) -> list[Tensor]:
        """Return the live tensors that a checkpoint needs besides."""
        return self._adamw.state()


def _layers(network: nn.Module, frozen: int) -> list[nn.Module]:
    """Return the transformer's layers above the `frozen` lowest ones."""
    stacks = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    layers = list(max(stacks, key=len, default=[]))
    if len(layers) == 1:  # ALBERT runs one layer many times.
        return layers
    if frozen >= len(layers):
        raise EmbedlabError(
            f"`frozen_layers` must be less than the encoder's {len(layers)} layers."
        )
    return layers[frozen:]
