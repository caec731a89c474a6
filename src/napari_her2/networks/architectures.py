"""The named networks: settings of the one fully convolutional network, and published classifiers."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

_MOST_LAYERS = 64
_LARGEST_STRIDE = 64


class Architecture(BaseModel):
    """A network's shape and loss. The defaults are the published D-FCN2s: VGG-16, dilated conv6, 2s decoder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    stem: NonNegativeInt = 0
    """Channels of a 4x4 convolution of stride 2 that stands in for a full-resolution stage; 0 for none."""
    stages: tuple[tuple[PositiveInt, ...], ...] = ((64,) * 2, (128,) * 2, (256,) * 3, (512,) * 3, (512,) * 3)
    """Channels of each 3x3 convolution. A stage ends in 2x2 max pooling."""
    neck: tuple[PositiveInt, ...] = Field(default=(), max_length=_MOST_LAYERS)
    """Channels of 3x3 convolutions between the last pooling and conv6."""
    padded: bool = True
    """Whether 3x3 convolutions pad with zeros. A network without padding cannot learn where a patch ends."""
    batch_norm: bool = False
    head: PositiveInt = 4096
    conv6_kernel: Literal[3, 7] = 3
    conv6_dilation: int = Field(default=3, ge=1, le=16)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    decoder: Literal["2s", "32s", "none"] = "2s"
    """Without one, the network gives one score for each square of its stride: a patch."""
    loss: Literal["cross-entropy", "soft-weight"] = "cross-entropy"
    library: Literal["alexnet", "googlenet", "vgg16", "resnet101", "densenet201"] | None = None
    """A published classifier of patches, which takes the place of all the above."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.stages and all(self.stages)) or max(map(len, self.stages)) > _MOST_LAYERS:
            raise ValueError(f"there must be stages, each of 1 to {_MOST_LAYERS} layers")
        if 2 ** (len(self.stages) + bool(self.stem)) > _LARGEST_STRIDE:
            raise ValueError(f"the stride must be at most {_LARGEST_STRIDE}")
        return self

    @property
    def is_grader(self) -> bool:
        """Whether the network classifies whole patches, where the others segment pixels."""
        return bool(self.library) or self.decoder == "none"


ARCHITECTURES = {
    "d-fcn2s": Architecture(),
    "dsl-fcn2s": Architecture(loss="soft-weight"),
    "modified-fcn": Architecture(conv6_kernel=7, conv6_dilation=1, decoder="32s"),
    "sl-fcn": Architecture(conv6_kernel=7, conv6_dilation=1, decoder="32s", loss="soft-weight"),
    "dilated-fcn": Architecture(decoder="32s"),
    "dilated-sl-fcn": Architecture(decoder="32s", loss="soft-weight"),
    "compact-d-fcn2s": Architecture(
        stem=24, stages=((32,), (48, 64)), neck=(96, 96), padded=False, batch_norm=True, head=128, dropout=0.1
    ),
    "compact-dsl-fcn2s": Architecture(
        stem=16, stages=((32,),), neck=(48,) * 5, padded=False, batch_norm=True, head=64, dropout=0, loss="soft-weight"
    ),
    "compact-grader": Architecture(
        stem=20,
        stages=((24,), (40, 48), (64,)),
        padded=False,
        batch_norm=True,
        head=96,
        conv6_dilation=1,
        dropout=0.05,
        decoder="none",
    ),
    "alexnet": Architecture(library="alexnet"),
    "googlenet": Architecture(library="googlenet"),
    "vgg16": Architecture(library="vgg16"),
    "resnet101": Architecture(library="resnet101"),
    "densenet201": Architecture(library="densenet201"),
}
