"""Runs the epochs of any learner, with progress, stopping, the best epoch and checkpoints."""

import contextlib
import dataclasses
import sys
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import tqdm
from jax.sharding import Mesh

from structjax.core._xla.promotion import lenient
from structjax.core.packing.dataset import Dataset
from structjax.core.training import epochs
from structjax.core.training.state import Info, State
from structjax.core.training.trainer import Trainer
from structjax.host import checkpoint, devices, job, memory_estimate
from structjax.host.checkpoint import Progress
from structjax.host.fast_prediction import one_lapack_thread
from structjax.host.mesh_placements import on_mesh
from structjax.host.placement import Placement, with_dropout

_BLOCKS_PER_CALL = 64  # Between calls, the bar moves and Ctrl-C is heard.
_DIVERGING = 20
_PROBED_SHARE, _PROBED_BLOCKS = 0.2, 64


class NotSeparableError(ValueError):
    """A hard margin was asked of data that do not allow one.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_hard())
        >>> sj.fit(trainer, [[1.0], [1.0]], [[0], [1]])  # doctest: +IGNORE_EXCEPTION_DETAIL
        Traceback (most recent call last):
        NotSeparableError: no model met every margin
    """


@dataclasses.dataclass
class Loop:
    """One run of training. Of the functions that watch it, only `on_epoch` may keep its state.

    Attributes:
        trainer: What to train.
        data: From `pack`.
        start: The state to go on from, or None to start from zero.
        epochs: The most passes to make.
        tol: The relative duality gap at which to stop.
        seed: Shuffles each pass. None keeps the order of the data.
        mesh: The devices.
        dropout: The share of features that each pass hides.
        earlier: How many examples came before, so that a run which goes on hides other features.
        checkpoint: A file to save progress in, and to resume from.
        job: By name, what else tells this run's checkpoint from those of others.
        on_epoch: As in `fit`.
        score: Scores the model after a pass, given its number. The best one is returned.
        probe: Called late in the first pass, with the model so far and the examples that it has not
            yet seen. It returns a task that may run beside the training, and gives plain JSON.
        progress: As in `fit`.
        say: Is called with a message for each pass where no bar shows, and for a resumption.
    """

    trainer: Trainer
    data: Dataset
    start: State | None
    epochs: int
    tol: float
    seed: int | None
    mesh: Mesh | None = None
    dropout: float = 0.0
    earlier: int = 0
    checkpoint: Any = None
    job: Mapping[str, str] = dataclasses.field(default_factory=dict)
    on_epoch: Callable[[int, State, Info], bool | None] | None = None
    score: Callable[[int, State], float] | None = None
    probe: Callable[[State, np.ndarray], Callable[[], Any]] | None = None
    progress: bool | None = None
    say: Callable[[str], None] = lambda message: None

    @lenient
    def run(self) -> tuple[State, int, Any]:
        """Returns the trained state, the pass that it was taken after, and what `probe` gave."""
        memory_estimate.check_fits(
            self.trainer, self.data, self.mesh, extra_copies=bool(self.score)
        )
        with devices.home(self.mesh):
            progress = self._begin()
        shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm.tqdm(
            initial=progress.epoch * self.data.count,
            total=self.epochs * self.data.count,
            unit=" examples",
            unit_scale=True,
            disable=not (shown if self.progress is None else self.progress),
        )
        scorer = self.start.scores if self.start else self.trainer.scorer
        threads = one_lapack_thread if scorer.forgets else contextlib.nullcontext
        with self._bar, threads(), ThreadPoolExecutor(1) as self._beside:
            stop = False
            while not (stop or self._has_ended(progress)):
                with devices.home(self.mesh):
                    progress, info = self._next_epoch(progress)
                progress, stop = self._after_epoch(progress, info)
                stop |= self.trainer.schedule.has_converged(info)
            state = self._state(progress.best or self._whole(progress.now))
        kept = 1 + int(np.argmax(progress.scores)) if progress.scores else progress.epoch
        return state, kept, _awaited(progress.probed)

    def _begin(self) -> Progress:
        """Places the run, which is the checkpoint's if there is one."""
        trainer, data, line = self.trainer, self.data, devices.flat(self.mesh)
        self._placement = (
            on_mesh(trainer, self.start, data, line) if line else Placement(trainer, data)
        )
        progress = Progress(self._placement.begin(self.start))
        several = line is not None and line.is_multi_process
        if self.checkpoint is not None or several:
            self._job = job.describe(trainer, data, self.start, self.seed, self.job)
        if self.checkpoint is not None:
            progress = checkpoint.resume(self.checkpoint, self._job, data, progress)
        if several:
            # Processes that differ would wait for each other for ever, or mix two models.
            plan = self.epochs, self.tol, self.dropout, progress.epoch, not self.checkpoint
            job.check_agreed(line, self._job, plan)
        if progress.epoch:
            self.say(f"Resuming from {self.checkpoint}, after epoch {progress.epoch}.")
        if progress.epoch > self.epochs:
            raise ValueError(
                f"{self.checkpoint} has already run {progress.epoch} epochs, which is more than "
                f"epochs={self.epochs}: delete it, or name another file"
            )
        return progress._replace(now=self._placement.placed(progress.now))

    def _next_epoch(self, progress: Progress) -> tuple[Progress, Info]:
        """Makes one pass over the data. The first pass calls `probe` before its last blocks."""
        number, run, probed = progress.epoch + 1, progress.now, progress.probed
        order = _epoch_order(
            self.data, None if self.seed is None else np.int64(self.seed), number - 1
        )
        firsts, schedule = np.asarray(self.data.firsts), self.trainer.schedule
        blocks = np.asarray(order.blocks)[: np.count_nonzero(np.diff(firsts))]
        data, order = self._placement.planned(order)
        data = with_dropout(data, self.dropout, self.seed or 0, number + self.earlier)

        def learn(run: State, first: int, stop: int) -> State:
            for apart in _cut(range(first, stop), self._placement.stride(number)):
                for some in _cut(apart, _BLOCKS_PER_CALL if schedule.can_pause else len(blocks)):
                    run, info = self._placement.learn(run, data, order, (some.start, some.stop))
                    infos.append(jax.device_get(info))
                    if not np.isfinite(infos[-1].loss):
                        raise FloatingPointError(
                            "the scores overflowed: normalize the inputs, for example to unit "
                            "length, or lower the degree"
                        )
                    self._bar.update(np.diff(firsts)[blocks[some.start : some.stop]].sum())
                run = self._placement.settled(run)
            return run

        infos: list[Info] = []
        pause = 0
        if self.probe and schedule.can_pause and number == 1 and len(blocks) > 1:
            pause = len(blocks) - int(np.clip(len(blocks) * _PROBED_SHARE, 1, _PROBED_BLOCKS))
            run, origins = learn(run, 0, pause), np.asarray(self.data.origins)
            unseen = np.concatenate([origins[firsts[b] : firsts[b + 1]] for b in blocks[pause:]])
            task = self.probe(self._state(self._whole(run)), unseen)
            # An epoch leaves a core free. On a mesh, devices might wait for each other for ever.
            probed = task() if devices.flat(self.mesh) else self._beside.submit(task)
        run = learn(run, pause, len(blocks))
        info = Info._make(map(sum, zip(*infos, strict=True)))

        status = schedule.summary(info)
        if run.objective is not None:
            run = self._placement.measured(run)
            status += f", duality gap {_objective(run).gap:.3g}"
        self._bar.set_postfix_str(f"epoch {number}, {status}", refresh=False)
        if self._bar.disable and self.score is None:
            self.say(f"Epoch {number}: {status}.")
        return progress._replace(now=run, epoch=number, probed=probed), info

    def _after_epoch(self, progress: Progress, info: Info) -> tuple[Progress, bool]:
        """Scores, saves and reports an epoch. Also returns whether the caller wishes to stop."""
        if not (self.score or self.on_epoch or self.checkpoint):
            return progress, False
        now = self._whole(progress.now)
        if self.score:
            score = float(self.score(progress.epoch, self._state(now)))
            if score > max(progress.scores, default=-np.inf):
                # It is copied, since the next epoch overwrites the run's own buffers.
                best = jax.tree.map(np.array, now.replace(scores=now.scores.bare()))
                progress = progress._replace(best=best)
            progress = progress._replace(scores=(*progress.scores, score))
        if self.checkpoint and devices.leads(self.mesh):
            saved = progress._replace(now=now, probed=_awaited(progress.probed))
            checkpoint.save(self.checkpoint, self._job, self.data, saved)
        answer = self.on_epoch and self.on_epoch(progress.epoch, self._state(now, True), info)
        # A callback may happen to return something else, such as the count of a `write`.
        return progress, np.asarray(answer).dtype == bool and bool(answer)

    def _has_ended(self, progress: Progress) -> bool:
        """Returns whether the run is over, and says so if an SVM cannot or did not converge."""
        last = progress.epoch == self.epochs
        if progress.now.objective is None:
            return last
        objective = _objective(progress.now)
        # At an optimum the dual is |w|^2 / 2. Without one, it grows for ever while w stays bounded.
        diverging = objective.dual >= _DIVERGING * objective.squared_norm
        if np.isinf(objective.primal) and (diverging or last):
            raise NotSeparableError(
                f"no model met every margin in {progress.epoch} epochs: the data are not "
                "separable, or too barely so. Use svm_l1 or svm_l2"
                + ("" if diverging else ", or raise epochs")
                + (". With partial gold, another seed may find one" if self.data.partial else "")
            )
        if objective.gap > self.tol and last:
            warnings.warn(
                f"the duality gap is still {objective.gap:.3g} after {self.epochs} epochs, above "
                f"tol={self.tol}: raise epochs, lower C, or scale the kernel down",
                stacklevel=6,
            )
        return last or (objective.gap <= self.tol and self.trainer.schedule.may_stop(progress.now))

    def _whole(self, placed: State) -> State:
        """Gathers a training state that may be spread over devices."""
        with devices.home(self.mesh):
            return self._placement.whole(placed)

    def _state(self, run: State, lasting: bool = False) -> State:
        """Returns a whole run's state. Unless it is `lasting`, the next step may overwrite it."""
        with devices.home(self.mesh):
            memories = run.memories and run.memories.first(self.data.count)
            state = run.replace(scores=run.scores.model(self.data), memories=memories)
            return jax.device_put(self.trainer.schedule.close(state), may_alias=not lasting)


def pack(trainer: Trainer, mesh: Mesh | None, *examples: Any, **options: Any) -> Dataset:
    """Calls `Trainer.pack` with rounded sizes, for a run on `mesh`."""
    with devices.home(mesh):
        return trainer.pack(*examples, **options, rounded=True, prepared=not devices.flat(mesh))


@jax.jit
def _epoch_order(data: Dataset, seed: Any, number: Any) -> epochs.Order:
    """Returns an epoch's order. Making the random key here saves compiling that separately."""
    return epochs.epoch_order(data, None if seed is None else jax.random.key(seed), number)


def _awaited(value: Any) -> Any:
    return value.result() if isinstance(value, Future) else value


def _objective(run: State) -> Any:
    return jax.device_get(run.objective)


def _cut(positions: range, size: int) -> list[range]:
    return [positions[first : first + size] for first in range(0, len(positions), size)]
