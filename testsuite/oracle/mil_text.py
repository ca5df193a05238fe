"""A strict parser for the MIL text that anec writes. It shares nothing with the one in ir/mil."""

import re
from dataclasses import dataclass

TOKEN = re.compile(r'\s*("(?:[^"\\]|\\.)*"|->|-?[\w.]+(?:(?<=[pe])[-+]\d+)?|\S)')
SCALARS = {"bool", "string", "fp16", "fp32", "int32", "uint64"}


@dataclass(frozen=True)
class Type:
    dtype: str
    shape: tuple


@dataclass
class Blob:
    path: str
    offset: int


@dataclass
class Literal:
    type: Type
    data: object  # A scalar, nested lists or a Blob.


@dataclass
class Statement:
    results: dict  # Their types, by name.
    op: str
    arguments: dict  # Each a name, a Literal or a tuple of names.
    attributes: dict


@dataclass
class Function:
    opset: str
    parameters: dict
    statements: list
    results: list


class Parser:
    def __init__(self, text):
        self.tokens = [*TOKEN.findall(text), None]
        self.position = 0

    def peek(self):
        return self.tokens[self.position]

    def take(self):
        self.position += 1
        return self.tokens[self.position - 1]

    def expect(self, *wanted):
        for token in wanted:
            assert self.take() == token, f"expected {token} before {self.context()}"

    def context(self):
        return " ".join(map(str, self.tokens[self.position - 1 : self.position + 10]))

    def between(self, opening, item, closing):
        self.expect(opening)
        items = []
        while self.peek() != closing:
            if items:
                self.expect(",")
            items.append(item())
        self.expect(closing)
        return items

    def name(self):
        token = self.take()
        assert re.fullmatch(r"[A-Za-z_]\w*", token, re.ASCII), f"bad name at {self.context()}"
        return token

    def at_type(self):
        return self.peek() in SCALARS or self.peek() in ("tensor", "dict")

    def type(self):
        word = self.take()
        if word == "dict":
            return Type("dict", tuple(self.between("<", self.type, ">")))
        shape = ()
        if word == "tensor":
            self.expect("<")
            word = self.take()
            self.expect(",")
            shape = tuple(self.between("[", lambda: int(self.take()), "]"))
            self.expect(">")
        assert word in SCALARS, f"unknown type {word} before {self.context()}"
        return Type(word, shape)

    def data(self):
        for opening, closing in ("[]", "{}"):
            if self.peek() == opening:
                return self.between(opening, self.data, closing)
        token = self.take()
        if token == "BLOBFILE":
            return Blob(**{key: value.data for key, value in self.named("(", ")").items()})
        if token in ("true", "false"):
            return token == "true"
        if token.startswith('"'):
            return re.sub(r"\\(.)", r"\1", token[1:-1])
        if re.fullmatch(r"-?\d+", token):
            return int(token)
        return float.fromhex(token) if "0x" in token else float(token)

    def operand(self):
        if self.peek() == "(":
            return tuple(self.between("(", self.name, ")"))
        if not self.at_type():
            return self.name()
        declared = self.type()
        (data,) = self.between("(", self.data, ")")
        return Literal(declared, data)

    def binding(self):
        key = self.name()
        self.expect("=")
        return key, self.operand()

    def named(self, opening, closing):
        pairs = self.between(opening, self.binding, closing)
        assert len(dict(pairs)) == len(pairs), f"a key is repeated before {self.context()}"
        return dict(pairs)

    def declaration(self):
        declared = self.type()
        return self.name(), declared

    def statement(self):
        results = [self.declaration()]
        while self.peek() == ",":
            self.take()
            results.append(self.declaration())
        self.expect("=")
        op, arguments = self.name(), self.named("(", ")")
        attributes = self.named("[", "]") if self.peek() == "[" else {}
        self.expect(";")
        return Statement(dict(results), op, arguments, attributes)

    def function(self):
        (opset,) = self.between("<", self.name, ">")
        parameters = dict(self.between("(", self.declaration, ")"))
        self.expect("{")
        statements = []
        while self.peek() != "}":
            statements.append(self.statement())
        self.expect("}", "->")
        results = self.between("(", self.name, ")")
        self.expect(";")
        return Function(opset, parameters, statements, results)

    def program(self):
        self.expect("program")
        assert self.between("(", self.take, ")") in (["1.0"], ["1.3"])
        assert "coremlc-version" in dict(self.named("[", "]")["buildInfo"].data)
        self.expect("{")
        functions = {}
        while self.peek() != "}":
            self.expect("func")
            name = self.name()
            assert name not in functions, f"{name} is defined twice"
            functions[name] = self.function()
        self.expect("}", None)
        return functions


def parse(text):
    """The functions of a program, by name."""
    return Parser(text).program()
