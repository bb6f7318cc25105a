"""Makes random weights behave like trained ones."""

import torch

from .export import Recipe, arguments
from .layout import first_items

_ITEMS = 4


def settle(recipe: Recipe) -> Recipe:
    """Changes a newly initialised module, so that its activations stay near 1."""
    module = recipe.module.eval().requires_grad_(False)
    # Biases of zero and scales of one would be optimised out of the graph.
    for parameter in module.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    norms = [layer for layer in module.modules() if hasattr(layer, "running_var")]
    hooks = [norm.register_forward_pre_hook(_take_statistics) for norm in norms]
    if hooks:
        recipe.call(module, *arguments(recipe, first_items(recipe.feeds[0], _ITEMS)))
    for hook in hooks:
        hook.remove()
    return recipe


def _take_statistics(norm: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
    norm.running_var, norm.running_mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), 1)
