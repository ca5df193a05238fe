"""Templates with what they give. templates/render_test.py holds anelm to these values, and
oracle/test_templates.py holds jinja2 to them."""

# ruff: noqa: E501

import json
import subprocess

VARIABLES = {
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 2.0], "items": "key"},
    "people": [{"n": "bo", "age": 30}, {"n": "Al", "age": 30}, {"n": "cy"}],
    "s": " héllo\u00a0wörld\n",
    "nothing": None,
}

# An expression, and what it prints.
EXPRESSIONS = [
    ("1 + 2 * 3 - 4 / 8, 7 // -2, -7 % 3, 2 ** 3 ** 2, -2 ** 2, 2 ** -1", "(6.5, -4, 2, 64, 4, 0.5)"),
    ("7.5 // 2, -7.5 % 2, 1e16, 1e15, 1e-5, 0.0001, 0.1 + 0.2, 1_000", "(3.0, 0.5, 1e+16, 1000000000000000.0, 1e-05, 0.0001, 0.30000000000000004, 1000)"),
    ("'a' ~ 1 ~ none ~ missing ~ [1, 'b']", "a1None[1, 'b']"),
    ("'a' 'b' * 2, [0] * 2 + [1], (1,) + (2,), ()", "('abab', [0, 0, 1], (1, 2), ())"),
    (r"""['it\'s', 'say "x"', '\'"', '\u00e9\x41\101\n\q', '\u200b']""", r"""["it's", 'say "x"', '\'"', 'éAA\n\\q', '\u200b']"""),
    ("1 < 2 < 2, 1 == 1.0 == true, 'a' < 'B', [1, 2] <= [1, 2], (1,) == [1]", "(False, True, False, True, False)"),
    ("0 or '' or 'x', 1 and [], not 1 in xs, 4 not in xs, 'b' in d, 1 in missing", "('x', [], False, True, True, False)"),
    ("'x' if false", ""),
    ("1 if false else 2 if true else 3", "2"),
    ("xs[-1], xs[5] is undefined, xs.0, xs[::-1], xs[-9:2], xs[2:0:-1], xs[1:1]", "(2, True, 3, [2, 1, 3], [3, 1], [2, 1], [])"),
    ("s[2], s[1:4], s[-2:0:-5], s | length", "('é', 'hél', 'd\\xa0h', 13)"),
    ("d.b, d['items'], d.items() | list | length, d.get('z'), d.get('z', 4), d.pop is defined", "(1, 'key', 3, None, 4, False)"),
    ("{'a': {'b': 1}}", "{'a': {'b': 1}}"),
    ("nothing.x is defined, 'abc'.content is defined, 'a'.zfill is defined", "(False, False, True)"),
    ("missing is iterable, d is sequence, true is number, true is integer, 0 is false", "(True, True, True, False, False)"),
    ("9 is divisibleby 3, 3 is odd, 1 is in xs, none is sameas none, 'ab' is lower, 1 is not eq(2)", "(True, True, True, True, True, True)"),
    ("s | trim, s.lstrip(), 'xxaxx'.rstrip('x'), 'abc' | trim('ca')", "('héllo\\xa0wörld', 'héllo\\xa0wörld\\n', 'xxa', 'b')"),
    ("s.split(), ' a b c '.split(none, 1), 'a,,b'.split(','), 'a b c'.rsplit(' ', 1)", "(['héllo', 'wörld'], ['a', 'b c '], ['a', '', 'b'], ['a b', 'c'])"),
    ("' a b  c '.rsplit(none, 1), ''.split(), ''.split(','), 'a\\r\\nb\\n'.splitlines()", "([' a b', 'c'], [], [''], ['a', 'b'])"),
    ("'a=b=c'.partition('='), 'a'.rpartition('='), s.find('w'), s.rfind('l'), s.find('l', 5), 'aaa'.count('aa')", "(('a', '=', 'b=c'), ('', '', 'a'), 7, 10, 10, 1)"),
    ("'abc'.startswith(('x', 'a')), 'abc'.endswith('abcd'), 'abc'.removeprefix('a'), '-'.join(d)", "(True, False, 'bc', 'b-a-items')"),
    ("'aé'.replace('', '-'), 'aaa' | replace('a', 1, 2), '12'.isdigit(), ' '.isspace()", "('-a-é-', '11a', True, True)"),
    ("'straße' | upper, 'ΟΔΟΣ' | lower, 'éA b' | capitalize, \"it's a-b\" | title, \"it's\".title()", "('STRASSE', 'οδος', 'Éa b', \"It's A-B\", \"It'S\")"),
    ("'%s is %d%%' % ('a', 5), '%r' | format('a'), '{} {k} {{}}'.format(1, k='v')", "('a is 5%', \"'a'\", '1 v {}')"),
    ("'a\\n\\nb' | indent(2), 'a\\nb' | indent('>', true)", "('a\\n\\n  b', '>a\\n>b')"),
    ("('<' + ('<' | safe)) ~ (('<' | safe) ~ '<') ~ ('<\"' | e | e)", "&lt;<<<&lt;&#34;"),
    ("missing | default('x'), nothing | default('x'), '' | default('x', true)", "('x', None, 'x')"),
    ("' 42 ' | int, '4.7' | int, 'x' | int(7), '1e3' | float, none | float, -2 | abs", "(42, 4, 7, 1000.0, 0.0, 2)"),
    ("2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 3 | round", "(2.0, 2.67, 3.0, 3)"),
    ("d | tojson", '{"b": 1, "a": [true, null, 2.0], "items": "key"}'),
    ("{'z': [], 'y': {'é': 1}} | tojson(indent=1, sort_keys=true)", '{\n "y": {\n  "é": 1\n },\n "z": []\n}'),
    ("{1: '<é😀\\x01\\x7f\\t>'} | tojson(true, separators=(',', ':'))", '{"1":"<\\u00e9\\ud83d\\ude00\\u0001\\u007f\\t>"}'),
    ("xs | sort, xs | max, xs | sum, xs | first, xs | last, xs | reverse | list, xs | join('+')", "([1, 2, 3], 3, 6, 3, 2, [2, 1, 3], '3+1+2')"),
    ("people | map(attribute='n') | sort, people[:2] | sort(true, attribute='age') | join(attribute='n')", "(['Al', 'bo', 'cy'], 'boAl')"),
    ("people | map(attribute='age', default=0) | unique | list, xs | map('string') | list", "([30, 0], ['3', '1', '2'])"),
    ("people | selectattr('age') | list | length, people | rejectattr('n', '==', 'bo') | map(attribute='n') | list", "(2, ['Al', 'cy'])"),
    ("xs | select('gt', 1) | list, xs | reject('odd') | list, nothing | select | list", "([3, 2], [2], [])"),
    ("'true' if [] | select else 'false'", "true"),
    ("{'b': 1, 'A': 2} | dictsort, {'b': 1, 'a': 2} | dictsort(by='value'), missing | items | list", "([('A', 2), ('b', 1)], [('b', 1), ('a', 2)], [])"),
    ("range(3) | list, range(5, 0, -2) | list, dict([('a', 1)], **{'b': 2}), range(*[1, 3]) | list", "([0, 1, 2], [5, 3, 1], {'a': 1, 'b': 2}, [1, 2])"),
    ("strftime_now('%Y') | int > 2000", "True"),
]  # fmt: skip

TEMPLATES = [("{{ " + text + " }}", value) for text, value in EXPRESSIONS] + [
    ("a\n  {% if 1 %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc"),
    ("a  {% if 1 %} b {%- endif -%} \n c {{- 1 -}} d\n\n", "a   bc1d\n"),
    ("  {%+ if 1 +%}\na{% endif %}  {{ 1 }}\n  {{ 2 }}", "  \na  1\n  2"),
    ("{% if 1 %}\n  {% if 1 %}a{% endif %}{% endif %}\r\nb\rc", "ab\nc"),
    ("a\n  {# x\n #}\nb {#- y -#} c {{ '{{' }} { {% raw %}\n{{ x }}\n  {% endraw %}\nd", "a\nbc {{ { \n{{ x }}\nd"),
    ("{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}:{{ x }}{{ ',' if not loop.last }}{% endfor %}", "1/2:3,2/2:2"),
    ("{% for x in xs %}{{ loop.previtem }}{{ loop.cycle('a', 'b') }}{{ loop.nextitem }}{% endfor %}", "a13b21a"),
    ("{% for x in missing %}a{% else %}b{% endfor %}{% for k, (v, w) in [(1, 'ab')] %}{{ k ~ w }}{% endfor %}", "b1b"),
    ("{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 4 %}{% break %}{% endif %}{{ x }}{% endfor %}", "024"),
    ("{% for x in xs %}{% break %}{% else %}else{% endfor %}", "else"),
    ("{% set n = 0 %}{% for x in xs %}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}", "3120"),
    ("{% set ns = namespace(n=0) %}{% for x in xs %}{% set ns.n = ns.n + x %}{% endfor %}{{ ns.n }}", "6"),
    ("{% if 1 %}{% set a, set = 1, 2 %}{% endif %}{% with a = 5, b = a %}{{ a ~ b }}{% endwith %}{{ a ~ set }}", "5112"),
    ("{% set t | trim | upper %} a{{ 1 }} {% endset %}{{ t }}{% filter replace('b', 'c') %}ab{% endfilter %}", "A1ac"),
    ("{% macro f(n, sep='-' ~ n) %}{{ n }}{% if n %}{{ sep ~ f(n - 1) }}{% endif %}{% endmacro %}{{ f(2, sep='+') }}", "2+1-10"),
    ("{% macro f(a) %}{{ a is defined }}{{ late }}{{ x }}{% endmacro %}{% set late = 1 %}{% for x in xs[:1] %}{{ f() }}{% endfor %}", "False1"),
    ("{% macro f(a) %}{{ a }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ f(1) }}{{ f(1, 2, b=3) }}{{ f(c=4, a=5, d=6) }}", "1(){}1(2,){'b': 3}5(){'c': 4, 'd': 6}"),
    ("{% macro f(kwargs) %}{{ kwargs }}{{ caller is defined }}{% endmacro %}{{ f(1) }}{{ kwargs }}", "1False"),
    ("{% macro f(n) %}<{{ caller(n, 2) }}>{% endmacro %}{% for x in xs[:2] %}{% call(a, b) f(x) %}{{ a * b + x }}{% endcall %}{% endfor %}", "<9><3>"),
    ("{% macro f() %}{{ caller() }}{{ caller() }}{% endmacro %}{% call f() %}a{% endcall %}", "aa"),
    ("{% for x in [1, [2, 0, [3]], [], 4] if x != 0 recursive %}{{ '(' ~ loop(x) ~ ')' if x is iterable else x ~ '@' ~ loop.depth }}{% else %}-{% endfor %}", "1@1(2@2(3@3))(-)4@1"),
    ("{% set recursive = 1 %}{% for x in [1, 1, 2, 1] if recursive %}{{ x if loop.changed(x) }}{% endfor %}", "121"),
    ("{% set g = xs | select %}{{ g | first }}{{ g | list }}{{ g | list }}", "3[1, 2][]"),
    ("{% set a = 'x' ~ 1 %}{% set b = a ~ 'b' %}{% set c = a ~ 'c' %}{{ a ~ b ~ c }}", "x1x1bx1c"),
    ("{% generation %}{% set y = 1 %}a{% endgeneration %}{{ y }}{{ tools }}{{ documents }}", "aNoneNone"),
]  # fmt: skip

# Jinja refuses these too.
ERRORS = [
    ("a\n{{ raise_exception('no ' ~ xs[0]) }}", "t:2: no 3"),
    ("\n\n{{ missing.x }}", "t:3: 'missing' is undefined"),
    ("{{ 'a' + d.z }}", "t:1: 'z' is undefined"),
    ("{{ 'a' + nothing }}", "'+' cannot take a string and none"),
    ("{{ xs | select | length }}", "a generator has no length"),
    ("{% for x in nothing %}{% endfor %}", "cannot loop over none"),
    ("{{ xs.append(1) }}", "'append' is undefined"),
    ("{{ d.__class__.__name__ }}", "'__class__' is undefined"),
    ("{% set d.b = 2 %}", "only a namespace can be given an attribute, and 'd' is a dict"),
    ("{% set a, b = xs %}", "there are 3 values for 2 names"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ 1 < 'a' }}", "an int and a string have no order"),
    ("{{ missing | tojson }}", "'missing' is undefined"),
    ("{{ s | trim(1, 2) }}", "'trim' takes only these arguments: chars"),
    ("{% macro f() %}{% endmacro %}{{ f(1) }}", "the macro 'f' is given an argument"),
    (
        "{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}",
        "the macro 'f' is given an argument",
    ),
    ("{% for x in xs %}{{ loop(xs) }}{% endfor %}", "only a loop that is marked 'recursive'"),
    ("{% for x in xs recursive %}{{ loop(xs) }}{% endfor %}", "the limit of 400"),
    ("{{ range(100001) }}", "more than the limit of 100000 numbers"),
    ("{% include 'config.json' %}", "t:1: the tag 'include' is not supported"),
    ("{% if 1 %}\n{% endfor %}", "t:2: syntax error, unexpected {% endfor"),
    ("\n{{ 'a }}", "t:2: this string has no end"),
    ("\n{# a\n", "t:2: this comment has no end"),
    ("{% break %}", "must stand in a loop"),
    ("{{ 1 + }}", "t:1: syntax error"),
]

# Jinja takes these, and we say that we do not.
UNSUPPORTED = [
    ("\n{{ s | wordwrap }}", "t:2: the filter 'wordwrap' is not supported"),
    ("{{ s.zfill(3) }}", "'zfill' is not supported"),
    ("{{ '%5.2f' % 1 }}", "only %s, %r and %d of an int are supported"),
    ("{{ '{:>4}'.format(1) }}", "the field {:>4}"),
    ("{{ 2 ** 64 }}", "integers beyond 64 bits are not supported"),
    ("{{ xs | select }}", "text cannot take a generator"),
    ("{{ 'a' is sameas 'a' }}", "'sameas' is supported only with none, true and false"),
]


def render(requests, program="render-template", **options):
    """Gives each request's {"text", "marks"} or {"error"}."""
    lines = "".join(json.dumps({"messages": [], **request}) + "\n" for request in requests)
    done = subprocess.run(
        [program], input=lines, capture_output=True, text=True, check=True, **options
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(results) == len(requests), done.stderr
    return results
