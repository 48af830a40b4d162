"""Predicts for a whole data set, from the host: its potentials, and all that follows from them.

The data go to the device in pieces of one shape, so that data of any size share compiled code.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Scalar

from structjax.core import shapes
from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.matrices import checked_lengths, checked_scores
from structjax.core.packing.contexts import HostContexts, structure_at
from structjax.core.packing.validation import checked_masks
from structjax.core.parts import Parts
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.structure import Ranked, Structure
from structjax.core.rows.inputs import HostMatrix, checked_matrix, longest_row, matrix_rows
from structjax.core.rows.pairs import Pairs
from structjax.core.rows.protocol import Rows
from structjax.core.training.state import State, check_complete
from structjax.core.training.trainer import Trainer
from structjax.host import devices, forking
from structjax.host.compiling import host_jit
from structjax.host.sharding import stacks

_LEAST_ROWS, _MOST_ROWS, _NUMBERS = 256, 2048, 2**19  # In a piece.
_MOST_TOKENS = 2**14  # A token takes so little time that the calls would take as long.
_SHORT = 128  # Examples are padded to this many sites, or half in a batch, times a power of 8.
_BATCH = 32
_EXPENSIVE = 2**14  # With this many shared parts, even short padding costs too much.


@lenient
def predict(
    trainer: Trainer,
    state: State,
    x: Any,
    lengths: Any = None,
    *,
    allowed: Any = None,
    context: Any = None,
    mesh: Mesh | None = None,
) -> np.ndarray:
    """Returns `argmax_y F(x, y)` of every example, with a row for each row of `x`.

    Args:
        trainer: The trainer of `state`.
        state: A trained state.
        x: `[sites, features]` of all examples: an array, a SciPy sparse matrix or a `Sparse`.
        lengths: For sequences, how many consecutive rows each has.
        allowed: A mask of the parts that each row's output may have, as in `Allowed`.
        context: A list with what the structure sees of each example, as in `Structure.at`.
        mesh: Devices to shard the examples over. Each gets a copy of the model.

    Examples:
        >>> import structjax as sj
        >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
        >>> trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
        >>> predict(trainer, sj.fit(trainer, x, y), [[0.1], [1.9]]).tolist()
        [[0, 1], [1, 0]]
    """
    forking.check_jax_is_usable()
    check_complete(state)
    trainer.check_state(state)
    matrix = checked_matrix(x, as_given=trainer.scorer.reads_inputs)
    structure, layout = trainer.structure, trainer.structure.layout
    lengths = checked_lengths(lengths, matrix.shape[0], one_site=layout.one_site)
    contexts = HostContexts.of(context, lengths)
    scorer, shared = trainer.predictor(state)
    sites = site_potentials(scorer, matrix, mesh=mesh)
    allowed = None if allowed is None else checked_masks(structure, allowed, lengths, contexts)
    potentials = Potentials(structure, sites, np.asarray(shared), lengths, mesh, allowed, contexts)
    outputs = potentials.best()
    for site in [] if layout.one_site else np.flatnonzero(layout.leading(outputs) < 0)[:1]:
        sequence, _ = shapes.locate(site, lengths)
        raise ValueError(
            f"sequence {sequence} has {lengths[sequence]} tokens, which no allowed output has"
        )
    return outputs


def site_potentials(
    scores: Scorer, x: HostMatrix, row_size: int = 1, mesh: Mesh | None = None
) -> np.ndarray:
    """Returns a row of potentials for each row of a checked matrix.

    Sparse matrices whose rows have up to `row_size` entries share their compiled code.
    """
    if (potentials := scores.on_host(x)) is None:
        size, is_dense = x.shape[0], isinstance(x, np.ndarray)
        are_pairs = all(isinstance(part, Pairs) for part in getattr(x, "parts", {"": x}).values())
        most = _MOST_TOKENS if are_pairs else _MOST_ROWS
        rows = _piece_rows(max(scores.width, math.prod(x.shape[1:]) * is_dense), most)
        row_size = max(row_size, longest_row(x))
        cuts = (x[first : first + rows] for first in range(0, max(size, 1), rows))
        pieces = ((matrix_rows(cut, rows=rows, row_size=row_size), cut.shape[0]) for cut in cuts)
        potentials = np.concatenate([*_each_piece(_potentials, scores, pieces, mesh)])[:size]
    return checked_scores(potentials)


@dataclasses.dataclass(frozen=True)
class Potentials:
    """The potentials of many examples, on the host. Outputs are packed as the sites are."""

    structure: Any
    sites: np.ndarray  # [sites, width], example after example.
    shared: np.ndarray
    lengths: np.ndarray  # [examples]
    mesh: Mesh | None = None
    allowed: Any = None  # A mask for each site, as in `Allowed`.
    contexts: HostContexts | None = None

    def take(self, examples: np.ndarray) -> "Potentials":
        """Returns those of some examples."""
        sites = shapes.sites_of(examples, self.lengths)
        return dataclasses.replace(
            self,
            sites=self.sites[sites],
            lengths=self.lengths[examples],
            allowed=None if self.allowed is None else self.allowed[sites],
            contexts=self.contexts and self.contexts.take(examples),
        )

    def best(self) -> np.ndarray:
        """Returns the best output of each example."""
        return self._answers(_best)[0]

    def compatibilities(self, y: np.ndarray) -> np.ndarray:
        """Returns `F(x, y)` for each example."""
        return self._answers(_compatibility, y.astype(np.int32))[1].astype(float)

    def marginals(self, temperature: float) -> np.ndarray:
        """Returns the probabilities of each site's first group of columns, under `exp(F / T)`."""
        cooled = dataclasses.replace(
            self, sites=self.sites / temperature, shared=self.shared / temperature
        )
        return cooled._answers(_marginals, in_batches=True)[0].clip(0, 1)

    def nbest(self, count: int) -> list[list[tuple[np.ndarray, float]]]:
        """Returns up to `count` pairs of a packed output and its score for each example."""
        outputs, scores = self._answers(_nbest, count=count)
        each = zip(np.split(outputs, self.lengths.cumsum()), scores.tolist(), strict=False)
        return [[(ys[:, k], f) for k, f in enumerate(fs) if f > -np.inf] for ys, fs in each]

    def padded_lengths(self, in_batches: bool = True) -> np.ndarray:
        """Returns how many sites each example is padded to.

        Expensive sites are padded less, since padding costs as much as a real site.
        """
        layout = self.structure.layout
        is_expensive = layout.one_site or (in_batches and layout.shared >= _EXPENSIVE)
        ladder = (1 if is_expensive else _SHORT // (1 + in_batches)) * 8 ** np.arange(9)
        usual = ladder[ladder.searchsorted(self.lengths)]
        return self.contexts.padded_sizes(usual) if self.contexts else usual

    def _answers(self, ask: Any, *given: Any, in_batches: bool = False, **static: int) -> Any:
        """Runs `ask` on every example, and returns its results by site and by example.

        A search takes one example at a time, in a fused loop. A sum over all outputs cannot be
        fused, and is quicker `in_batches`.
        """
        lengths, sizes, width = self.lengths, self.padded_lengths(in_batches), self.sites.shape[1]
        groups: list[np.ndarray] = []
        by_piece: list[Any] = []
        for size in sorted(set(sizes.tolist())) or [1]:
            alike = np.flatnonzero(sizes == size)
            rows = _piece_rows(width, _MOST_TOKENS if size > 1 else _MOST_ROWS) // static.get(
                "count", 1
            )
            firsts = shapes.runs(lengths[alike], rows + size).tolist()
            cuts = [slice(*ends) for ends in itertools.pairwise(firsts)] or [slice(0)]
            stack = self.contexts and self.contexts.stacked(alike, size)
            room = shapes.rounded(np.diff(firsts).max(initial=1), least=1)
            pieces = (
                (
                    *self._piece(alike[cut], rows + 2 * size, size, given),
                    _some_contexts(stack, cut, room),
                )
                for cut in cuts
            )
            batch = min(
                _BATCH, _MOST_ROWS // size, 8 * _NUMBERS // (size * width + len(self.shared))
            )
            options = {"ask": ask, "size": size, "batch": max(1, in_batches * batch), **static}
            answers = _each_piece(_ask_each, self.structure, pieces, self.mesh, **options)
            groups += [alike[cut] for cut in cuts]
            by_piece += [tuple(map(np.asarray, answer)) for answer in list(answers)]
        by_site, by_example = (
            np.empty((len(whole), *like.shape[1:]), like.dtype)
            for whole, like in zip((self.sites, lengths), by_piece[0], strict=True)
        )
        for some, (of_sites, of_examples) in zip(groups, by_piece, strict=True):
            sites = shapes.sites_of(some, lengths)
            by_site[sites], by_example[some] = of_sites[: len(sites)], of_examples[: len(some)]
        return by_site, by_example

    def _piece(self, examples: np.ndarray, rows: int, size: int, given: Any) -> tuple[Any, ...]:
        """Returns some examples' padded arrays, their first sites, `shared` and their count."""
        sites = shapes.sites_of(examples, self.lengths)
        arrays = self.sites, self.allowed, *given
        packed = jax.tree.map(lambda a: shapes.with_room(a.take(sites, axis=0), rows, size), arrays)
        ends = self.lengths[examples].cumsum(dtype=np.int32)
        starts = shapes.padded(np.append(np.int32(0), ends), rows + _BATCH + 1, len(sites))
        return packed, starts, self.shared, len(examples)


def _some_contexts(stack: Any, examples: slice, room: int) -> Any:
    """Returns some examples of a stack of contexts, repeated to fill `room` rows."""
    return jax.tree.map(lambda array: np.resize(array[examples], (room, *array.shape[1:])), stack)


def _piece_rows(width: int, most: int) -> int:
    """Returns how many rows of this width go to the device at a time."""
    return xla.block_size(min(max(_LEAST_ROWS, 2 ** (_NUMBERS // width).bit_length() // 2), most))


def _each_piece(
    function: Callable[..., Any],
    common: Any,
    pieces: Iterable[Any],
    mesh: Mesh | None,
    **static: Any,
) -> Iterator[Any]:
    """Yields `function(common, *piece, **static)` for each piece."""
    with devices.home(mesh):
        if line := devices.flat(mesh):
            yield from stacks.each_piece(function, common, iter(pieces), line, **static)
        else:
            yield from (host_jit(function, **static)(common, *piece) for piece in pieces)


def _ask_each(
    structure: Structure,
    packed: Any,
    starts: Any,
    shared: Any,
    total: Any,
    contexts: Any,
    **static: Any,
) -> tuple[Array, Array]:
    """Returns the packed answers on the `total` examples whose first sites are `starts`."""
    ask, size, batch = (static.pop(name) for name in ("ask", "size", "batch"))

    @jax.jit  # It is then traced only once.
    def answer(example: Scalar) -> tuple[Array, Array]:
        start = xla.take(starts, example)
        length = xla.take(starts, example + 1) - start
        rows, mask, *given = jax.tree.map(lambda array: xla.window(array, start, size), packed)
        outputs = structure_at(structure, jax.tree.map(lambda a: xla.take(a, example), contexts))
        if mask is not None:
            outputs = outputs.given(structure.layout.output(mask, length) > 0)
        potentials = Parts(jnp.where((jnp.arange(size) < length)[:, None], rows, 0), shared, length)
        return ask(outputs, potentials, *given, **static)

    def put(example: Scalar, new: Any, so_far: Any) -> tuple[Array, Array]:
        # The next example overwrites this one's padding.
        by_site = xla.put_rows(so_far[0], xla.take(starts, example), new[0])
        return by_site, xla.put(so_far[1], example, new[1])

    def fill(step: Scalar, so_far: Any) -> tuple[Array, Array]:
        if batch == 1:
            return put(step, answer(step), so_far)
        examples = step * batch + jnp.arange(batch)
        with loops.style("plain"):  # A fused loop cannot be mapped.
            answers = examples, jax.vmap(answer)(examples)
        return jax.lax.scan(lambda so_far, new: (put(*new, so_far), None), so_far, answers)[0]

    by_site, whole = jax.eval_shape(answer, total)
    by_site = jnp.zeros((len(packed[0]), *by_site.shape[1:]), by_site.dtype)
    return loops.loop(
        -(-total // batch), fill, (by_site, jnp.zeros((len(starts), *whole.shape), whole.dtype))
    )


def _potentials(scores: Scorer, x: Rows, count: Scalar) -> Array:
    return scores.potentials(x, count)


def _best(structure: Structure, potentials: Parts) -> tuple[Array, Array]:
    return structure.layout.by_site(structure.best(potentials)), potentials.length


def _compatibility(structure: Structure, potentials: Parts, y: Array) -> tuple[Array, Array]:
    return y, potentials.dot(structure.statistics(structure.layout.output(y, potentials.length)))


def _marginals(structure: Ranked, potentials: Parts) -> tuple[Array, Array]:
    return structure.marginals(potentials), potentials.length


def _nbest(structure: Ranked, potentials: Parts, count: int) -> tuple[Array, Array]:
    outputs, scores = structure.nbest(potentials, count)
    return jax.vmap(structure.layout.by_site, out_axes=1)(outputs), scores
