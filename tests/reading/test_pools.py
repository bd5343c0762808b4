"""Runs are pooled by the settings that they ran with, and never by their route."""

import json

import pytest

from ocp_integrations.document.configuration_id import configuration_id
from ocp_integrations.reading.configurations import Setup, Use, configuration_from, departures, pool_names


def ran(*, overrides=False, **steps):
    uses = (Use(step, f"model {model}", overrides) for step, models in steps.items() for model in models)
    return Setup("cfg", frozenset(uses))


def pools(*setups):
    names = pool_names(setups)
    order = list(dict.fromkeys(names[each] for each in setups))
    return [order.index(names[each]) for each in setups]


@pytest.mark.parametrize("overrides", [False, True])
def test_runs_that_end_early_form_no_pool_of_their_own(overrides):
    early = ran(triage="a", overrides=overrides)
    late = [ran(triage="a", solve=model, overrides=overrides) for model in "bc"]

    assert pools(*late) == [0, 1]
    assert pools(early, *late) == [0, 0, 0]
    told = map(str, departures([early, *late])[early])
    assert {"solve ran with model b", "solve ran with model c"} <= set(told)


def test_a_step_that_every_run_reaches_divides_them():
    runs = ran(triage="a"), ran(triage="a", solve="c"), ran(triage="b"), ran(triage="b", solve="d")
    assert pools(*runs) == [0, 0, 1, 1]


def test_a_pool_is_divided_again_by_the_steps_that_all_its_own_runs_reach():
    assert pools(ran(triage="a"), ran(triage="b", solve="c"), ran(triage="b", solve="d")) == [0, 1, 2]


def test_a_retry_with_a_stronger_model_stays_in_its_pool():
    assert pools(ran(write="a"), ran(write="ab"), ran(write="c"), ran(write="cd")) == [0, 0, 1, 1]


def configured(number, stated=False):
    workflow = {"pieces": [{"id": "a", "width": number}], "control": {"budget": number}}
    settings = {"a": {"options": {"temperature": number}}}
    stated_id = configuration_id(workflow, settings) if stated else None
    return {"id": stated_id, "workflow": workflow, "settings": settings}


def test_a_whole_number_gives_the_same_id_however_it_is_written():
    clean = configured(2, stated=True)

    for written in (clean, configured(2.0), configured(2.0) | {"id": clean["id"]}):
        assert configuration_from(json.dumps(written).encode()).id == clean["id"]


def test_an_id_that_was_made_with_a_decimal_point_stays():
    written = configured(2.0, stated=True)

    assert configuration_from(json.dumps(written).encode()).id == written["id"]
