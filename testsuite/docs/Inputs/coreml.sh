# What torch.onnx.export would have written.
"$PYTHON" -c '
from pathlib import Path
from onnx_files import f32, model, node
nodes = [node("Softmax", "image", "scores")]
Path("net.onnx").write_bytes(model(nodes, {"image": f32([0] * 8, [1, 8])}, outputs="scores"))'
