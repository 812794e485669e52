"""A user's own network: loads the function that builds it, checks it, and has it play and train.

The function takes an encoding's shape, and by name any of `BUILD_PARAMETERS`. Its module takes the
inputs of `tensors`, and returns a policy and a value. A manifest stands for the function in jobs
and studies, with the sizes of what it built, so that a plan or a report need not run it.
"""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from engines.games.encoding import Encoded, EncodedGrids
from engines.games.spec import EncodingShape
from engines.nets import BUILD_PARAMETERS, NetworkManifest, NetworkSettings, NetworkSize, tensors
from engines.nets.networks import Network, to_device
from engines.stopwatch import ProgressFn, no_progress
from engines.tables import Manifest
from engines.user_code import ContractError, local_sources, require, run_file, wrap_errors

_TRIED_POSITIONS = 3
_BATCH_TOLERANCE = 1e-3


class Builder(NamedTuple):
    """A user's function that builds a network."""

    path: Path
    function: Callable[..., object]
    reads: list[str]  # those of BUILD_PARAMETERS that it takes
    digest: str  # of its file, and of the user's modules that the file imports

    def build(self, shape: EncodingShape, settings: NetworkSettings) -> nn.Module:
        """Returns a new module. Raises ContractError."""
        with wrap_errors("building the network"):
            module = self.function(shape, **{name: getattr(settings, name) for name in self.reads})
        rule = "a network's function must return a torch.nn.Module"
        require(isinstance(module, nn.Module), rule, module, of=self.function)
        assert isinstance(module, nn.Module)
        return module


@functools.cache
def load_builder(path: Path, name: str, text: str) -> Builder:
    """Runs the `text` of the file at `path`, and returns its function `name`."""
    with wrap_errors("loading it"):
        module, texts = run_file(path, text), local_sources(path, text)
    require(callable(function := getattr(module, name, None)), f"it has no function {name}")
    assert callable(function)
    with wrap_errors(f"reading the signature of {name}"):
        signature = inspect.signature(function)
    takes_all = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())
    reads = [each for each in BUILD_PARAMETERS if takes_all or each in signature.parameters]
    try:
        signature.bind(None, **dict.fromkeys(reads))
    except TypeError as error:
        rule = f"{name} must take a shape, and then any of {', '.join(BUILD_PARAMETERS)}"
        require(False, f"{rule}: {error}", of=function)
    digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
    return Builder(path, function, reads, digest)


def builder_of(manifest: Manifest) -> Builder:
    """Returns the function that `manifest` stands for.

    Raises ContractError if it is gone, or has been edited.
    """
    stored = NetworkManifest.read(manifest)
    try:
        with wrap_errors("reading it"):
            text = manifest.text or decode_source(Path(stored.path).read_bytes())
        builder = load_builder(Path(stored.path), stored.function, text)
        require(builder.digest == stored.digest, "it has changed since it was trained")
    except ContractError as error:
        raise ContractError(f"{stored.path}: {error}") from None
    return builder


def network_manifest(
    path: Path, name: str, text: str, uses: Iterable[tuple[EncodingShape, NetworkSettings]]
) -> Manifest:
    """Loads the function `name`, and checks what it builds for each of its `uses`.

    Raises ContractError.
    """
    load_builder.cache_clear()  # a module that the file imports may have been edited since
    builder, sizes = load_builder(path, name, text), {}
    for shape, settings in uses:
        if (key := NetworkManifest.key(builder.reads, shape, settings)) not in sizes:
            try:
                sizes[key] = list(check_network(builder, shape, settings))
            except ContractError as error:
                given = {f"shape.{k}": v for k, v in shape._asdict().items() if isinstance(v, int)}
                given |= {each: getattr(settings, each) for each in builder.reads}
                listed = " ".join(f"{key}={value}" for key, value in given.items())
                raise ContractError(f"{error}, given {listed}") from None
    fields = NetworkManifest(str(path), name, builder.digest, builder.reads, sizes)
    return Manifest(f"{path.name}:{name}", json.dumps(fields._asdict()), text)


def check_network(builder: Builder, shape: EncodingShape, settings: NetworkSettings) -> NetworkSize:
    """Tries a new network's outputs and gradients on random inputs, and returns its size."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import, and no worker needs it

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = CustomNetwork(shape, builder.build(shape, settings))
        module, forward = network.module, network.module.forward
        weights = [each for each in module.parameters() if each.requires_grad]
        require(weights, "the network must have weights to train", of=builder.function)
        kinds = {each.dtype for each in module.state_dict().values() if each.is_floating_point()}
        require(kinds == {torch.float32}, "its weights must be float32", of=builder.function)
        inputs = [*map(torch.from_numpy, tensors.example_inputs(shape, _TRIED_POSITIONS).values())]

        activations: list[int] = []
        for layer in module.modules():
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                layer.register_forward_hook(
                    lambda _, __, output: activations.append(output.numel())
                )
        with torch.enable_grad(), FlopCounterMode(display=False) as counter:
            outputs = network.train().all_outputs(*inputs)
        counts = counter.get_total_flops(), sum(activations)
        for name, output in zip(("policy", "value"), outputs, strict=True):
            require(output.isfinite().all(), f"the {name} must be finite", of=forward)
            require(output.requires_grad, f"the {name} must have a gradient", of=forward)
            with wrap_errors(f"the gradient of the {name}"):
                found = torch.autograd.grad(
                    output, weights, torch.rand_like(output), retain_graph=True, allow_unused=True
                )
            is_finite = all(each is None or each.isfinite().all() for each in found)
            require(is_finite, f"the {name} must have a finite gradient", of=forward)

        with torch.no_grad():
            together = network.eval().all_outputs(*inputs)
            alone = network.all_outputs(*(each[:1] for each in inputs))
            for each in weights:  # a small output passes for a bounded one until it has trained
                each.add_(torch.randn_like(each))
            values = network.all_outputs(*inputs)[1]
        is_alike = all(
            torch.allclose(first[:1], second, _BATCH_TOLERANCE, _BATCH_TOLERANCE)
            for first, second in zip(together, alone, strict=True)
        )
        rule = "in eval mode, a position's outputs must depend neither on its batch nor on chance"
        require(is_alike, rule, of=forward)
        require(
            not (values.abs() > 1).any(), "the value must end in tanh, or lie in ±1", of=forward
        )
    flops, activated = (count // _TRIED_POSITIONS for count in counts)
    return NetworkSize(flops, activated, sum(each.numel() for each in module.parameters()))


class CustomNetwork(Network):
    """A user's `module`, as search and training call any network."""

    def __init__(self, shape: EncodingShape, module: nn.Module) -> None:
        super().__init__()
        self.module, self._shape = module, shape
        self._policy_sizes = tensors.policy_sizes(shape)  # its first output settles which

    def forward(
        self, encoded: Encoded, on_progress: ProgressFn = no_progress
    ) -> tuple[Tensor, Tensor]:
        if self.training != torch.is_grad_enabled():  # which tells training from play
            self.train(torch.is_grad_enabled())
        device, inputs = next(self.parameters()).device, tensors.inputs_of(encoded, self._shape)
        policy, values = self.all_outputs(*(to_device(each, device) for each in inputs.values()))
        indices = tensors.policy_indices(encoded, self._shape, policy.shape[1:])
        indices = indices + policy[0].numel() * encoded.rows[:, None]
        logits = policy.float().flatten().index_select(0, to_device(indices.ravel(), device))
        return logits.view(indices.shape).sum(1), values.float()

    def all_outputs(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        forward, count = self.module.forward, inputs[0].shape[0]
        with wrap_errors("the network"):
            outputs = self.module(*inputs)
        is_pair = isinstance(outputs, tuple | list) and len(outputs) == 2
        is_pair = is_pair and all(isinstance(each, Tensor) for each in outputs)
        require(
            is_pair, "the network must return two tensors: the policy and the value", of=forward
        )
        policy, values = outputs
        if policy.shape[1:] not in self._policy_sizes or policy.shape[0] != count:
            allowed = " or ".join(str([count, *sizes]) for sizes in self._policy_sizes)
            rule = f"for a batch of {count}, the policy must be {allowed}"
            require(False, rule, [*policy.shape], of=forward)
        if values.shape not in ((count,), (count, 1)):
            rule = f"for a batch of {count}, the value must be [{count}]"
            require(False, rule, [*values.shape], of=forward)
        self._policy_sizes = [tuple(policy.shape[1:])]
        return policy, values.flatten()

    def overflows(self, encoded: Any) -> int:
        if not isinstance(encoded, EncodedGrids):
            return 0
        sizes = self._policy_sizes[0]
        outputs = encoded.actions if len(sizes) == 1 else encoded.action_planes
        return int((outputs == sizes[0] - 1).sum())
