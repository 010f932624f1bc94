"""From the key `prompt` and a class's names to the sentences that a text tower reads."""

import re

SEPARATOR = " | "
FIELD = r"\{(name|folder)\}"


def templates_in(prompt: str) -> list[str]:
    return [template.strip() for template in prompt.split(SEPARATOR.strip())]


def prompt_objection(prompt: str) -> str | None:
    for template in templates_in(prompt):
        if not re.search(FIELD, template) or re.search("[{}]", re.sub(FIELD, "", template)):
            return f"each prompt needs {{name}} or {{folder}}, and no other braces: '{template}'"
    return None


def sentences(prompt: str, folder: str, name: str) -> list[str]:
    fields = {"folder": folder, "name": name}
    return [re.sub(FIELD, lambda at: fields[at[1]], template) for template in templates_in(prompt)]
