"""A stored run that Lightning's keys capped keeps its cap."""

import pytest

from climate_vit.migrations.runs import migrated_command, migrated_run


@pytest.mark.parametrize(
    ("trainer", "time", "steps", "budget"),
    [
        ({"max_steps": 10}, "1h", None, ("1h", 10)),
        ({"limit_train_batches": 10, "accumulate_grad_batches": 2}, "1h", None, ("1h", 5)),
        ({"max_time": "00:01:00:30"}, None, 500, ("3630s", 500)),
        ({"max_time": {"minutes": 2}}, None, 500, ("120s", 500)),
    ],
)
def test_a_cap_becomes_a_second_budget_and_its_command_is_accepted(trainer, time, steps, budget):
    def config():
        train = {"time": time, "steps": steps, "loss": "mae"}
        return {"model": {}, "train": train, "trainer": dict(trainer)}

    stored = migrated_run({"format_version": 2, "asked": config(), "chosen": config()})
    assert (stored["chosen"]["train"]["time"], stored["chosen"]["train"]["steps"]) == budget
    assert migrated_command(config(), stored) == stored["asked"]
    assert migrated_command(config(), {}) == config()
