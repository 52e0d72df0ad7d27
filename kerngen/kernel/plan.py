"""Lists the parts that a model and a Spec need, and gathers what they own."""

from dataclasses import replace

from kerngen.errors import InputError, ModelError, warn
from kerngen.graph.evaluation import cost
from kerngen.graph.forecast import USE_REVERSE, forecast, require_fit
from kerngen.kernel.branches import Branches
from kerngen.kernel.control.adaptive import Adaptive
from kerngen.kernel.control.firings import Firings
from kerngen.kernel.control.fixed import Fixed
from kerngen.kernel.directions import Directions
from kerngen.kernel.families.catalogue import family_of, fires_reactions, method_named
from kerngen.kernel.hazards import Hazards
from kerngen.kernel.layout import Layout
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part, fields_of
from kerngen.kernel.parts.carrying import Carrying
from kerngen.kernel.parts.conservation import Conservation
from kerngen.kernel.parts.constants import Constants
from kerngen.kernel.parts.constraints import Constraints
from kerngen.kernel.parts.crossings import Crossings
from kerngen.kernel.parts.cycles import Cycles, Monodromy
from kerngen.kernel.parts.data import Lists, Tables
from kerngen.kernel.parts.delays import Delays, Eras
from kerngen.kernel.parts.diagnosis import Diagnosis
from kerngen.kernel.parts.equations import Dynamics, Equations, initial_values
from kerngen.kernel.parts.events import Events
from kerngen.kernel.parts.instants import Instants
from kerngen.kernel.parts.jumps import Jumps, require_differentiable
from kerngen.kernel.parts.linear import Linear
from kerngen.kernel.parts.loss import Loss, LossFormulas
from kerngen.kernel.parts.norm import Norm
from kerngen.kernel.parts.probes import Probes
from kerngen.kernel.parts.queue import Queue
from kerngen.kernel.parts.rest import Rest
from kerngen.kernel.parts.roots import Roots
from kerngen.kernel.parts.saving import Saving
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.parts.slides import Slides
from kerngen.kernel.parts.summaries import Summaries
from kerngen.kernel.parts.time_switches import TimeSwitches
from kerngen.kernel.parts.tolerances import Tolerances
from kerngen.kernel.parts.trajectory import Trajectory
from kerngen.kernel.parts.twins import Twins
from kerngen.kernel.propensities import Propensities
from kerngen.kernel.reverse.adjoint import Adjoint
from kerngen.kernel.reverse.scout import Scout, is_smooth
from kerngen.kernel.reverse.tape import Tape
from kerngen.kernel.spec import Spec
from kerngen.kernel.tuning import Tuning
from kerngen.model.model import Model

MAX_WIDTH = 50_000  # States and their tangents.
_SLOW_COMPILE_OPERATIONS = 30_000
_SLOW_TANGENTS = 200_000


class Plan:
    """A solver, short of any language."""

    def __init__(self, given: Model, spec: Spec) -> None:
        self.spec, self.model = spec, ModelGraph(given, spec.dtype, spec.differentiated)
        model, graph = self.model, self.model.graph
        # A noisy path is known only on its grid, so nothing can be searched for between.
        # Fixed steps stay on their grid, unless a derivative needs the time of a state's switch.
        fires = fires_reactions(spec.method)
        noisy = bool(given.noise) or fires
        search_states = not noisy and (not spec.fixed or spec.differentiated)
        branches = Branches(graph, not noisy, search_states, exact=spec.differentiated)
        # A jump process has no more use than fixed steps for what guards an error estimate.
        dynamics = Dynamics(model, branches, replace(spec, fixed=True) if fires else spec)
        dynamics.propensities = Propensities(model, branches) if fires else None
        eras = Eras(model, branches, spec) if model.past.lags else None
        hazards = Hazards(model, dynamics, spec.fixed or fires)
        self.directions = directions = Directions(model, spec.sensitivities)
        formulas = LossFormulas(model, spec) if spec.loss else None
        sensitivities, shown = self._tangents(dynamics, branches)
        self.sensitivities, self.shown = sensitivities, shown
        self.events = events = Events(model, branches, sensitivities, bool(dynamics.system.constraints), spec)
        self.queue = Queue(model, events, sensitivities, len(branches.slots))
        roots = list(branches.root_functions)
        summaries = Summaries(model, sensitivities, shown, spec.summaries, first_probe=len(roots))
        saving = Saving(model, shown, spec)
        start = initial_values(model, spec.given, directions)
        self.equations = equations = Equations(model, dynamics, sensitivities, directions, start)
        switches, self.lists = TimeSwitches(graph, branches, sensitivities), Lists(model, directions)
        closing = summaries.results | {"t_end": graph.time}
        loss = [Loss(model, formulas, sensitivities, spec, closing)] if formulas else []
        if sensitivities.count:
            require_differentiable(
                equations, branches, [*events.shifts, *switches.shifts], summaries.expressions
            )
        self.family = family = family_of(spec.method)(method_named(spec.method), equations, spec.fixed)

        if eras and family.multistep:
            raise InputError(f"{spec.method} cannot solve a model with delays. Use rodas5p.")
        self.delays = (
            None
            if eras is None
            else Delays(eras, equations, branches, family.degree, getattr(family.method, "order", 1))
        )
        stepping = [equations, *family.needs(), family, *hazards.watches(family.degree)]
        stepping += [self.delays] if self.delays else []
        stepping += [Linear(equations)] if spec.resting and not family.implicit else []
        self.routines = [routine for part in stepping for routine in part.routines()]
        constants = Constants(graph, [routine for routine in self.routines if routine.hot])
        operations = {r.name: cost(list(r.outputs.values())) for r in self.routines if r.hot}
        written = (
            {r.name: cost(list(r.outputs.values()), turns=False) for r in self.routines if r.hot}
            if graph.has_loops
            else operations
        )
        if (total := sum(operations.values())) > _SLOW_COMPILE_OPERATIONS and not graph.has_loops:
            warn(f"The model takes {total:,} operations, so its first compile will be slow.")
        looped = graph.has_loops and any(node.op == "loop" for node in graph.nodes())
        loads = [part.load(operations) for part in stepping]
        self.tuning = Tuning(family, loads, max(written.values()), looped)

        twins = Twins(model, dynamics.mixed, dynamics.slides, branches)
        unwatched = not (family.implicit or roots or spec.summaries or spec.reverse or eras)
        self.has = has = Features(
            fixed=spec.fixed,
            cruising=(spec.fixed or family.cruises) and unwatched and self.tuning.may_cruise,
            implicit=family.implicit,
            fsal=family.fsal,
            multistep=family.multistep,
            stiffness=family.detects_stiffness,
            noise=family.stochastic,
            constants=bool(constants.derived),
            constraints=bool(dynamics.system.constraints),
            lists=bool(model.arrays),
            matrices=bool(self.lists.matrices),
            sensitivities=bool(sensitivities.count),
            loss=bool(loss),
            data=bool(spec.loss and spec.loss.data),
            remembers=bool(spec.loss and spec.loss.remembered),
            delays=bool(eras),
            adjoint=spec.reverse,
            saveat=spec.saveat,
            summaries=bool(spec.summaries),
            events=bool(given.events),
            conditions=bool(events.conditional),
            terminal=any(event.terminal for event in given.events),
            queue=events.queued,
            time_switches=bool(branches.time_switches),
            roots=bool(roots),
            switching_roots=branches.switching_roots,
            guards=branches.guards,
            slides=bool(dynamics.slides),
            twins=bool(twins.suspects),
            pulses=bool(hazards.pulses),
            poles=bool(hazards.poles or hazards.folds),
            strides=bool(hazards.strides),
            populations=bool(hazards.populations),
            creeping=not spec.fixed and (hazards.singular or bool(roots)),
            afresh=hazards.transients and (bool(given.events) or spec.carried),
            onsets=hazards.onsets and not family.multistep,
            stops=bool(branches.time_switches) or events.stops,
            carried=spec.carried,
            reactions=fires,
            resting=spec.resting,
            periodic=bool(spec.cycle),
            laws=bool(dynamics.laws),
        )
        # In the order of the emitted code, each with whether it is needed.
        others: list[tuple[Part, object]] = [
            (constants, has.constants),
            (sensitivities, has.sensitivities),
            (self.lists, has.lists or has.saveat or has.data),
            (Tables(), model.tables.size),
            (Constraints(equations), not dynamics.system.explicit),
            ((Firings if fires else Fixed if spec.fixed else Adaptive)(family, spec.dtype), True),
            (Tolerances(equations, spec), has.tolerances),
            (Norm(model, sensitivities, hazards.populations, hazards.divisors), True),
            (saving, True),
            *((part, True) for part in loss),
            (Probes(model, sensitivities, [*roots, *summaries.peaks], fires), roots or summaries.peaks),
            (summaries, has.summaries),
            (
                Jumps(model.y, sensitivities.count, branches, len(events.conditional)),
                has.sensitivities and (has.instants or has.periodic),
            ),
            (switches, has.time_switches),
            (Roots(model, branches, family.degree), has.roots),
            (Slides(graph, dynamics.slides, branches), has.slides),
            (twins, has.twins),
            (Crossings(model, branches, events), has.crossings),
            (events, has.events),
            (self.queue, has.queue),
            (Instants(branches), has.instants),
            (Conservation(equations), has.laws),
            (Rest(equations, branches.root_functions), has.resting),
            *([(Cycles(sensitivities), True)] if isinstance(sensitivities, Monodromy) else []),
            (Diagnosis(model), True),
            (Trajectory(model, sensitivities, shown), True),
        ]
        self.parts = [*stepping, *(part for part, needed in others if needed)]
        if spec.carried:
            shared_first = sorted(self.parts, key=lambda part: part is family)
            self.parts.insert(-1, Carrying(model, shared_first, has, len(roots)))
        self.tape = self._reverse(constants) if spec.reverse else None
        self.routines += [routine for part in self.parts[len(stepping) :] for routine in part.routines()]

    def _tangents(self, dynamics: Dynamics, branches: Branches) -> tuple[Sensitivities, Sensitivities]:
        """Those that the steps carry, and those that the results show."""
        model, spec, switches = self.model, self.spec, bool(branches.slots)
        if spec.cycle:
            carried: Sensitivities = Monodromy(model, self.directions, spec.cycle)
            shown = carried.first(self.directions.count)
        elif not spec.reverse:
            carried = shown = Sensitivities(model, self.directions, switches)
        else:
            carried = shown = Sensitivities(model, Directions(model, ()), switches)
            plain = spec.fixed and not (model.model.events or spec.summaries or dynamics.system.constraints)
            if switches or not (
                plain and is_smooth(model.graph, initial_values(model, spec.given, self.directions))
            ):
                carried = Scout(model, self.directions, switches)
        if carried.width > MAX_WIDTH:
            raise ModelError(
                f"States times sensitivities come to {carried.width:,}; the limit is {MAX_WIDTH:,}. {USE_REVERSE}"
            )
        self._weigh_tangents(dynamics, carried if spec.cycle else shown)
        return carried, shown

    def _weigh_tangents(self, dynamics: Dynamics, tangents: Sensitivities) -> None:
        """Forward mode by all the weights of a network would take many minutes to compile."""
        used = self.model.graph.size
        if found := forecast(dynamics.system.rhs, tangents.seed, _SLOW_TANGENTS):
            size = f"Forward mode in {tangents.count:,} directions takes about {found[1]:,} operations"
            if any(self.model.arrays[a] in self.model.declared.matrices for a in self.directions.elements):
                raise ModelError(f"{size}; by a matrix, the limit is {_SLOW_TANGENTS:,}. {USE_REVERSE}")
            require_fit(found, used)
            warn(f"{size}, so its first compile will be slow. {USE_REVERSE}")

    def _reverse(self, constants: Constants) -> Tape:
        """Adds its parts, which need all the others."""
        assignments = [each for part in self.parts for each in part.assignments(self.has)]
        adjoint = Adjoint(self.family, assignments, self.has.tolerances)
        constants.hoist(adjoint.hot)
        if constants.derived and not self.has.constants:
            self.has = replace(self.has, constants=True)
            self.parts.insert(-1, constants)
        tape = Tape(self.family, adjoint, self.parts, self.has)
        self.parts[-1:-1] = adjoint, tape
        return tape

    def fields(self, record: str) -> list[Field]:
        """Reals come first, so that none is padded."""
        return sorted(fields_of(self.parts, self.has, record), key=lambda f: f.type != "real")

    def layout(self) -> Layout:
        model, spec, parts = self.model, self.spec, self.parts
        # Wide members come first, so that hosts and devices agree on the layout.
        members = sorted(
            (s for part in reversed(parts) for s in part.settings()), key=lambda s: s.type != "scalar"
        )
        # The trajectory's own blocks open both buffers.
        blocks = tuple(block for part in (parts[-1], *parts[:-1]) for block in part.blocks())
        return Layout(
            spec.dtype,
            tuple(model.states),
            tuple(model.params),
            tuple(model.arrays),
            spec.save,
            tuple(name for name, _ in spec.summaries),
            spec.sensitivities,
            self.events.logs,
            spec.saveat,
            self.family.cruise_weights * self.has.cruising,
            tuple(members),
            tuple(argument for part in reversed(parts) for argument in part.buffers()),
            blocks,
            tuple(note for part in parts for note in part.notes(self.has)),
            spec.loss.data if spec.loss else (),
            spec.reverse,
        )
