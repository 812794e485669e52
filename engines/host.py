"""An agent whose `player` may name another agent, so that both kinds of design share a study."""

from dataclasses import dataclass, replace

from engines.agent_spec import AgentSpec, ValuesOf
from engines.events import RunJob
from engines.games import spec_of
from engines.games.spec import GameSpec
from engines.searchers.classic import GUEST, PLAYER
from engines.settings import Setting, declared

_PREFIX = "az_"  # for a parameter of the guest's whose name is taken


@dataclass(frozen=True, kw_only=True)
class Host(AgentSpec):
    """The guest's parameters are among its own, but for the rules, which are the evaluation's."""

    guest: AgentSpec

    def parameters(self, game: GameSpec) -> dict[str, Setting]:
        guests = self.guest.parameters(game)
        renamed = {ours: guests[theirs] for theirs, ours in self._names(game).items()}
        return super().parameters(game) | renamed

    def idle_parameters(self, game: GameSpec, values_of: ValuesOf) -> dict[str, str | None]:
        players = values_of(PLAYER)
        classics = (classic for kind, classic in game.classics.items() if kind in players)
        names = self._names(game) if GUEST in players else {}
        read = {PLAYER, *names.values(), *declared(*classics, game.rule_settings if names else {})}
        return {name: names.get(name) for name in self.parameters(game) if name not in read}

    def cast(self, values_of: ValuesOf) -> list[AgentSpec]:
        return [self.guest if player == GUEST else self for player in values_of(PLAYER)]

    def assigned(self, job: RunJob) -> RunJob:
        given = job.parameters
        if given.get(PLAYER) != GUEST:
            return super().assigned(job)
        names = self._names(spec_of(job.game)).items()
        parameters = {theirs: given[ours] for theirs, ours in names if ours in given}
        # A rule that players have as a setting too, such as a grid's size, is theirs unless 0.
        rules = {name: given.get(name) or value for name, value in job.evaluation.rules.items()}
        return replace(job, agent=GUEST, parameters=parameters | rules)

    def _names(self, game: GameSpec) -> dict[str, str]:
        """What a space calls each of the guest's parameters."""
        own, rules = super().parameters(game), declared(game.rule_settings)
        guests = (name for name in self.guest.parameters(game) if name not in rules)
        return {name: _PREFIX * (name in own) + name for name in guests}
