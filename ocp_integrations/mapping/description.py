"""What the user said about a run, through options and `label()`."""

from ocp_integrations.document.vocabulary import Json
from ocp_integrations.mapping.declared import NO_OVERRIDES
from ocp_integrations.mapping.facts import Described, Fact


class Description:
    def __init__(self, facts: list[Fact]) -> None:
        self.values: Json = {}
        self.labels: dict[str, str] = {}
        self.overrides = NO_OVERRIDES
        self.keeps_text = False  # once true it stays so, since facts with text may already be in the log
        if Described not in map(type, facts):
            return
        for fact in sorted([fact for fact in facts if type(fact) is Described], key=lambda fact: fact.rank):
            self.values.update(fact.values)
            self.labels.update(fact.values.get("labels", ()))
            self.overrides = fact.overrides.over(self.overrides)
            self.keeps_text |= fact.values.get("privacy") == "full"
