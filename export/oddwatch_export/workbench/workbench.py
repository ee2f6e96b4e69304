"""What all pages share: the workspace, the broker, the key, and the jobs and candidates since the start."""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from oddwatch.common.errors import OddwatchError
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.settings import rules
from oddwatch.engine import warm_up
from oddwatch.engine.trained import trained_for
from oddwatch.tables import read_files
from oddwatch.updates.signing import load_key
from oddwatch_export.executor import Executor
from oddwatch_export.fleet.candidates import Proposal, propose
from oddwatch_export.fleet.conversation import Controller
from oddwatch_export.fleet.pull import pull
from oddwatch_export.fleet.push import Parcel, roll_back, roll_out
from oddwatch_export.fleet.view import Fleet, NodeView
from oddwatch_export.labels import Mark
from oddwatch_export.training import require_trainer
from oddwatch_export.workbench.jobs import Job
from oddwatch_export.workbench.recording import Recording
from oddwatch_export.workspace.incidents import IncidentHistory, gather
from oddwatch_export.workspace.workspace import FILES, Workspace
from oddwatch_sim.machines import ColdRoom
from oddwatch_sim.simulation import simulate

MOST_SHOWN = 10_000_000  # values; of a longer history the latest are shown
SAMPLE = "sample_cold_room"
SAMPLE_FAULTS = ("door_open@50h+50m", "stuck:humidity@80h+3h", "compressor_failure@126h+2h")


class Workbench(Workspace):
    """A workspace plus the UI's live state. An imported file gets the incidents that a node would have raised."""

    def __init__(self, folder: Path, config: Config, key: Path | None, executor: Executor) -> None:
        self._key = load_key(key) if key else None
        super().__init__(folder)
        self._config, self._executor, self._closing = config, executor, threading.Event()
        self.fleet = Fleet(config.broker) if config.broker else None
        self.jobs: dict[tuple[str, str], Job] = {}
        self.trained_with: dict[tuple[str, str], dict[int, Mark]] = {}  # the marks that each candidate knew
        self._proposals: dict[str, Proposal] = {}  # replaced and never changed, since pages read them meanwhile
        self._outcomes: dict[str, tuple[str | None, str | OddwatchError]] = {}  # with the bundle that was active then
        self._pulled = set(self.nodes()) - {FILES}
        self._recording = functools.lru_cache(maxsize=2)(self._load)

    def start(self) -> None:
        if self.fleet:
            self.fleet.start()
        self._begin("start", "", "starting", lambda job: warm_up())

    def close(self) -> None:
        self._closing.set()
        for job in list(self.jobs.values()):
            job.stop()
        if self.fleet:
            self.fleet.close()

    def node_names(self) -> list[str]:
        """Those on the broker, those known only from the workspace, and FILES if there are any."""
        names = sorted(self._pulled.union(self.fleet.nodes() if self.fleet else ()))
        return [*names, FILES] if self.sensors(FILES) else names

    def view(self, node: str) -> NodeView:
        return self.fleet.node(node) if self.fleet else NodeView(node)

    @property
    def connected(self) -> bool:
        return bool(self.fleet and self.fleet.link.connected)

    def obstacle(self, node: str) -> str | None:
        """Why the node cannot be given an order now."""
        view = self.view(node)
        if not self.fleet or not self._key:
            return "To reach nodes, start the workbench with --broker URL and --key KEYFILE."
        if not self.connected:
            return "The broker is out of reach."
        if not view.online:
            return f"{node} is offline."
        if view.updates and not view.updates.trusts_a_key:
            return f"{node} trusts no key, so it takes no orders. Start it with --trust."
        return None

    def import_files(self, paths: Sequence[Path], options: TableOptions) -> tuple[list[str], list[str]]:
        """The sensors in them, and what was skipped or assumed."""
        notes: list[str] = []
        recordings, before = read_files(paths, options, self._config.sensors, notes), self.sensors(FILES)
        if not recordings:
            raise OddwatchError(f"No column of {paths[0].name} is watched. `oddwatch inspect FILE` says why.")
        for readings in recordings:
            self.import_history(readings)
            if readings.sensor in before and self.sensors(FILES)[readings.sensor].readings > len(readings):
                notes.append(f"{readings.sensor} was here already, so the new readings have joined the old ones.")
            self.drop_candidate(FILES, readings.sensor)
        self._recording.cache_clear()  # a corrected file has the same extent
        return [readings.sensor for readings in recordings], notes

    def import_sample(self) -> None:
        self.import_history(simulate("cold_room", 6 * 1440, SAMPLE_FAULTS, sensor=SAMPLE)[0])

    def drop_candidate(self, node: str, sensor: str) -> None:
        proposal = self.proposal(node)
        candidates = {name: each for name, each in proposal.candidates.items() if name != sensor}
        failures = {name: each for name, each in proposal.failures.items() if name != sensor}
        self._proposals[node] = replace(proposal, candidates=candidates, failures=failures)

    def recording(self, node: str, sensor: str) -> Recording | None:
        extent = self.sensors(node).get(sensor)
        return self._recording(node, sensor, self.active(node), extent) if extent else None

    def rules(self, node: str) -> Rules:
        return super().rules(node) or rules(self._config.sensors, self._config.sensitivity)

    def incidents(self, node: str, sensor: str) -> list[IncidentHistory]:
        if node != FILES:
            return super().incidents(node, sensor)
        recording = self.recording(node, sensor)
        return gather(recording.replay().alerts if recording else (), ())

    def pull(self, node: str) -> None:
        self._begin("pull", node, "pulling", lambda job: self._pull(node, job))

    def train(self, node: str, sensors: Sequence[str] = ()) -> None:
        """Train these sensors, or all of the node's if none is named."""

        def work(job: Job) -> None:
            require_trainer()
            if not sensors and not self.obstacle(node):
                self._pull(node, job)
            updates, shares = self.view(node).updates, dict.fromkeys(sensors or self.sensors(node), 0.0)
            if not shares:
                raise OddwatchError(f"There is no history of {node} here. {self.obstacle(node) or ''}")

            def report(key: tuple[str, str], stage: str, share: float) -> None:
                shares[key[1]] = share
                job.report(f"{key[1]}: {stage}", sum(shares.values()) / len(shares))

            marks = {(node, sensor): self.own_marks(node, sensor) for sensor in shares}
            wanted = {sensor: updates.requests.get(sensor) if updates else None for sensor in shares}
            new = self._rebased(propose(self, {node: wanted}, self._executor, report, job.cancel)[node])
            for sensor in shares:
                self.drop_candidate(node, sensor)
            kept = self.proposal(node).candidates
            self.trained_with |= marks
            self._proposals[node] = replace(new, candidates=kept | new.candidates)

        self._begin("train", node, "starting", work)

    def proposal(self, node: str) -> Proposal:
        known = self._proposals.get(node) or Proposal(node, None)
        if (current := self._rebased(known)) is not known:
            self._proposals[node] = current
        return current

    def _rebased(self, proposal: Proposal) -> Proposal:
        """After the node's bundle changes, keep only the candidates whose sensor is unchanged in the new bundle."""
        old, active = proposal.deployed, self.active(proposal.node)
        if not proposal.candidates or active == (old.id if old else None):
            return proposal
        if not (new := self.bundle(active)) and active:
            return Proposal(proposal.node, None)
        before, now = (bundle.trained if bundle else {} for bundle in (old, new))
        kept = {name: each for name, each in proposal.candidates.items() if before.get(name) == now.get(name)}
        return Proposal(proposal.node, new, kept)

    def push(self, parcels: dict[str, Parcel]) -> None:
        def work(job: Job) -> None:
            def report(node: str, stage: str, share: float) -> None:
                job.report(f"{node}: {stage}", share)

            for node, outcome in roll_out(self._reach(), self, parcels, progress=report, cancel=job.cancel):
                self._outcomes[node] = (
                    self.active(node),
                    outcome if isinstance(outcome, OddwatchError) else str(outcome),
                )

        self._order(parcels, "sending", work)

    def roll_back(self, node: str) -> None:
        def work(job: Job) -> None:
            try:
                bundle = roll_back(self._reach(node), self, node, job.cancel)
                self._outcomes[node] = bundle, f"Rolled back to {f'the bundle {bundle}' if bundle else 'no bundle'}."
            except OddwatchError as error:
                self._outcomes[node] = self.active(node), error

        self._order([node], f"{node}: rolling back", work)

    def outcome(self, node: str) -> str | OddwatchError | None:
        """The outcome of the latest push or rollback, until the node's bundle changes again."""
        bundle, outcome = self._outcomes.get(node, (None, None))
        return outcome if outcome and bundle == self.active(node) else None

    def busy(self, kind: str, node: str = "") -> bool:
        return bool((job := self.jobs.get((kind, node))) and job.running)

    def _pull(self, node: str, job: Job) -> None:
        self._pulled = self._pulled | {node}
        pull(self._reach(node), self, node, job.report, job.cancel)

    def _order(self, nodes: Iterable[str], stage: str, work: Callable[[Job], object]) -> None:
        if self.busy("order"):
            raise OddwatchError("Another push or rollback is under way. Try again when it has ended.")
        for node in nodes:
            self._outcomes.pop(node, None)
        self._begin("order", "", stage, work)

    def _begin(self, kind: str, node: str, stage: str, work: Callable[[Job], object]) -> None:
        if not self.busy(kind, node):
            self.jobs[kind, node] = Job(stage, work)

    def _reach(self, node: str | None = None) -> Controller:
        if not (self.fleet and self._key) or (node and self.obstacle(node)):
            raise OddwatchError(self.obstacle(node or ""))
        return Controller(self.fleet, self._key)

    def _load(self, node: str, sensor: str, active: str | None, _extent: object) -> Recording:
        bundle, settings = self.bundle(active), self.rules(node)
        if sensor == SAMPLE:
            units = {name: ChannelRules(unit=channel.unit) for name, channel in ColdRoom.channels.items()}
            settings = structs.replace(settings, sensors={SAMPLE: SensorRules(channels=units)} | settings.sensors)
        trained = trained_for(sensor, bundle.trained if bundle else {})
        return Recording(self.history(node, sensor, most_values=MOST_SHOWN), trained, settings, self._closing)
