"""OneFlow-XRT's wrapper, for PyTorch's modules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch.fx.experimental import _config as shape_config
from torch.utils._pytree import tree_map_only

from .._xrt import XRTOptions
from .entry import backend, compile_traced
from .layouts import is_dense, plainly_strided
from .recurrent import compile_recurrent, has_recurrent_layers
from .report import reports
from .settings import Settings
from .tuning import Tuning

_SHARED_WITH_MODULE = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")


def _plain_call(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """A stride that means nothing would have PyTorch trace a graph that no sample has reached."""
    plain = {id(each): plainly_strided(each) for each in (*arguments, *keywords.values())}
    return [plain[id(each)] for each in arguments], {name: plain[id(each)] for name, each in keywords.items()}


def _call_plainly(compiled: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    plain_arguments, plain_keywords = _plain_call(arguments, keywords)
    return compiled(*plain_arguments, **plain_keywords)


class XRTModule(torch.nn.Module):
    """Runs a module on the engines, which have priority in the order given.

    It has the module's own parameters, buffers and attributes, so checkpoints pass between the two. Lower precisions
    freeze the weights, and a call that needs gradients then raises. It takes the options of `XRTOptions`.
    """

    def __init__(self, module: torch.nn.Module, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        self._wrap(module, XRTOptions(*arguments, **keywords))

    def _wrap(self, module: torch.nn.Module, given: XRTOptions) -> None:
        options = given.compile_options() | {"freeze": given.freeze, "strict": given.tolerance is not None}
        tuning = None if given.tolerance is None else Tuning(given.tolerance)
        # A calibration table has no ranges for the steps of a recurrent layer.
        takes_recurrent = given.freeze and not given.use_int8 and has_recurrent_layers(module)
        compile_module = compile_recurrent if takes_recurrent else torch.compile
        if tuning is None:
            compiled = compile_module(module, backend=backend, options=options)
        else:
            # A budget is for the module's outputs, so one cluster must compute them all.
            tuned = partial(compile_traced, settings=replace(Settings.from_options(options), tuning=tuning))
            compiled = partial(_call_plainly, compile_module(module, backend=tuned, fullgraph=True, dynamic=True))
        self.__dict__.update(
            {name: getattr(module, name) for name in _SHARED_WITH_MODULE},
            _wrapped=module,
            _compiled=compiled,
            _verbose=given.verbose,
            _recipe=(module, given),
        )
        del self.training
        if tuning:
            # PyTorch would take sizes that happen to be equal, such as the sides of a square image, to stay so.
            with tuning.recording(), torch.no_grad(), shape_config.patch(use_duck_shape=False):
                # A graph that is traced on a slice of a batch would serve only such slices. Copies keep the strides.
                alone = cache(lambda x: x.clone() if x.layout == torch.strided and is_dense(x) else x)
                for call in given.sample_calls():
                    arguments, keywords = tree_map_only(torch.Tensor, alone, _plain_call(*call))
                    self(*arguments, **keywords)

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        if not self._verbose:
            return self._compiled(*arguments, **keywords)
        with reports() as graphs:
            outputs = self._compiled(*arguments, **keywords)
        for graph in graphs:
            print(graph)
        return outputs

    def train(self, mode: bool = True) -> "XRTModule":
        self._wrapped.train(mode)
        return self

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        return self._wrapped.state_dict(*arguments, **keywords)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._wrapped._load_from_state_dict(*arguments)

    def _apply(self, *arguments: Any, **keywords: Any) -> "XRTModule":
        self._wrapped._apply(*arguments, **keywords)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name) if "_wrapped" in vars(self) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_wrapped" in vars(self) and name not in vars(self):
            setattr(self._wrapped, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy compiles for itself."""
        return tuple(self._recipe)

    def __setstate__(self, recipe: tuple[Any, ...]) -> None:
        super().__init__()
        self._wrap(*recipe)
