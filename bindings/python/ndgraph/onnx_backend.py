"""Offers ndgraph as an ONNX backend. The module itself can be passed as one. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx.backend import base

from ._array import can_use
from ._graph import Graph, load
from ._native import Error
from ._runs import as_onnx_gives


class BackendRep(base.BackendRep):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a dict, a list in the order of the graph's inputs, or one array. Results are found by index or name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [each.name for each in self.graph.inputs]
            if len(arrays) != len(names):
                raise Error(f"expected an array for each of the inputs {names}, got {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        results = self.graph.run(inputs)
        names = [each.name for each in self.graph.outputs]
        return base.namedtupledict("Outputs", names)(*(as_onnx_gives(results[name]) for name in names))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Take the `threads`, `optimize`, `precision`, `tune` and `weights` of ndgraph.load too."""
        options = {
            name: kwargs[name] for name in ("threads", "optimize", "precision", "tune", "weights") if name in kwargs
        }
        return BackendRep(load(model, device.lower(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        def declared(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
            return [onnx.helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]

        graph = onnx.helper.make_graph([node], node.op_type, declared(node.input), declared(node.output))
        opset = onnx.helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        if isinstance(inputs, list | tuple):
            inputs = dict(zip(filter(None, node.input), inputs, strict=False))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(inputs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return can_use(device.lower())


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
