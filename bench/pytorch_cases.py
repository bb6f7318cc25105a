"""The models that `bench.pytorch` trains."""

from collections.abc import Callable

import torch
import torchvision
import transformers
from torch import nn
from torchvision.ops import Permute

from .zoo import networks

Case = tuple[nn.Module, torch.Tensor, torch.Tensor]
"""A module that gives logits, its input, and the targets."""


def _tiny() -> Case:
    """Shows what a back end costs whatever the model."""
    return nn.Linear(16, 16), torch.randn(16, 16), torch.randint(16, (16,))


def _mlp() -> Case:
    layers = [nn.Linear(784, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 10)]
    return nn.Sequential(*layers), torch.randn(128, 784), torch.randint(10, (128,))


def _convnet(name: str, batch: int = 8, side: int = 224) -> Case:
    return torchvision.models.get_model(name), torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))


def _bert() -> Case:
    config = transformers.BertConfig(
        hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024
    )
    return transformers.BertForSequenceClassification(config), torch.randint(30000, (8, 128)), torch.randint(2, (8,))


def _gpt2() -> Case:
    config = transformers.GPT2Config(
        vocab_size=8192, n_embd=256, n_layer=4, n_head=4, use_cache=False, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config), torch.randint(8192, (8, 128)), torch.randint(8192, (8 * 128,))


def _lenet() -> Case:
    features = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 10)]
    return nn.Sequential(*features, *head), torch.randn(64, 1, 28, 28), torch.randint(10, (64,))


def _temporal() -> Case:
    """Dilated convolutions along time."""
    blocks = [nn.Sequential(nn.Conv1d(64, 64, 3, padding=2**n, dilation=2**n), nn.ReLU()) for n in range(6)]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(*blocks, *head), torch.randn(16, 64, 500), torch.randint(10, (16,))


def _denoiser() -> Case:
    module = nn.Sequential(networks.Denoiser(), Permute([0, 2, 3, 1]))
    return module, torch.randn(4, 4, 32, 32), torch.randint(4, (4 * 32 * 32,))


def _unet() -> Case:
    net = networks.UNet()
    net.head = nn.Conv2d(net.head.in_channels, 5, 1)
    return nn.Sequential(net, Permute([0, 2, 3, 1])), torch.randn(4, 3, 128, 128), torch.randint(5, (4 * 128 * 128,))


def _vit() -> Case:
    module = torchvision.models.VisionTransformer(224, 16, num_layers=6, num_heads=3, hidden_dim=192, mlp_dim=768)
    return module, torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))


def _llama() -> Case:
    sizes = {"hidden_size": 256, "intermediate_size": 688, "num_attention_heads": 8, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=8192, num_hidden_layers=4, use_cache=False, **sizes)
    return transformers.LlamaForCausalLM(config), torch.randint(8192, (4, 256)), torch.randint(8192, (4 * 256,))


CASES: dict[str, Callable[[], Case]] = {
    "tiny": _tiny,
    "mlp": _mlp,
    "resnet18": lambda: _convnet("resnet18"),
    "mobilenetv2": lambda: _convnet("mobilenet_v2"),
    "bert": _bert,
    "gpt2": _gpt2,
}

OTHER_CASES: dict[str, Callable[[], Case]] = {
    "small-mlp": lambda: (networks.tiny_mlp(), torch.randn(32, 32), torch.randint(4, (32,))),
    "lenet": _lenet,
    "temporal": _temporal,
    "denoiser": _denoiser,
    "unet": _unet,
    "vit": _vit,
    "llama": _llama,
    "resnet18-small": lambda: _convnet("resnet18", batch=32, side=32),
    "resnet50": lambda: _convnet("resnet50", batch=4),
    "convnext": lambda: _convnet("convnext_tiny", batch=4),
    "efficientnet": lambda: _convnet("efficientnet_b0", batch=4),
    "shufflenet": lambda: _convnet("shufflenet_v2_x1_0"),
    "squeezenet": lambda: _convnet("squeezenet1_1"),
}
