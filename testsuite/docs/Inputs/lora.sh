# Some text, and a tiny model in a folder that has GPT-2's name.
"$PYTHON" -m tiny_models openai-community/gpt2 gpt2 n_layer=1
cp LICENSE notes.txt
cp LICENSE more-notes.txt
