"""What does a wrong baseline hazard do to a trial's log hazard ratio?

This is the worked example of Morris, White and Crowther (2019), "Using simulation studies to
evaluate statistical methods", with the 300 patients and five years of the authors' own script.
It writes the table and the figures into survival/.
"""

import numpy as np

import sstudy
from sstudy.results import TeX
from sstudy.results.plots import save_figure

N, SCALE, THETA, FOLLOW_UP = 300, 0.1, -0.5, 5


def trial(gamma, rng):
    """Weibull times, with the hazard SCALE * gamma * t ** (gamma - 1) * exp(THETA * treated)."""
    treated = rng.integers(2, size=N)
    time = (rng.exponential(size=N) / (SCALE * np.exp(THETA * treated))) ** (1 / gamma)
    return treated, np.minimum(time, FOLLOW_UP), time < FOLLOW_UP


def newton(derivatives, start):
    """Maximise a log-likelihood; return the first parameter and its standard error."""
    parameters = np.array(start, dtype=float)
    for _ in range(50):
        score, information = derivatives(parameters)
        step = np.linalg.solve(information, score)
        parameters += step
        if np.abs(step).max() < 1e-10:
            return parameters[0], np.linalg.inv(information)[0, 0] ** 0.5
    raise ArithmeticError("The fit did not converge.")


def exponential(treated, time, died):
    deaths = np.bincount(treated, died)
    rates = deaths / np.bincount(treated, time)
    return np.log(rates[1] / rates[0]), (1 / deaths).sum() ** 0.5


def weibull(treated, time, died):
    design = np.column_stack([treated, np.ones(N), np.log(time)])

    def derivatives(parameters):
        cumulative_hazard = np.exp(design @ parameters)
        of_shape = np.array([0, 0, died.sum() / parameters[2]])
        information = design.T * cumulative_hazard @ design + np.diag(of_shape / parameters[2])
        return (died - cumulative_hazard) @ design + of_shape, information

    return newton(derivatives, [0, np.log(died.sum() / time.sum()), 1])


def cox(treated, time, died):
    latest_first = np.argsort(-time)
    treated, died = treated[latest_first], died[latest_first]

    def derivatives(parameters):
        risk = np.exp(parameters[0] * treated)
        expected = (np.cumsum(risk * treated) / np.cumsum(risk))[died]
        return [(treated[died] - expected).sum()], [[(expected * (1 - expected)).sum()]]

    return newton(derivatives, [0])


MODELS = {"Exponential": exponential, "Weibull": weibull, "Cox": cox}


@sstudy.study(grid={"gamma": [1, 1.5], "model": MODELS}, replications=1600, steps=[trial])
def survival(trial, model):
    theta, se = model(*trial)
    return {"theta": theta, "se": se}


if __name__ == "__main__":
    results = survival.run()
    labels = {"gamma": TeX(r"$\gamma$"), "theta": TeX(r"$\hat\theta$"), "se": "Standard error"}
    labels["measure"] = "Measure"
    measures = ["bias", "coverage", "bias_eliminated_coverage", "empirical_se"]
    measures += ["relative_precision", "model_se", "relative_error"]
    performance = results.performance(
        "theta", THETA, se="se", reference="Weibull", measures=measures
    )
    table = results.table(
        performance,
        rows=["measure", "gamma"],
        columns="model",
        percent=["coverage", "bias_eliminated_coverage"],
        labels=labels,
        caption=TeX(r"Three models' estimates of the log hazard ratio $\theta = -0.5$."),
        label="tab:survival",
    )
    print(table)
    table.save("survival/performance")

    panels = {"row": "gamma", "col": "model", "labels": labels}
    figures = {
        "distributions": results.plot_distributions("theta", "model", guide=THETA, labels=labels),
        "errors": results.plot_estimate_vs_se("theta", "se", guide=THETA, **panels),
        "agreement": results.plot_bland_altman("theta", "Weibull", **panels),
        "zip": results.plot_zip("theta", THETA, se="se", **panels),
        "lollipop": results.plot_lollipop(
            performance, "model", measures=measures[:2], row="gamma", labels=labels
        ),
    }
    for name, figure in figures.items():
        save_figure(figure, f"survival/{name}")
