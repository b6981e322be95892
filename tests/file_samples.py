"""A small policy of every kind and a dataset with every kind of row, for the tests of saved files."""

import json
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from imitation_envs import Dataset, Policy
from imitation_envs.data.examples import Examples
from imitation_envs.data.tables import NO_ENV
from imitation_envs.learning.composites import MixturePolicy, StepwisePolicy
from imitation_envs.learning.kinds import as_learner
from imitation_envs.spaces.nested import count, join, leaves, split
from imitation_envs.wrappers import VectorDAggerWrapper
from imitation_envs.wrappers.hooks import StepHook
from toys import Draws

STATE, IMAGE = spaces.Box(-2, 2, (4,)), spaces.Box(0, 255, (36, 40, 3), np.uint8)
MIXED = spaces.Dict({"camera": IMAGE, "gear": spaces.Discrete(3), "state": STATE})
STORED = Path(__file__).parent / "samples"
GRADES = spaces.Box(0, 4, (4,))
CHOICE, TORQUES = spaces.Discrete(3), spaces.Box(-2, 2, (2,))


def draw(space, rows, seed=0):
    """A batch from a space."""
    space.seed(seed)
    columns = zip(*(split(space, space.sample()) for _ in range(rows)))
    return join(space, [np.array(column, leaf.dtype) for column, leaf in zip(columns, leaves(space))])


def fit(learner, observation_space=STATE, action_space=CHOICE, rows=60):
    """A policy for labels that follow the first numbers of the observation's last array."""
    observations = draw(observation_space, rows)
    numbers = split(observation_space, observations)[-1].reshape(rows, -1)[:, :3].astype(float)
    numbers = (numbers - numbers.mean()) / numbers.std()
    if isinstance(action_space, spaces.Discrete):
        labels = numbers[:, : action_space.n].argmax(1) + action_space.start
    else:
        labels = np.tanh(numbers[:, :2]) if isinstance(action_space, spaces.Box) else numbers[:, :2] > 0
    return fit_to(learner, observation_space, action_space, observations, labels)


def labelled(observation_space, action_space, observations, labels):
    """A dataset in these very spaces, of labels that belong to no episode."""
    dataset, rows = Dataset(observation_space, action_space), count(observation_space, observations)
    actions = dataset.actions.check_many(labels, rows, "the labels include")
    columns = {"expert_action": actions, "executed_action": actions, "reward": 0, "env_index": NO_ENV, "round": 0}
    columns |= {"labelled": True, "expert_queried": True, "expert_acted": True}
    dataset.append_joined(dataset.codec.pack(observations) | columns, rows)
    return dataset


def fit_to(learner, observation_space, action_space, observations, labels):
    """A policy for these labels."""
    dataset = labelled(observation_space, action_space, observations, labels)
    with warnings.catch_warnings(action="ignore"):  # that so few steps do not converge
        return as_learner(learner).fit(Examples(dataset), 0)


def estimators():
    """By name, each with its action space. These are the kinds that have a formula."""
    from sklearn import ensemble, linear_model, multiclass, neighbors, neural_network, preprocessing, svm, tree
    from sklearn.decomposition import PCA
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    logistic, search = linear_model.LogisticRegression(), GridSearchCV(linear_model.Ridge(), {"alpha": [1, 9]}, cv=2)
    mlp = {"hidden_layer_sizes": [6], "max_iter": 20, "learning_rate_init": 0.05}
    forest, brief = {"n_estimators": 3, "max_depth": 3}, {"max_iter": 3, "min_samples_leaf": 10}
    steps = preprocessing.MinMaxScaler(), preprocessing.PolynomialFeatures(), PCA(5)
    return {
        "ridge": (linear_model.Ridge(), TORQUES),
        "logistic": (logistic, CHOICE),
        "sgd": (linear_model.SGDClassifier(), spaces.Discrete(2, start=-1)),
        "mlp": (neural_network.MLPClassifier(**mlp), CHOICE),
        "mlp-buttons": (neural_network.MLPClassifier(**mlp), spaces.MultiBinary(2)),
        "pipeline": (make_pipeline(*steps, logistic), CHOICE),
        "imputer": (make_pipeline(SimpleImputer(), logistic), CHOICE),
        "search": (make_pipeline(preprocessing.StandardScaler(), search), TORQUES),
        "tree": (tree.DecisionTreeClassifier(), spaces.MultiDiscrete([2, 2])),
        "forest": (ensemble.RandomForestClassifier(**forest), CHOICE),
        "extra-trees": (ensemble.ExtraTreesRegressor(**forest), TORQUES),
        "boosting": (ensemble.GradientBoostingClassifier(n_estimators=2, max_depth=2), CHOICE),
        "histogram-boosting": (ensemble.HistGradientBoostingClassifier(**brief), CHOICE),
        "histogram-regression": (ensemble.HistGradientBoostingRegressor(**brief), TORQUES),
        "neighbours": (neighbors.KNeighborsClassifier(), CHOICE),
        "ball-tree": (neighbors.KNeighborsRegressor(weights="distance", algorithm="ball_tree"), TORQUES),
        "svc": (svm.SVC(), CHOICE),
        "svc-of-two": (svm.SVC(kernel="poly"), spaces.Discrete(2)),
        "svr": (svm.SVR(kernel="sigmoid"), TORQUES),
        "one-vs-one": (multiclass.OneVsOneClassifier(svm.LinearSVC()), CHOICE),
        "one-vs-rest": (multiclass.OneVsRestClassifier(logistic), CHOICE),
    }


def graded(rows, seed):
    """Observations in `GRADES`: a whole number from 0 to 3, and three numbers from 0 to 1."""
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.integers(4, size=rows), rng.random((rows, 3))]).astype(np.float32)


def labels_for(action_space, observations):
    """Labels for what `graded` gives. A Discrete gets every second choice only, and a second button is never on."""
    odd = observations[:, 0] % 2
    if isinstance(action_space, spaces.Discrete):
        return action_space.start + 2 * ((observations[:, 1:].argmax(1) + (observations[:, 0] == 1)) % 3)
    if isinstance(action_space, spaces.Box):
        return (1 + observations[:, 1:3] * (1 + odd[:, None]) / 2)[:, : action_space.shape[0]]
    return np.column_stack([observations[:, 1] > 0.5, np.zeros(len(odd))]).astype(np.int8)


def more_estimators():
    """Further settings that have a formula, for `labels_for`. By name, each with its action space."""
    from sklearn import decomposition, ensemble, linear_model, multiclass, multioutput, preprocessing, svm, tree
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.feature_selection import SelectKBest
    from sklearn.pipeline import make_pipeline

    gaps, buttons, torques = spaces.Discrete(5, start=-1), spaces.MultiBinary(2), spaces.Box(0, 3, (2,))
    logistic, forest = linear_model.LogisticRegression(alpha=0.01), ensemble.ExtraTreesClassifier(3)
    return {
        "poisson": (linear_model.PoissonRegressor(alpha=0), torques),
        "poisson-boosting": (ensemble.HistGradientBoostingRegressor("poisson", max_iter=3), torques),
        "huber-boosting": (ensemble.GradientBoostingRegressor(loss="huber", n_estimators=3), torques),
        "bagging": (ensemble.BaggingClassifier(n_estimators=3, max_features=3), gaps),
        "adaboost": (ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=4), gaps),
        "pairs": (svm.SVC(decision_function_shape="ovo"), gaps),
        "ties-broken": (svm.SVC(kernel="linear", break_ties=True), gaps),
        "discriminant": (LinearDiscriminantAnalysis(), gaps),
        "one-vs-rest-kernels": (multiclass.OneVsRestClassifier(svm.SVC()), gaps),
        "one-output": (multioutput.MultiOutputRegressor(svm.SVR()), spaces.Box(0, 3, (1,))),
        "each-button": (multioutput.MultiOutputClassifier(logistic), buttons),
        "forest-buttons": (forest, buttons),
        "scaled-tree": (make_pipeline(preprocessing.StandardScaler(), tree.DecisionTreeClassifier()), gaps),
        "clipped": (make_pipeline(preprocessing.MinMaxScaler(clip=True), SelectKBest(k=3), forest), gaps),
        "whitened": (make_pipeline(preprocessing.RobustScaler(), decomposition.PCA(whiten=True), logistic), gaps),
    }


def composites():
    from sklearn.linear_model import Ridge
    from sklearn.tree import DecisionTreeClassifier

    members = [fit(Ridge(1000)), fit(DecisionTreeClassifier(max_depth=1))]
    return {"mixture": MixturePolicy(members, [0.3, 0.7]), "stepwise": StepwisePolicy([*members, members[0]], 10)}


def sb3_policy(family, network, normalize=False, **keywords):
    import stable_baselines3 as sb3
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    from imitation_envs.learning.sb3.learner import SB3Learner

    space = {"Mlp": STATE, "Cnn": IMAGE, "MultiInput": MIXED}[network]
    actions = CHOICE if family in ("A2C", "DQN") else TORQUES
    env = DummyVecEnv([lambda: Draws(space, actions, None)])
    if normalize:
        env = VecNormalize(env, norm_obs_keys=["state"] if space is MIXED else None)
    narrow = {"Mlp": {}, "Cnn": {"features_dim": 8}, "MultiInput": {"cnn_output_dim": 8}}[network]
    keywords = {"net_arch": [8], "features_extractor_kwargs": narrow} | keywords
    small = {} if family in ("PPO", "A2C") else {"buffer_size": 1}
    model = getattr(sb3, family)(network + "Policy", env, policy_kwargs=keywords, seed=0, **small)
    learner = SB3Learner(model, min_steps=6, epochs=0, batch_size=8)
    learner.begin(0)
    return fit(learner, space, actions, rows=16)


class Threshold(Policy):
    """A user's own policy. Version 1's files name it, so it stays here under this name."""

    def __init__(self, levels):
        super().__init__(STATE, CHOICE)
        self.levels = levels

    def act(self, observations):
        return np.digitize(observations[:, 0], self.levels)


def behaviour(policy):
    """Its actions through one episode, on observations that no release of any library can change."""
    space, rows = policy.observation_space, 30
    parts = []
    for leaf in leaves(space):
        shares = (np.arange(rows * np.prod(leaf.shape, dtype=int)) ** 2 % 1009 / 1009).reshape(rows, *leaf.shape)
        low, high = (leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else (0, leaf.n)
        parts.append((low + shares * (high - low)).astype(leaf.dtype))
    policy.reset(seed=0)
    return np.array([policy(join(space, [part[row] for part in parts])) for row in range(rows)]).tolist()


def in_new_process(code, *arguments):
    """What the code prints, as JSON."""
    command = [sys.executable, "-W", "error", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def rewrite(path, change=None, members=None, compression=zipfile.ZIP_STORED):
    """Change a file's manifest in place, or replace some members, and leave its checksums right."""
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(content["manifest.json"])
    if change:
        change(manifest)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (content | {"manifest.json": json.dumps(manifest)} | (members or {})).items():
            archive.writestr(name, data)


class Walk(gym.Env):
    """Random observations, in episodes of `length` steps. An odd length terminates, and an even one truncates."""

    def __init__(self, observation_space, action_space, length):
        self.observation_space, self.action_space, self.length = observation_space, action_space, length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        over, odd = self.time == self.length, self.length % 2 == 1
        return self.observation_space.sample(), self.time / 3, over and odd, over and not odd, {}


class Sometimes(StepHook):
    def before(self, step, labeller):
        step.weight = labeller.adapter.rng.random(len(step.query_mask), np.float32)
        step.query_mask = step.query_mask & (step.weight < 0.5)


def played(observation_space=MIXED, action_space=TORQUES, steps=5):
    """Two rounds on two envs after three recorded labels: with unlabelled steps, and episodes in every state."""
    dataset = labelled(observation_space, action_space, draw(observation_space, 3), draw(action_space, 3))
    makers = [lambda length=length: Walk(observation_space, action_space, length) for length in (3, 4)]
    env = VectorDAggerWrapper(
        gym.vector.SyncVectorEnv(makers),
        lambda obs: action_space.sample(),
        beta=0.3,
        query=Sometimes(),
        dataset=dataset,
    )
    for _ in range(2):
        env.reset(seed=1)
        for _ in range(steps):
            env.step(np.array([action_space.sample(), action_space.sample()]))
        env.next_round()
    return dataset


def assert_same(loaded, dataset):
    """The same spaces, and the same bytes in every column."""
    dataset.flush()
    for name in ("observation_space", "action_space"):
        assert getattr(loaded, name) == getattr(dataset, name)
        assert repr(getattr(loaded, name)) == repr(getattr(dataset, name))  # which shows dtypes and the keys' order
    assert (len(loaded), loaded.env_count) == (len(dataset), dataset.env_count)
    for ours, theirs in zip(*([one.steps, one.labels, one.all_ends()] for one in (loaded, dataset))):
        for name, column in theirs.rows().items():
            np.testing.assert_array_equal(ours[name], column, name, strict=True)


def skip_without_its_framework(path):
    """Two of the stored policies need an extra."""
    framework = {"multi-input": "stable_baselines3", "lstm": "torch"}.get(path.stem)
    if framework:
        pytest.importorskip(framework, reason=f"this policy needs {framework}")
