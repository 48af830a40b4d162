"""Predicts for a whole data set, from the host: its potentials, and all that follows from them.

The data go to the device in pieces of a few shapes, so that data of any size share compiled code.
"""

import dataclasses
import itertools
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
from structjax.core.matrices import HostMatrix, checked_lengths, checked_scores
from structjax.core.packing.contexts import HostContexts, structure_at
from structjax.core.packing.validation import checked_masks
from structjax.core.parts import Parts
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.structure import Ranked, Structure, explaining
from structjax.core.rows.inputs import checked_matrix, longest_row
from structjax.core.rows.protocol import Rows
from structjax.core.training.state import State, check_complete
from structjax.core.training.trainer import Trainer
from structjax.host import devices, forking, row_pieces
from structjax.host.compiling import host_jit
from structjax.host.row_pieces import MOST_ROWS, MOST_TOKENS, NUMBERS, piece_rows
from structjax.host.sharding import stacks

_SHORT, _SHORT_IN_BATCH = 128, 64  # Examples are padded to so many sites, times a power of 8.
_BATCH = 32
_EXPENSIVE = 2**14  # With this many shared parts, even short padding costs too much.
_CONTEXT_NUMBERS = 2**15  # A piece's contexts are padded to at least this many numbers.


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
    if contexts := HostContexts.of(context, lengths):
        with explaining(structure):
            structure = structure.for_examples(contexts)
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
    scores: Scorer, x: HostMatrix, row_size: int | None = None, mesh: Mesh | None = None
) -> np.ndarray:
    """Returns a row of potentials for each row of a checked matrix.

    `row_size` is the most entries that a sparse row usually has. All matrices with the same one
    share their compiled code. By default it is that of the longest row.
    """
    if (potentials := scores.on_host(x)) is None:
        groups = row_pieces.by_row_size(x, row_size or longest_row(x))
        if len(groups) == 1:
            potentials = _device_potentials(scores, x, next(iter(groups)), mesh)
        else:
            found = [_device_potentials(scores, x[at], size, mesh) for size, at in groups.items()]
            potentials = np.concatenate(found)[np.concatenate([*groups.values()]).argsort()]
    return checked_scores(potentials)


def compile_site_potentials(
    scores: Scorer, like: HostMatrix, row_size: int, mesh: Mesh | None = None
) -> None:
    """Compiles all that `site_potentials` needs for any matrix with the columns of `like`."""
    if scores.on_host(like) is None:
        for size in row_pieces.row_sizes(like, row_size):
            _device_potentials(scores, like[:0], size, mesh)


def _device_potentials(
    scores: Scorer, x: HostMatrix, row_size: int, mesh: Mesh | None
) -> np.ndarray:
    """Returns the potentials of rows that are padded to `row_size` entries, if they are sparse."""
    counts = []

    def counted() -> Iterator[tuple[Rows, int]]:
        for piece, count in row_pieces.pieces(x, row_size, scores.width):
            counts.append(count)
            yield piece, count

    found = list(_each_piece(_potentials, scores, counted(), devices.for_scoring(mesh, x)))
    return np.concatenate([np.asarray(rows)[:n] for rows, n in zip(found, counts, strict=True)])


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

    def compile(self, longest: int) -> None:
        """Compiles `best` and `marginals` for any number of examples of up to `longest` sites.

        The contexts of those examples must have the shapes of this one's first.
        """
        for ask, in_batches in ((_best, False), (_marginals, True)):
            ladder = self._ladder(in_batches)
            for size in ladder[: ladder.searchsorted(longest) + 1].tolist():
                stack = self.contexts and self.contexts.stacked(np.arange(1), size)
                self._answers_by_piece(np.arange(0), stack, size, ask, (), in_batches)

    def padded_lengths(self, in_batches: bool = True) -> np.ndarray:
        """Returns how many sites each example is padded to."""
        ladder = self._ladder(in_batches)
        usual = ladder[ladder.searchsorted(self.lengths)]
        return self.contexts.padded_sizes(usual) if self.contexts else usual

    def _ladder(self, in_batches: bool) -> np.ndarray:
        """Returns the numbers of sites that examples are padded to.

        Expensive sites are padded less, since padding costs as much as a real site.
        """
        layout = self.structure.layout
        is_expensive = layout.one_site or (in_batches and layout.shared >= _EXPENSIVE)
        shortest = _SHORT_IN_BATCH if in_batches else _SHORT
        return (1 if is_expensive else shortest) * 8 ** np.arange(9)

    def _answers(self, ask: Any, *given: Any, in_batches: bool = False, **static: int) -> Any:
        """Runs `ask` on every example, and returns its results by site and by example.

        A search takes one example at a time, in a fused loop. A sum over all outputs cannot be
        fused, and is quicker `in_batches`.
        """
        lengths, sizes = self.lengths, self.padded_lengths(in_batches)
        by_piece = []
        for size in np.unique(sizes).tolist() or self._ladder(in_batches)[:1].tolist():
            alike = np.flatnonzero(sizes == size)
            stack = self.contexts and self.contexts.stacked(alike, size)
            by_piece += self._answers_by_piece(alike, stack, size, ask, given, in_batches, **static)
        by_site, by_example = (
            np.empty((len(whole), *like.shape[1:]), like.dtype)
            for whole, like in zip((self.sites, lengths), by_piece[0][1], strict=True)
        )
        for some, (of_sites, of_examples) in by_piece:
            sites = shapes.sites_of(some, lengths)
            by_site[sites], by_example[some] = of_sites[: len(sites)], of_examples[: len(some)]
        return by_site, by_example

    def _answers_by_piece(
        self,
        examples: np.ndarray,
        stack: Any,
        size: int,
        ask: Any,
        given: Any,
        in_batches: bool,
        **static: int,
    ) -> list[tuple[np.ndarray, Any]]:
        """Runs `ask` on examples that are padded to `size` sites, given their `stack` of contexts.

        Returns the examples of each piece with their padded results. No examples make one piece.
        """
        width = self.sites.shape[1]
        rows = piece_rows(width, MOST_TOKENS if size > 1 else MOST_ROWS) // static.get("count", 1)
        firsts = shapes.runs(self.lengths[examples], rows + size).tolist()
        cuts = [slice(*ends) for ends in itertools.pairwise(firsts)] or [slice(0)]
        room = _context_room(stack, np.diff(firsts).max(initial=1))
        pieces = (
            (
                *self._piece(examples[cut], rows + 2 * size, size, given),
                _some_contexts(stack, cut, room),
            )
            for cut in cuts
        )
        batch = min(_BATCH, MOST_ROWS // size, 8 * NUMBERS // (size * width + len(self.shared)))
        options = {"ask": ask, "size": size, "batch": max(1, in_batches * batch), **static}
        answers = list(
            _each_piece(_ask_each, self.structure, pieces, devices.for_loops(self.mesh), **options)
        )
        each = zip(cuts, answers, strict=True)
        return [(examples[cut], tuple(map(np.asarray, answer))) for cut, answer in each]

    def _piece(self, examples: np.ndarray, rows: int, size: int, given: Any) -> tuple[Any, ...]:
        """Returns some examples' padded arrays, their first sites, `shared` and their count."""
        sites = shapes.sites_of(examples, self.lengths)
        arrays = self.sites, self.allowed, *given
        packed = jax.tree.map(lambda a: shapes.with_room(a.take(sites, axis=0), rows, size), arrays)
        ends = self.lengths[examples].cumsum(dtype=np.int32)
        starts = shapes.padded(np.append(np.int32(0), ends), rows + _BATCH + 1, len(sites))
        return packed, starts, self.shared, len(examples)


def _context_room(stack: Any, examples: int) -> int:
    """Returns a round number of rows for so many contexts. Scalar ones always get the same."""
    numbers = sum(array[0].size for array in jax.tree.leaves(stack))
    return shapes.rounded(examples, least=max(1, _CONTEXT_NUMBERS // max(1, numbers)))


def _some_contexts(stack: Any, examples: slice, room: int) -> Any:
    """Returns `room` contexts from the first of some `examples` on, and then repeats the last."""

    def filled(array: np.ndarray) -> np.ndarray:
        return array.take(np.arange(room) + (examples.start or 0), axis=0, mode="clip")

    return jax.tree.map(filled, stack)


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
