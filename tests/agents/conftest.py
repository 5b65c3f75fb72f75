import pytest
import torch

from softrl.config.groups import list_options
from softrl.training import compose
from softrl.training.assembly import build_agent
from tests.helpers import TINY
from tests.pixel_tasks import list_task_overrides


def format_schedule(name, kind, start, end):
    return f"agent.{name}={{schedule:{kind},start:{start},end:{end},steps:140}}"


# With flash_sac, these cover every part that a setting adds to an agent.
COMBINATIONS = {
    "simba": [
        *("agent=sac", "network=simba", "agent.optimizer=adamw", "agent.weight_decay=0.1"),
        *("agent.reset_every=7", format_schedule("target_entropy", "linear", 0, -2)),
    ],
    "user_modules": [
        *("agent=redq", "network=tests.modules.TanhNetwork", "agent.critics=3", "agent.critic_atoms=11"),
        *("agent.encoder._target_=tests.modules.LinearEncoder", "agent.encoder_owner=critic"),
        *("agent.optimizer._target_=torch.optim.RMSprop", "agent.weight_projection=true"),
    ],
    "discrete_schedules": [
        *("agent=soft_dqn", "network=flash", "agent.normalize_rewards=true", "agent.reset_every=20"),
        format_schedule("temperature", "exponential", 1, 0.1),
        format_schedule("epsilon", "cosine", 1, 0.1),
    ],
}
CASES = [
    pytest.param([f"agent={name}", *list_task_overrides(name)], id=name) for name in list_options("agent")
]
CASES += [pytest.param(case, id=name, marks=pytest.mark.slow) for name, case in COMBINATIONS.items()]
SLOW_TESTS = [
    "test_compiled_gradients_match_eager[flash_sac]",  # a minute of compilation
    *(f"test_compiled_gradients_match_eager[{name}]" for name in ("rlpd", "sac_v1", "tqc", "sparse_dqn")),
    # Convolutions make each of these take several seconds.
    "test_300_steps_with_100_warmup_steps_perform_200_updates[drq]",
    "test_compiled_gradients_match_eager[drq]",
    "test_bf16_trains_with_float32_values[drq]",
    "test_resume_is_exact[drq-plain]",
    "test_resume_is_exact[drq-prioritized]",
    "test_a_member_of_a_population_matches_a_separate_run[drq]",
    "test_a_population_in_mixed_precision_resumes_exactly[drq]",
    "test_two_ranks_have_equal_parameters_and_distinct_experience[drq]",
]


@pytest.fixture(params=CASES)
def settings(request):
    overrides = [*request.param, "data.updates_per_step=1"]
    return overrides + ["agent.critic_hidden=[16,16]"] * ("critic_hidden" in compose(overrides).agent)


@pytest.fixture
def agent(settings):
    return build_agent(compose([*TINY, *settings]))


def make_fixed_noise(like):
    return torch.arange(like.numel(), device=like.device).sin().view(like.shape).to(like.dtype)


@pytest.fixture
def remove_draw_order_dependence(settings, monkeypatch, request):
    """Before 2.13, torch's compiler reorders a graph's random draws, so the policy gets fixed noise there."""
    if torch.__version__ >= "2.13":
        return
    monkeypatch.setattr(torch, "randn_like", make_fixed_noise)
    if any(
        setting.startswith(("agent=droq", "agent=drq", "agent=sql", "agent.epsilon")) for setting in settings
    ):
        request.applymarker(pytest.mark.xfail(reason="this torch also reorders the agent's other draws"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in SLOW_TESTS:
            item.add_marker(pytest.mark.slow)
