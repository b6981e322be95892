"""Students with a memory: the default network, a user's own, and RecurrentPPO."""

import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from torch import nn

import outside
from cue import Cue, knows_the_cue
from imitation_envs import evaluate, load_policy
from imitation_envs.learning import TorchLearner
from imitation_envs.learning.torch.policy import module_policy
from imitation_envs.wrappers import DAggerWrapper, Uncertainty
from toys import Clock, uneven, wrap

SHORT = {"max_labels": 250, "seed": 0, "eval_episodes": 0}


def success(policy):
    return evaluate(policy, Cue(), episodes=20, seed=1).mean_return


class Gru(nn.Module):
    """Its state has the batch first, and starts from a value of its own."""

    def __init__(self, inputs):
        super().__init__()
        self.gru, self.out = nn.GRU(inputs, 16, batch_first=True), nn.Linear(16, 2)
        self.start = nn.Parameter(torch.rand(16))

    def forward(self, obs, state):
        state = self.start.repeat(len(obs), 1) if state is None else state
        hidden, state = self.gru(obs, state[None])
        return self.out(hidden), state[0]


def test_only_a_student_with_a_memory_follows_a_cue_from_30_steps_back():
    env = DAggerWrapper(Cue(), knows_the_cue)
    assert success(env.learn(TorchLearner(recurrent=True), **SHORT).policy) == 1
    assert success(env.learn(TorchLearner(min_steps=50), **SHORT).policy) < 0.8


def test_recurrent_ppo_follows_the_cue_by_its_own_predict(tmp_path):
    model = RecurrentPPO("MlpLstmPolicy", Cue(), policy_kwargs={"lstm_hidden_size": 64})
    DAggerWrapper(Cue(), knows_the_cue).learn(model, **SHORT).policy.save(tmp_path / "policy")
    assert success(model) == success(load_policy(tmp_path / "policy")) == 1


def test_a_users_module_is_played_from_its_own_first_state():
    torch.manual_seed(0)
    module, observations = Gru(3), torch.rand(1, 5, 3)
    policy = module_policy(module, Cue.observation_space, Cue.action_space)
    state, scores = policy.initial_state(1), []
    for step in range(5):
        step_scores, state = policy.advance(observations[:, step].numpy(), state)
        scores.append(step_scores[0])
    assert np.allclose(scores, module(observations, None)[0][0].detach(), atol=1e-6)


class Counter(nn.Module):
    """Counts its steps, and gives the count beside the step number that `Clock` shows."""

    def __init__(self):
        super().__init__()
        self.out = nn.Linear(1, 2)

    def forward(self, obs, state):
        state = obs.new_zeros(len(obs), 1) if state is None else state
        counted = state + torch.arange(obs.shape[1])
        logits = self.out(obs[..., :1])
        return (logits, counted, obs[..., 0]), state + obs.shape[1]


def test_each_labelled_step_is_trained_with_the_memory_of_its_whole_episode():
    trained_steps = set()

    def loss(output, labels):
        logits, counted, shown = output
        assert torch.equal(counted, shown) and torch.equal(labels, shown.long() % 2)
        trained_steps.update(shown.tolist())
        return nn.functional.cross_entropy(logits, labels, reduction="none")

    makers = [*uneven(2), lambda: Clock(300)]
    env = wrap("next_step", makers, lambda obs: int(obs[0]) % 2, query=Uncertainty(0.3))
    learner = TorchLearner(Counter(), loss=loss, min_steps=30)
    env.learn(learner, rounds=4, steps_per_round=200, seed=0, eval_episodes=0)
    assert len(env.dataset) < 600 and max(trained_steps) > 150


def test_a_blind_cheetah_runs():
    body = "HalfCheetah"
    env = DAggerWrapper(outside.make_body(body), outside.expert(body), learner_obs=outside.blind(body))
    with pytest.warns(UserWarning, match="clipped"):
        run = env.learn(TorchLearner(recurrent=True), **SHORT | {"max_labels": 390})
    assert outside.share(body, run.policy, episodes=1, view=outside.blind(body)) > 0.7
