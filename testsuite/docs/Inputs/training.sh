# Some data, and tiny models in place of GPT-2 and Stories110M.
"$PYTHON" -m tiny_models openai-community/gpt2 gpt2 n_layer=1 n_positions=16
"$PYTHON" -m tiny_models examples/stories110m llama num_hidden_layers=1 max_position_embeddings=4
"$PYTHON" -c 'open("stories.bin", "wb").write(b"a\0b\0c\0" * 100)'
cp LICENSE notes.txt
