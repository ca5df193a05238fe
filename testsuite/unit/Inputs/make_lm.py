"""Makes the model `m` and its adapters `p` and `q`, for lm_api.c."""

import tiny_adapters

model = tiny_adapters.make_model("m", "llama", num_hidden_layers=1, max_position_embeddings=640)
for seed, name in enumerate("pq"):
    tiny_adapters.save(name, tiny_adapters.matrices(model, 2, seed=seed))
