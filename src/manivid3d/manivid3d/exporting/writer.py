"""Traces a policy's networks, checks each under ONNX Runtime, and then writes them."""

import io
import json
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.overrides import TorchFunctionMode

from manivid3d.exporting.actors import actor_network
from manivid3d.exporting.grasps import grasp_network
from manivid3d.exporting.network import Network
from manivid3d.exporting.runtime import open_session
from manivid3d.exporting.viewnet import viewnet_network
from manivid3d_core.bundles import Manifest, is_bundle
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_core.storage import Format, write_atomically
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.agent import open_policy
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.pick.bundle import PickBundle

ONNX = Format("onnx")
"""The JSON in a file's metadata entry `manivid3d`."""
OPSET = 17
TOLERANCE = 1e-4
"""The most by which a file's output may differ from its network's."""

_TRIALS = 8  # random inputs on which each file is checked


def export_networks(folder: Path, out: Path) -> dict[str, Any]:
    """Write the main network of a bundle, or of a ViewNet's folder, as `out`.

    A bundle's ViewNet goes beside it. It needs its own file, since a runtime wants every input of
    a file at each call, and the agent runs its networks at different times.
    """
    networks, about = _networks_in(folder)
    paths = [out, *(out.with_suffix(f".{other.name}.onnx") for other in networks[1:])]
    # The list holds them all before the first is written, so that a refusal leaves no file.
    made = [_exported(network, about) for network in networks]
    files = []
    for network, path, (model, difference) in zip(networks, paths, made, strict=True):
        write_atomically(path, model)
        ports = {"inputs": network.inputs, "outputs": network.outputs}
        shapes = {side: {port.name: port.shape for port in some} for side, some in ports.items()}
        files.append({"network": network.name, "file": str(path), "max_difference": difference})
        files[-1] |= shapes
    return {"task": about["task"], "robot": about["robot"], "opset": OPSET, "files": files}


def _networks_in(folder: Path) -> tuple[list[Network], dict[str, Any]]:
    """The networks, and what they have in common. Provenance stays out: it holds local paths."""
    viewnet, networks, about = None, [], dict[str, Any](task=None)
    if not is_bundle(folder):
        viewnet = PoseEstimator.load(folder)
        robot = viewnet.robot
    elif Manifest.read(folder).agent == PICK:
        picking = PickBundle.load(folder)
        viewnet, robot, networks = picking.viewnet, picking.robot, [grasp_network(picking.model)]
        about = {"task": PICK, "settings": picking.settings.model_dump(mode="json")}
    else:
        bundle = open_policy(folder)
        viewnet = bundle.viewnet if isinstance(bundle, Bundle) else None
        robot, networks = bundle.robot, [actor_network(bundle)]
        about = {"task": bundle.task, "settings": bundle.settings.model_dump(mode="json")}
    if viewnet and viewnet.is_trained:
        networks.append(viewnet_network(viewnet))
    if not networks:
        raise InputError(f"the ViewNet in {folder} has no weights; `train-viewnet` makes them")
    about |= {"robot": robot.name, "joint_names": robot.joint_names}
    return networks, about | {"release": metadata.version("manivid3d")}


def _exported(network: Network, about: dict[str, Any]) -> tuple[bytes, float]:
    """The file's content, and the largest difference that its check found."""
    model = onnx.load_from_string(_traced(network))
    ports = {port.name: port for port in [*network.inputs, *network.outputs]}
    for value in [*model.graph.input, *model.graph.output]:
        port = ports[value.name]
        value.CopyFrom(
            onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, port.shape)
        )
        value.doc_string = port.meaning
    # The tracer drops an input that no output depends on, such as the body of a blind actor.
    used = {value.name for value in model.graph.input}
    for index, port in enumerate(network.inputs):
        if port.name not in used:
            kind = onnx.TensorProto.FLOAT
            unused = onnx.helper.make_tensor_value_info(port.name, kind, port.shape, port.meaning)
            model.graph.input.insert(index, unused)
    content = {
        "network": network.name,
        "inputs": {port.name: port.described() for port in network.inputs},
        "outputs": {port.name: port.described() for port in network.outputs},
    }
    stamped = json.dumps(ONNX.stamp(content | network.facts | about))
    onnx.helper.set_model_props(model, {"manivid3d": stamped})
    model.doc_string = "From ManiVID-3D. The metadata entry `manivid3d` describes it, in JSON."
    onnx.checker.check_model(model)
    data: bytes = model.SerializeToString()
    if not (difference := _difference(network, data)) <= TOLERANCE:
        raise InputError(
            f"as ONNX, the {network.name} differs from itself by {difference:.2g}, and the limit "
            f"is {TOLERANCE:g}; nothing was written"
        )
    return data, difference


class _Plainer(TorchFunctionMode):
    """Spells out the operations of our networks that the tracer cannot translate."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == torch.Tensor.mT.__get__:  # type: ignore[attr-defined]
            return args[0].transpose(-2, -1)
        if func is torch.cartesian_prod:
            return torch.stack(torch.meshgrid(*args, indexing="ij"), -1).flatten(0, -2)
        if func is torch.Tensor.unfold and args[1] == args[0].ndim - 1:
            values, _, size, step = args
            starts = np.arange(0, int(values.shape[-1]) - size + 1, step)
            return values[..., torch.from_numpy(starts[:, None] + np.arange(size))]
        return func(*args, **(kwargs or {}))


def _traced(network: Network) -> bytes:
    rng, file = np.random.default_rng(0), io.BytesIO()
    example = tuple(torch.from_numpy(port.example(rng, 2)) for port in network.inputs)
    free = {
        port.name: {0: port.shape[0]}
        for port in [*network.inputs, *network.outputs]
        if isinstance(port.shape[0], str)
    }
    # The tracer warns of each size that it takes as fixed, and `_difference` tests the result. It
    # is deprecated too, but its successor needs another package and PyTorch's whole compiler.
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _Plainer():
        try:
            torch.onnx.export(
                network.graph.eval(),
                example,
                file,
                input_names=[port.name for port in network.inputs],
                output_names=[port.name for port in network.outputs],
                dynamic_axes=free,
                opset_version=OPSET,
                dynamo=False,
            )
        except (RuntimeError, TypeError) as error:  # Another package's agent may hold anything.
            cause = str(error).splitlines()[0]
            raise InputError(f"the {network.name} cannot be exported: {cause:.300}") from None
    return file.getvalue()


def _difference(network: Network, model: bytes) -> float:
    session, rng, gaps = open_session(model), np.random.default_rng(1), []
    for trial in range(_TRIALS):
        feed = {port.name: port.example(rng, 1 + trial) for port in network.inputs}
        with torch.no_grad():
            ours = network.original(*map(torch.from_numpy, feed.values()))
        pairs = zip(ours, session.run(None, feed), strict=True)
        gaps += [np.abs(expected.numpy() - found).max() for expected, found in pairs]
    return float(np.max(gaps))
