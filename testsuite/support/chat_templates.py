"""Chat templates in the styles that published models use."""

SYSTEM = "messages[0].role == 'system'"
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)
LLAMA3_TURNS = (
    "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>"
    "{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)

TEMPLATES = {
    "chatml": CHATML,
    "chatml-default": (
        "{% if not "
        + SYSTEM
        + " %}{{ '<|im_start|>system\\nIt\\'s you.<|im_end|>\\n' }}{% endif %}"
    )
    + CHATML,
    "llama3": "{{ bos_token }}{% for m in messages %}" + LLAMA3_TURNS,
    "llama3-dated": (
        "{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\n"
        '{{ "Cutting Knowledge Date: December 2023\\n" }}Today Date: 26 Jul 2024\n\n'
        "{{ messages[0].content | trim if " + SYSTEM + " }}<|eot_id|>"
        "{% for m in messages if m.role != 'system' %}" + LLAMA3_TURNS
    ),
}
