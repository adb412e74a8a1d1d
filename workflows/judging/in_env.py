"""A bundle, judged in the trading env."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tapewise.replay.shared_pass import in_one_pass
from tapewise.replay.tape import Tape
from tapewise.service.monitoring.decisions import Pages
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.rollout import StandIns
from tapewise.training.evaluation.steps import Rollout
from tapewise.training.evaluation.tasks.registry import scoring_for
from tapewise.venue.stack import VenueStack
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.judging.contenders import Contender, Context
from tapewise.workflows.judging.paper import PaperRun


class BundleOnTape(Contender):
    def __init__(self, bundle: Bundle, data: Dataset, stack: VenueStack, earlier: Tape | None) -> None:
        """Its formulas warm up on any `earlier` tape."""
        self._bundle, self.data, self.stack, self._earlier = bundle, data, stack, earlier
        self._tape = tape = data.tape
        own = bundle._manifest.symbol_names
        self.names = {
            i: (i in tape.symbols and tape.symbols[i].name) or own.get(i) for i in bundle.symbol_ids
        }
        self._is_compiled = bool(bundle._program) and not bundle._given_builder
        self.scoring = scoring_for(bundle._manifest.settings)
        self.shuffled_steps = self.scoring.is_one_run * (50_000 if self._is_compiled else 5_000)
        self._trained_as(bundle)

    def run(self, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return self._run_on(self._tape, stack, stand_ins)

    def context(self, own: Rollout, harsher: VenueStack) -> Context:
        scoring, detail = self.scoring, own.by_decision
        new_env = partial(self._env_on, stack=self.stack, has_builder=False)
        jobs: list[Callable[[Tape], Any]] = [
            partial(self.data.costs, detail, scoring.settings),
            *scoring.baseline_jobs(own, self._tape, self.stack, new_env),
        ]
        if not (self._is_compiled and scoring.is_one_run):  # a user's code stays on the caller's thread
            costs, *baselines = in_one_pass(self._tape, jobs)
            stressed = self.run(harsher)
        else:
            jobs.append(partial(self._run_on, stack=harsher))
            costs, *baselines, stressed = in_one_pass(self._tape, jobs)
        return Context(baselines, stressed, costs | scoring.details(detail, costs))

    def decisions(self, most_steps: int) -> Pages:
        """On paper it makes the same ones, and there they are taken down as a daemon's are."""
        instruments = [replace(i, name=self.names[i.symbol_id]) for i in instruments_of_bundle(self._bundle)]
        parts = self._bundle._rehearsing(), instruments, self._tape, self.scoring.stack_for_runs(self.stack)
        return PaperRun(*parts, most_steps=most_steps, keeps_decisions=True).pages

    def _run_on(self, tape: Tape, stack: VenueStack, stand_ins: StandIns | None = None) -> Rollout:
        return self.scoring.run(self._env_on(tape, stack), self._bundle, stand_ins)

    def _env_on(self, tape: Tape, stack: VenueStack, has_builder: bool = True) -> StreamedEnv:
        return env_for_bundle(
            self._bundle, tape, self.scoring.stack_for_runs(stack), self._earlier, has_builder
        )
