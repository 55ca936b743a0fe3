"""Convolutional encoders. Each takes (B, C, H, W) from 0 to 1, and gives its stages' maps.

The ResNets are written out since `timm` needs a torchvision that matches PyTorch's build, which
pip does not ensure. Their weights have the same names, so `timm`'s files and torchvision's fit.
"""

from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_baselines.images.settings import EncoderSettings
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.weights import load_weights

_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3)}
_IMAGENET_MEAN = (0.485, 0.456, 0.406)  # of red, green and blue, from 0 to 1
_IMAGENET_STD = (0.229, 0.224, 0.225)
_FIRST = "layer1.0.conv1.weight"  # every ResNet has this weight, so its name shows a file's prefix


class Block(nn.Module):
    """A residual block of two 3×3 convolutions, or a bottleneck of three."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = width * (4 if bottleneck else 1)
        layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self._layers = [_normalised(*layer) for layer in layers]
        for index, (convolution, norm) in enumerate(self._layers, 1):
            self.add_module(f"conv{index}", convolution)
            self.add_module(f"bn{index}", norm)
        same = stride == 1 and inputs == self.outputs
        self.downsample = nn.Sequential(*() if same else _normalised(inputs, self.outputs, 1, 1))
        self._stride = stride

    def forward(self, features: Tensor) -> Tensor:
        change = features
        for index, (convolution, norm) in enumerate(self._layers):
            change = norm(convolution(change.relu_() if index else change))
        # The same as a strided 1×1 convolution, whose gradient corrupts the heap in oneDNN's AVX2
        # kernel when there are fewer than 8 channels, stored last.
        total: Tensor = change + self.downsample(features[..., :: self._stride, :: self._stride])
        return total.relu_()


class Perspective(nn.Module):
    """A spatial transformer: it warps a map by a homography that it reads off that map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.read = nn.Sequential(
            nn.AdaptiveAvgPool2d(16),
            *(nn.Conv2d(channels, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(256, 32), nn.ReLU(), last := nn.Linear(32, 8)),
        )
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def forward(self, features: Tensor) -> Tensor:
        # Bounded, so that no point of the map can be sent to infinity.
        change = functional.pad(0.3 * torch.tanh(0.1 * self.read(features).float()), (0, 1))
        with torch.autocast(features.device.type, enabled=False):
            identity = torch.eye(3, device=features.device)
            return projected(features.float(), identity + change.view(-1, 3, 3))


def projected(images: Tensor, homographies: Tensor) -> Tensor:
    """Each pixel takes its value from where (B, 3, 3) sends it, in coordinates of ±1."""
    identity = torch.eye(2, 3, device=images.device)[None]
    pixels = functional.affine_grid(identity, [1, 1, *images.shape[2:]], align_corners=False)
    sent = functional.pad(pixels, (0, 1), value=1).flatten(1, 2) @ homographies.mT
    grid = (sent[..., :2] / sent[..., 2:]).unflatten(1, images.shape[2:])
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


class Encoder(nn.Module):
    def __init__(self, settings: EncoderSettings, channels: int = 3) -> None:
        super().__init__()
        width, self._normalise, self._centre = settings.width, settings.normalise, settings.centre
        self._stages: list[nn.Module] = []
        if settings.model == "plain":
            self.conv1 = nn.Conv2d(channels, width, 3, 2)
            self._stem: list[nn.Module] = [self.conv1, nn.ReLU(inplace=True)]
            for layer in range(1, settings.layers):
                convolution = nn.Conv2d(width, width, 3, 1 + (layer < settings.strided))
                self._add(nn.Sequential(convolution, nn.ReLU(inplace=True)))
        else:
            self.conv1, self.bn1 = _normalised(channels, width, 7, 2)
            self._stem = [self.conv1, self.bn1, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
            inputs, bottleneck = width, settings.model == "resnet50"
            for stage, count in enumerate(_BLOCKS[settings.model][: settings.stages]):
                halves = stage > 0 and not (settings.dense and stage + 1 == settings.stages)
                blocks = []
                for stride in (1 + halves, *[1] * (count - 1)):
                    blocks.append(Block(inputs, width << stage, stride, bottleneck))
                    inputs = blocks[-1].outputs
                self._add(nn.Sequential(*blocks))
        for layer_ in self.modules():
            if isinstance(layer_, nn.Conv2d):
                nn.init.kaiming_normal_(layer_.weight, nonlinearity="relu")
        warp: Callable[[int], nn.Module] = Perspective if settings.transformers else nn.Identity
        self.warps = nn.ModuleList([warp(channels), warp(width)])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        if self._normalise:
            mean, deviation = images.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
            images = (images - mean) / deviation
        if self._centre:
            images = images - median_colour(images)
        features = self.warps[0](images).contiguous(memory_format=torch.channels_last)
        for layer in self._stem:
            features = layer(features)
        maps = [self.warps[1](features).contiguous(memory_format=torch.channels_last)]
        for stage in self._stages:
            maps.append(stage(maps[-1]))
        return maps

    @torch.no_grad()
    def shape(self, size: int) -> torch.Size:
        """(C, H, W) of the last map, for square images of that side."""
        training, weight = self.training, self.conv1.weight
        last: Tensor = self.eval()(weight.new_zeros(1, weight.shape[1], size, size))[-1]
        self.train(training)
        return last.shape[1:]

    def start_from(self, path: Path) -> None:
        """Take a ResNet's weights, under any prefix. Stages that are not kept are ignored."""
        try:
            stored = safetensors.torch.load_file(path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read {path} as safetensors: {error}") from None
        prefixes = sorted(name.removesuffix(_FIRST) for name in stored if name.endswith(_FIRST))
        # MoCo stores two ResNets, and its query encoder is the one to use.
        prefixes = [prefix for prefix in prefixes if prefix.endswith("encoder_q.")] or prefixes
        if len(prefixes) != 1:
            raise InputError(f"{path} must hold one ResNet, and has {len(prefixes)} {_FIRST}")
        for index, stage in enumerate(self._stages, 1):
            if f"{prefixes[0]}layer{index}.{len(list(stage.children()))}.conv1.weight" in stored:
                raise InputError(f"{path} holds a deeper ResNet than encoder.model")
        wanted = {}
        for name, own in self.state_dict().items():
            optional = name.startswith("warps") or name.endswith("num_batches_tracked")
            if (found := own if optional else stored.get(prefixes[0] + name)) is None:
                raise InputError(f"{path} lacks {name}; is encoder.model the right one?")
            wanted[name] = found.to(own.dtype).cpu().numpy()
        load_weights(self, wanted, path)

    def _add(self, stage: nn.Module) -> None:
        self._stages.append(stage)
        self.add_module(f"layer{len(self._stages)}", stage)


def median_colour(images: Tensor) -> Tensor:
    """(B, C, 1, 1), from a sixteenth of the pixels: mostly the table's."""
    return images[..., ::4, ::4].flatten(2).median(2).values[..., None, None]


def imagenet_weights(model: str) -> Path:
    """The file of `timm`'s weights, from the Hugging Face hub or its cache."""
    repository = f"timm/{model}.a1_in1k"
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise MissingDependencyError("ImageNet weights need: pip install '.[baselines]'") from None
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # its HTTP library's errors have no common base
        raise InputError(
            f"cannot fetch {repository} ({str(error).splitlines()[0]:.200}); download its "
            "model.safetensors elsewhere, and give it as `weights`"
        ) from None


def _normalised(
    inputs: int, outputs: int, kernel: int, stride: int
) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return convolution, nn.BatchNorm2d(outputs)
