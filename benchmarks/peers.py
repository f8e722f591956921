"""The peers, on their defaults, behind river's `predict_one` and `learn_one`."""

import vowpalwabbit
from river import linear_model, preprocessing


class VowpalWabbit:
    def __init__(self, options=""):
        self.workspace = vowpalwabbit.Workspace(f"--quiet {options}")

    def predict_one(self, x):
        return self.workspace.predict(vw_features(x))

    def learn_one(self, x, y):
        self.workspace.learn(f"{y!r} {vw_features(x)}")


class LastValue:
    last = 0.0

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


def vw_features(x):
    return "| " + " ".join(f"{name}:{value!r}" for name, value in x.items())


def scaled_regression():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


LEARNERS = {
    "river scaled": scaled_regression,
    "river Bayesian": linear_model.BayesianLinearRegression,
    "VW": VowpalWabbit,
    "VW --coin": lambda: VowpalWabbit("--coin"),
}
