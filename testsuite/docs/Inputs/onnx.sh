# A model with named dimensions, and one with two nodes that cannot be imported.
"$PYTHON" -c '
from pathlib import Path
import tensors
from onnx_files import f32, i64, model, node
nodes = [node("Gather", "table input_ids", "e"), node("LayerNormalization", "e gain", "hidden")]
weights = {"table": tensors.normal("f32", [8, 4]), "gain": f32([1, 2, 3, 4])}
inputs = {"input_ids": i64([], ["batch_size", "sequence_length"])}
Path("model.onnx").write_bytes(model(nodes, inputs, weights, "hidden"))
tensors.save_npy("ids.npy", i64([1] * 32, [1, 32]))

recorded = {"pkg.torch.onnx.name_scopes": str(["", "head", "det"]),
            "pkg.torch.onnx.stack_trace": "File \"net.py\", line 41, in forward"}
nodes = [node("Det", "x", "d", name="node_det", metadata=recorded),
         node("Pad", "d", name="node_pad", mode="mirror")]
Path("odd.onnx").write_bytes(model(nodes, {"x": f32([], [2, 2])}))'
