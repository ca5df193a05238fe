"""Copies GIR's keywords and op names from the compiler's tables into the editors' grammars.

Run it after adding one. With --check it changes nothing, and fails if a grammar is out of date.
"""

import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def find(path: str, pattern: str) -> set[str]:
    words = set(re.findall(pattern, (ROOT / path).read_text(), re.MULTILINE))
    if not words:
        sys.exit(f"{path}: error: nothing matches {pattern}")
    return words


def word_lists() -> dict[tuple[str, str], set[str]]:
    """By the names of the rules that hold them, in Vim and in TextMate."""
    lexer, builtins = "compiler/frontend/gir/lexer.l", "compiler/frontend/gir/builtin.c"
    keywords = find(lexer, r'^"(\w+)" .*\breturn TOKEN')
    literals = find(lexer, r'^"(\w+)" +return NUMBER')
    predefined = find(builtins, r'\{"(\w+)", \{GIR_IS_')
    types = find(builtins, r'\{"(\w+)", \{GIR_IS_DTYPE')
    ops = find("ir/ops.def", r'^OP\(\w+, +"(\w+)"') | find(builtins, r'^ +\{"(\w+)", "')
    return {
        ("girKeyword", "keyword.control.gir"): keywords,
        ("girConstant", "constant.language.gir"): literals | predefined - types,
        ("girType", "storage.type.gir"): types,
        ("girOp", "support.function.gir"): ops - keywords,
    }


def updated(grammar: str) -> str:
    for (vim, textmate), words in word_lists().items():
        rule = rf'(match {vim} |"{textmate}", "match")([^(]*\()[^)]*'
        grammar, count = re.subn(rule, rf"\1\g<2>{'|'.join(sorted(words))}", grammar)
        if count != 1:
            sys.exit(f"error: a grammar needs one rule named {vim} or {textmate}")
    return grammar


def main() -> None:
    for path in (HERE / "vim/syntax/gir.vim", HERE / "vscode/gir.tmLanguage.json"):
        text = updated(path.read_text())
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif text != path.read_text():
            sys.exit(f"{path}: error: out of date; run python3 tools/editors/update.py")


if __name__ == "__main__":
    main()
