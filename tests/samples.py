"""Small made-up corpora. They have few distinct shapes, since each one is compiled."""

import numpy as np

PEOPLE = ["Ana", "Luis Peña", "Marta", "Iñigo Ruiz", "Eva"]
PLACES = ["Lima", "San José", "Quito", "Cádiz"]
VERBS = ["visitó", "dejó", "ama"]


def sentences(count=40, seed=0):
    rng, inputs, outputs = np.random.default_rng(seed), [], []
    for _ in range(count):
        person, place = str(rng.choice(PEOPLE)).split(), str(rng.choice(PLACES)).split()
        inputs.append([*person, str(rng.choice(VERBS)), *place, "."])
        outputs.append([*_span("PER", person), "O", *_span("LOC", place), "O"])
    return inputs, outputs


def _span(label, words):
    return [f"B-{label}"] + [f"I-{label}"] * (len(words) - 1)


def column_text(inputs, outputs):
    lines = (zip(*pair, strict=True) for pair in zip(inputs, outputs, strict=True))
    return "".join("".join(f"{word} {tag}\n" for word, tag in pairs) + "\n" for pairs in lines)


def table(count=120, seed=0):
    """Two labels that a line separates, and one that needs a kernel."""
    x = np.random.default_rng(seed).normal(size=(count, 2)).round(3)
    x += 0.25 * np.sign(x)
    return x, np.int32(np.column_stack([x > 0, x[:, 0] * x[:, 1] > 0]))


def csv_text(x, y):
    rows = (",".join(map(str, a + b)) for a, b in zip(x.tolist(), y.tolist(), strict=True))
    return "\n".join(["u,v,east,north,same", *rows]) + "\n"
