# A model, an input, and the output to expect.
echo 'graph main(x: f16[4]) { return y = x * 2 }' | anec - -o out/model.mil
"$PYTHON" -c '
import tensors
tensors.save_npy("x.npy", tensors.Tensor("f32", [4], [1, 2, 3, 4]))
tensors.save_npy("y.npy", tensors.Tensor("f32", [4], [2, 4, 6, 8]))'
