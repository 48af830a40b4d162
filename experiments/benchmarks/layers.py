"""Time of the log partition function and its gradient for each structure, beside plain JAX.

python -m experiments.benchmarks.layers

Both sides take the same plain arrays of scores, under `jit` and `vmap`, and must give the same
values and gradients. The examples' lengths are traced. Compilation is not counted in the times.
"""

import functools
import itertools
import pathlib
import statistics
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags
from jax import Array

import structjax as sj
from experiments import binary, reporting
from experiments.benchmarks import textbook
from experiments.benchmarks.measuring import seconds
from structjax.core.inference import span_sites

_TAGS, _WIDTH, _LABELS = 9, 4, 10
_PARENTS, _SYMBOLS = 4, 8
_ROUNDS = 30


class Layer(NamedTuple):
    """Two functions of one example's scores and then its length, which both return `log Z`."""

    title: str
    shapes: list[tuple[int, ...]]  # Of the scores.
    ours: Callable[..., Array]
    plain: Callable[..., Array]


def _of_labels(title: str, structure: Any, plain: Callable[[Array], Array]) -> Layer:
    def ours(scores: Array, length: Array) -> Array:
        return structure.log_partition(structure.potentials(scores))

    return Layer(title, [(structure.layout.width,)], ours, lambda scores, length: plain(scores))


def _of_sites(title: str, shapes: Any, structure: Any, length: str, plain: Any) -> Layer:
    """`length` is the keyword under which the structure's `potentials` takes it."""

    def ours(*arguments: Array) -> Array:
        potentials = structure.potentials(*arguments[:-1], **{length: arguments[-1]})
        return structure.log_partition(potentials)

    return Layer(title, shapes, ours, plain)


def _label_vector(size: int) -> Layer:
    plain = functools.partial(textbook.label_vector, labels=_LABELS)
    return _of_labels(f"{_LABELS} labels with pairs", sj.label_vector(_LABELS), plain)


def _label_sets(size: int) -> Layer:
    sets = np.unique(np.random.default_rng(0).random((500, size)) < 0.1, axis=0)
    plain = functools.partial(textbook.label_sets, sets=sets)
    return _of_labels(f"{len(sets)} sets of {size} labels", sj.label_sets(sets), plain)


def _hierarchy(size: int) -> Layer:
    parents = (np.arange(size) - 1) // 3
    plain = functools.partial(textbook.hierarchy, parents=parents)
    return _of_labels(f"hierarchy of {size} labels", sj.hierarchy(parents), plain)


def _chain(size: int) -> Layer:
    shapes = [(size, _TAGS), (_TAGS, _TAGS)]
    return _of_sites(f"chain, {_TAGS} tags", shapes, sj.chain(_TAGS), "length", textbook.chain)


def _segments(size: int) -> Layer:
    title = f"segments, {_TAGS} labels, width {_WIDTH}"
    shapes = [(size, _WIDTH, _TAGS), (_TAGS, _TAGS)]
    return _of_sites(title, shapes, sj.segments(_TAGS, _WIDTH), "tokens", textbook.segments)


def _nested_spans(size: int) -> Layer:
    title = f"nested spans, {_TAGS} labels, width {_WIDTH}"
    spans = sj.nested_spans(_TAGS, _WIDTH, combinations=())
    return _of_sites(title, [(size, _WIDTH, _TAGS)], spans, "tokens", textbook.nested_spans)


def _token_spans(size: int) -> Layer:
    spans = sj.token_spans(_TAGS, _WIDTH, combinations=())

    def ours(roles: Array, length: Array) -> Array:
        """Only the columns for a role and a label, in any span, get a score."""
        sites = jnp.pad(roles[:, :, None], ((0, 0), (0, 1), (0, 1), (0, 1))).reshape(size, -1)
        return spans.log_partition(spans.potentials(sites, length=length))

    def plain(roles: Array, length: Array) -> Array:
        only, first, middle, last = roles.swapaxes(0, 1)
        wider = [
            jnp.roll(first, w, 0) + sum(jnp.roll(middle, k, 0) for k in range(1, w)) + last
            for w in range(1, _WIDTH)
        ]
        return textbook.nested_spans(jnp.stack([only, *wider], axis=1), length)

    return Layer(f"token spans, {_TAGS} labels, width {_WIDTH}", [(size, 4, _TAGS)], ours, plain)


def _conversation(size: int) -> Layer:
    title, talk = f"conversation, {_TAGS} labels, reach {_WIDTH}", sj.conversation(_TAGS, _WIDTH)
    shapes = [(size, _WIDTH + 1), (size, _TAGS), (_TAGS, _TAGS)]
    return _of_sites(title, shapes, talk, "utterances", textbook.conversation)


def _tree(size: int) -> Layer:
    shape = _PARENTS, _SYMBOLS, _SYMBOLS
    rules = np.array(list(itertools.product(*map(range, shape))))
    trees = sj.tree(
        types.SimpleNamespace(symbols=range(_SYMBOLS), rules=rules, roots=range(_PARENTS))
    )
    start, end = span_sites.bounds(np.arange(span_sites.num_spans(size)))

    def ours(spans: Array, rules: Array, length: Array) -> Array:
        rows = spans[end - start - 1, start]
        return trees.log_partition(trees.potentials(rows, rules.ravel(), words=length))

    title = f"constituency tree, {len(rules)} rules"
    return Layer(title, [(size, size, _SYMBOLS), shape], ours, textbook.tree)


def _projective_tree(size: int) -> Layer:
    title, trees = "projective dependency tree", sj.dependency_tree(projective=True)
    return _of_sites(title, [(size, size)], trees, "words", textbook.projective_tree)


def _dependency_tree(size: int) -> Layer:
    title, trees = "any dependency tree", sj.dependency_tree()
    return _of_sites(title, [(size, size)], trees, "words", textbook.dependency_tree)


def _graph(size: int) -> Layer:
    children = np.arange(1, size)
    parents = np.random.default_rng(0).integers(children)

    def ours(nodes: Array, pairs: Array, length: Array) -> Array:
        edges = jnp.where((children < length)[:, None], np.stack([parents, children], 1), -1)
        graph = sj.graph(_TAGS).at(edges)
        return graph.log_partition(graph.potentials(nodes, pairs, length=length))

    def plain(nodes: Array, pairs: Array, length: Array) -> Array:
        return textbook.graph(nodes, pairs, jnp.asarray(parents), length)

    shapes = [(size, _TAGS), (size - 1, _TAGS, _TAGS)]
    return Layer(f"graph without cycles, {_TAGS} labels", shapes, ours, plain)


def _alignment(size: int) -> Layer:
    def ours(scores: Array, gap: Array, opening: Array, length: Array) -> Array:
        pairs = sj.alignment().at(jnp.stack([length, length]), shape=(size, size))
        return pairs.log_partition(pairs.potentials(scores, gap, opening))

    return Layer("alignment", [(size, size), (), ()], ours, textbook.alignment)


LAYERS = {
    make.__name__.removeprefix("_"): make
    for make in (
        *(_label_vector, _label_sets, _hierarchy, _chain, _segments, _nested_spans, _token_spans),
        *(_conversation, _tree, _projective_tree, _dependency_tree, _graph, _alignment),
    )
}


def measure(layer: Layer, examples: int, tokens: int) -> dict[str, float]:
    """Returns each side's median milliseconds for the values, and for them with the gradients."""
    rng = np.random.default_rng(0)
    scores = [jnp.float32(rng.normal(size=(examples, *shape))) for shape in layer.shapes]
    lengths = np.append(tokens, rng.integers(max(tokens // 4, 2), tokens + 1, examples - 1))
    arguments, results = (*scores, jnp.asarray(lengths)), {}
    with_gradient = functools.partial(jax.value_and_grad, argnums=tuple(range(len(scores))))
    for name, transform in (("value", jax.jit), ("gradient", with_gradient)):
        jobs = [
            functools.partial(jax.jit(jax.vmap(transform(function))), *arguments)
            for function in (layer.ours, layer.plain)
        ]
        for ours, plain in zip(*(jax.tree.leaves(job()) for job in jobs), strict=True):
            if not np.allclose(ours, plain, rtol=1e-3, atol=1e-3):
                raise ValueError(f"{layer.title}: the two sides differ in a {name}")
        # The sides take turns, so that a busy moment slows both.
        rounds = [[seconds(job) for job in jobs] for _ in range(_ROUNDS)]
        for side, times in zip(("ours", "plain"), zip(*rounds, strict=True), strict=True):
            results[f"{name}_{side}_ms"] = 1000 * statistics.median(times)
    return results


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Measures each structure, and prints one table."""
    examples, tokens = _EXAMPLES.value, _TOKENS.value
    layers = {name: LAYERS[name](tokens) for name in _STRUCTURES.value}
    results = {name: measure(layer, examples, tokens) for name, layer in layers.items()}
    reporting.print_table(
        f"Milliseconds for {examples} examples of up to {tokens} tokens, once compiled",
        ["structure", "log Z", "in plain JAX", "with its gradient", "in plain JAX"],
        [[layers[name].title, *times.values()] for name, times in results.items()],
    )
    return results


if __name__ == "__main__":
    _STRUCTURES = binary.choices_flag("structures", tuple(LAYERS))
    _EXAMPLES = flags.DEFINE_integer("examples", 16, "How many are in a batch.", lower_bound=1)
    _TOKENS = flags.DEFINE_integer("tokens", 40, "The longest example's.", lower_bound=_WIDTH)
    binary.run_fixed("benchmarks/layers", experiment)
