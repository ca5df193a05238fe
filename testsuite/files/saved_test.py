# RUN: %python %s
"""Text files as editors and other systems save them give the results of clean ones."""

import json
import unittest
from pathlib import Path

import tiny_models
from tensors import Tensor, save_safetensors
from workshop import Workshop

FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "UTF-16": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}
WITH_COMMENTS = FORMS | {"Latin-1": lambda text: "// é\n".encode("latin-1") + text.encode()}

FOLDER = Path("Mes modèles (2)")
NAME = "é€😀"  # Of two, three and four bytes.
LIBRARY = f'func scale(x) {{\n  return x * weight("{NAME}", f16[2])  # note\n}}\n'
SOURCE = 'import "bibliothèque 1.gir"\ngraph main(x: f16[2]) {\n  return y = scale(x)\n}\n'
X = Tensor("f16", [2], [1, 2])


class Saved(Workshop):
    def setUp(self):
        super().setUp()
        FOLDER.mkdir()
        self.source, self.model = FOLDER / "réseau 1.gir", FOLDER / "sortie é.mil"
        self.library, self.index = FOLDER / "bibliothèque 1.gir", FOLDER / "w.index.json"
        self.source.write_bytes(SOURCE.encode())
        self.library.write_bytes(LIBRARY.encode())
        save_safetensors(FOLDER / "pièce 1.safetensors", {NAME: Tensor("f32", [2], [3, 5])})
        index = {"weight_map": {NAME: "pièce 1.safetensors"}}
        self.index.write_bytes(json.dumps(index, indent=2, ensure_ascii=False).encode() + b"\n")
        self.build()

    def build(self):
        self.call("anec", self.source, "--weights", self.index, "-o", self.model)

    def each_form(self, paths, forms):
        clean = {path: path.read_bytes().decode() for path in paths}
        for name, save in forms.items():
            print("saving with", name)
            for path, text in clean.items():
                path.write_bytes(save(text))
            yield

    def assert_runs(self):
        self.assertEqual(self.run_model(model=self.model, x=X), {"y": [3, 10]})

    def test_gir(self):
        clean = self.model.read_bytes()
        for _ in self.each_form([self.source, self.library], WITH_COMMENTS):
            self.build()
            self.assertEqual(self.model.read_bytes(), clean)
        self.assert_runs()

    def test_a_diagnostic_keeps_its_place(self):
        self.source.write_text("graph main(x: f16[2]) { return y = z }\n")
        clean = self.call("anec", self.source, status=1)
        for _ in self.each_form([self.source], FORMS):
            self.assertEqual(self.call("anec", self.source, status=1), clean)
            self.assertEqual(self.call("anec", self.source, "--split-input-file", status=1), clean)

    def test_index_and_manifest(self):
        for _ in self.each_form([self.index, self.model.with_suffix(".json")], FORMS):
            self.assert_runs()
            self.build()
            self.assert_runs()

    def test_mil_still_matches_its_manifest(self):
        for _ in self.each_form([self.model], WITH_COMMENTS):
            self.assert_runs()
        self.model.write_bytes(self.model.read_bytes().replace(b"mul(", b"add("))
        self.assertIn("it was edited", self.run_model(model=self.model, x=X, status=1))

    def test_mil_alone(self):
        self.model.with_suffix(".json").unlink()
        clean = self.call("anec", self.model)
        for _ in self.each_form([self.model], WITH_COMMENTS):
            self.assertEqual(self.call("anec", self.model), clean)
            self.call("anec", self.model, "--check")

    def test_model_folder(self):
        tiny_models.make(FOLDER / "m", "llama", shards=2, num_hidden_layers=1)
        files = sorted((FOLDER / "m").glob("*.json"))
        for path in files:
            text = json.dumps(json.loads(path.read_bytes()), indent=2, ensure_ascii=False)
            path.write_bytes(text.encode() + b"\n")
        command = ["anelm", "generate", FOLDER / "m", "-p", "the é", "--max-tokens", "3", "--json"]
        clean = json.loads(self.call(*command))
        for _ in self.each_form(files, FORMS):
            reply = json.loads(self.call(*command))
            for member in ["prompt_tokens", "tokens"]:
                self.assertEqual(reply[member], clean[member])

    def test_other_encodings_are_refused(self):
        for path in [self.model.with_suffix(".json"), self.model, self.index, self.source]:
            text = path.read_bytes().decode()
            for encoding in ["utf-32", "utf-16-le"]:
                path.write_bytes(text.encode(encoding))
                if path.stem == self.model.stem:
                    message = self.run_model(model=self.model, x=X, status=1)
                else:
                    message = self.call("anec", self.source, "--weights", self.index, status=1)
                self.assertIn(f"{path}:1:", message)
            path.write_bytes(text.encode())


if __name__ == "__main__":
    unittest.main()
