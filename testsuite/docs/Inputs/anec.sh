# A graph and its weights.
echo 'graph main(x: f16[1, 2, 1, 32]) { return y = conv(x, weight("w", f16[2, 2])) }' >model.gir
"$PYTHON" -c '
import tensors
tensors.save_safetensors("model.safetensors", {"w": tensors.Tensor("f32", [2, 2], [1, 2, 3, 4])})'
