"""Prints the tokens that the top level of an extension's grammar finds: EXTENSION FILE."""

import json
import re
import sys
from pathlib import Path

extension = Path(sys.argv[1])
parts = json.loads((extension / "package.json").read_text())["contributes"]
json.loads((extension / parts["languages"][0]["configuration"]).read_text())
rules = json.loads((extension / parts["grammars"][0]["path"]).read_text())["patterns"]
patterns = [rule.get("match") or f"{rule['begin']}.*?(?:{rule['end']})" for rule in rules]
either = "|".join(f"(?P<rule{i}>{pattern})" for i, pattern in enumerate(patterns))
for token in re.finditer(either, Path(sys.argv[2]).read_text(), re.MULTILINE):
    rule = rules[int(token.lastgroup.removeprefix("rule"))]
    print(rule.get("name", "definition").split(".")[0], token[0])
