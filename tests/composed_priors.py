"""Seeded priors composed from PyMC's operations, on small logs, with an independent oracle.

Each block has a PyMC spelling and a NumPy sampler side by side. The oracle weights the sampler's
draws by the likelihood, so it uses neither the package nor PyMC's draws or densities.

A block's `density` is that of its continuous part, which is all that a draw from the normal can
meet. It is exact or an unbiased estimate, and None where only the lower bound on TV is had.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import bvm_pymc as bvm
from tests.helpers import bandit

# Four standard errors raise a false alarm in under 1 of 1,000 problems of 11 comparisons each.
STANDARD_ERRORS = 4
# At most 2 million draws then give 40,000 effective ones, and Z to 0.5%.
LEAST_EFFICIENCY, EFFECTIVE_DRAWS, BATCH = 0.02, 40_000, 50_000
STRATA = 24
LEVELS = {"credible_lower": 0.025, "credible_upper": 0.975}


def pick(rng, *options):
    return options[rng.integers(len(options))]


def between(rng, low, high):
    """A log-uniform number of two significant digits."""
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")


# Scalar distributions


class Scalar(NamedTuple):
    text: str
    spell: Callable  # (name, **shape) -> tensor
    draw: Callable  # (rng, shape) -> array
    pdf: Callable | None = None


SCIPY = {
    "Normal": lambda mu, sigma: stats.norm(mu, sigma),
    "StudentT": lambda nu, mu, sigma: stats.t(nu, mu, sigma),
    "Laplace": lambda mu, b: stats.laplace(mu, b),
    "Cauchy": lambda alpha, beta: stats.cauchy(alpha, beta),
    "HalfNormal": lambda sigma: stats.halfnorm(0, sigma),
    "HalfCauchy": lambda beta: stats.halfcauchy(0, beta),
    "Exponential": lambda lam: stats.expon(0, 1 / lam),
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "Gamma": lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta),
    "Beta": lambda alpha, beta: stats.beta(alpha, beta),
    "Pareto": lambda alpha, m: stats.pareto(alpha, 0, m),
}


def named(kind, **parameters):
    frozen = SCIPY[kind](**parameters)
    return Scalar(
        f"{kind}({', '.join(f'{value:.3g}' for value in parameters.values())})",
        lambda name, **shape: getattr(pm, kind)(name, **parameters, **shape),
        lambda rng, shape: frozen.rvs(shape, random_state=rng),
        frozen.pdf,
    )


def normal_mixture(share, means, sigmas):
    first, second = map(stats.norm, means, sigmas)

    def draw(rng, shape):
        which = (rng.random(shape) > share).astype(int)
        return rng.normal(np.take(means, which), np.take(sigmas, which))

    return Scalar(
        f"NormalMixture({share}, {means}, {sigmas})",
        lambda name, **shape: pm.NormalMixture(
            name, w=[share, 1 - share], mu=means, sigma=sigmas, **shape
        ),
        draw,
        lambda x: share * first.pdf(x) + (1 - share) * second.pdf(x),
    )


def mapped(text, inner, symbolic, numeric, pdf=None):
    return Scalar(
        text.format(inner.text),
        lambda name, **shape: symbolic(inner.spell(name, **shape)),
        lambda rng, shape: numeric(inner.draw(rng, shape)),
        pdf,
    )


def included(share, slab):
    return Scalar(
        f"Bernoulli({share}) * {slab.text}",
        lambda name, **shape: (
            pm.Bernoulli(f"{name}_on", share, **shape) * slab.spell(name, **shape)
        ),
        lambda rng, shape: (rng.random(shape) < share) * slab.draw(rng, shape),
        lambda x: share * slab.pdf(x),
    )


def a_location(rng, centre):
    width = between(rng, 0.25, 1.2)
    return pick(
        rng,
        named("Normal", mu=centre, sigma=width),
        named("Normal", mu=centre, sigma=width),
        named("StudentT", nu=pick(rng, 3, 4, 7), mu=centre, sigma=width),
    )


def a_spread(rng):
    size, vague = between(rng, 0.1, 0.8), pick(rng, 0.001, 0.01, 0.1)
    precision = named("Gamma", alpha=pick(rng, 0.1, 0.5, 1), beta=pick(rng, 0.001, 0.01, 0.1))
    spiked = normal_mixture(pick(rng, 0.1, 0.5), [-5, -1], [0.1, 0.5])
    return pick(
        rng,
        named("HalfNormal", sigma=size),
        named("HalfNormal", sigma=size),
        named("HalfCauchy", beta=size),
        named("Exponential", lam=1 / size),
        named("LogNormal", mu=np.log(size), sigma=pick(rng, 0.5, 1)),
        named("Uniform", lower=0, upper=2 * size),
        named("Gamma", alpha=vague, beta=vague),
        mapped("1 / sqrt({})", precision, lambda x: 1 / pt.sqrt(x), lambda x: 1 / np.sqrt(x)),
        mapped("exp({})", spiked, pt.exp, np.exp),
    )


def an_effect(rng):
    size, share = between(rng, 0.1, 0.8), pick(rng, 0.2, 0.5, 0.8)
    normal, vague = named("Normal", mu=0, sigma=size), pick(rng, 0.001, 0.01, 0.1)
    return pick(
        rng,
        normal,
        normal,
        named("StudentT", nu=3, mu=0, sigma=size),
        named("Laplace", mu=0, b=size),
        named("Cauchy", alpha=0, beta=size / 2),
        named("HalfNormal", sigma=size),
        named("Gamma", alpha=vague, beta=vague),
        normal_mixture(share, [0, 0], [pick(rng, 1e-6, 1e-3, 0.02), size]),
        included(share, normal),
        mapped(
            "maximum({}, 0)",
            normal,
            lambda x: pm.math.maximum(x, 0),
            lambda x: np.maximum(x, 0),
            lambda x: normal.pdf(x) * (x > 0),
        ),
    )


def stratified(scalar, rng, count):
    """For each of `count` points, a draw from each stratum of a positive scalar."""
    pool = np.sort(scalar.draw(rng, STRATA * 1024)).reshape(STRATA, -1)
    return pool[:, rng.integers(1024, size=count)].clip(1e-12, 1e12)


# Vectors on the real line


@dataclass(frozen=True)
class Block:
    kind: str
    text: str
    spell: Callable  # (dims) -> tensor
    draw: Callable  # (rng, count) -> array of count × arms
    density: Callable | None = None  # (points, rng) -> array
    exchangeable: bool = False
    log_potential: Callable = lambda x: 0.0


def each_from(kind, scalar, arms):
    return Block(
        kind,
        f"each {scalar.text}",
        lambda dims: scalar.spell("each", dims=dims),
        lambda rng, count: scalar.draw(rng, (count, arms)),
        lambda x, rng: scalar.pdf(x).prod(axis=1),
        exchangeable=True,
    )


def independent(rng, arms, centre):
    effect = an_effect(rng)
    shifted = mapped(
        f"{centre} + {{}}",
        effect,
        lambda x: centre + x,
        lambda x: centre + x,
        lambda x: effect.pdf(x - centre),
    )
    bimodal = normal_mixture(0.5, [centre, round(centre + 0.8, 1)], [between(rng, 0.02, 0.3), 0.5])
    return each_from("independent", pick(rng, shifted, bimodal, a_location(rng, centre)), arms)


def hierarchy(rng, arms, centre):
    mean, spread, centred = a_location(rng, centre), a_spread(rng), pick(rng, True, False)
    kind, extra = pick(rng, ("Normal", {}), ("Normal", {}), ("StudentT", {"nu": pick(rng, 3, 5)}))
    unit = named(kind, **extra, mu=0, sigma=1)

    def spell(dims):
        mu, tau = mean.spell("mu"), spread.spell("tau")
        if centred:
            return getattr(pm, kind)("theta", **extra, mu=mu, sigma=tau, dims=dims)
        return mu + tau * unit.spell("z", dims=dims)

    def draw(rng, count):
        tau = spread.draw(rng, (count, 1))
        return mean.draw(rng, (count, 1)) + tau * unit.draw(rng, (count, arms))

    def density(x, rng):
        # The mean is proposed about a random arm, which keeps up with a narrow spread.
        tau = stratified(spread, rng, len(x))
        about = x[np.arange(len(x)), rng.integers(arms, size=tau.shape)]
        mu = about - tau * unit.draw(rng, tau.shape)
        each = unit.pdf((x.T[:, None] - mu) / tau) / tau
        return (mean.pdf(mu) * each.prod(axis=0) / each.mean(axis=0)).mean(axis=0)

    text = f"{mean.text} + {spread.text} * {unit.text}, {'' if centred else 'non-'}centred"
    return Block("hierarchy", text, spell, draw, density, exchangeable=True)


def lifts(rng, arms, centre):
    base, lift = a_location(rng, centre), an_effect(rng)
    form = pick(rng, "concatenate", "where", "cumsum")

    def spell(dims):
        control = base.spell("base")
        if form == "where":
            treated = control + lift.spell("lift", dims=dims)
            return pm.math.where(np.arange(arms) == 0, control, treated)
        steps = lift.spell("lift", shape=arms - 1)
        if form == "cumsum":
            return pm.math.concatenate([control[None], steps]).cumsum()
        return pm.math.concatenate([control[None], control + steps])

    def draw(rng, count):
        control, steps = base.draw(rng, (count, 1)), lift.draw(rng, (count, arms - 1))
        return np.hstack([control, control + (steps.cumsum(axis=1) if form == "cumsum" else steps)])

    def density(x, rng):
        steps = np.diff(x) if form == "cumsum" else x[:, 1:] - x[:, :1]
        return base.pdf(x[:, 0]) * lift.pdf(steps).prod(axis=1)

    return Block("lifts", f"base {base.text}, lifts {lift.text} by {form}", spell, draw, density)


def zero_sum(rng, arms, centre):
    mean, size = a_location(rng, centre), between(rng, 0.15, 0.8)
    fixed = Scalar(str(size), lambda name: size, lambda rng, shape: np.full(shape, size))
    spread = pick(rng, fixed, a_spread(rng))

    def spell(dims):
        return mean.spell("mu") + pm.ZeroSumNormal("effect", sigma=spread.spell("tau"), dims=dims)

    def draw(rng, count):
        z = rng.normal(size=(count, arms))
        z -= z.mean(axis=1, keepdims=True)
        return mean.draw(rng, (count, 1)) + spread.draw(rng, (count, 1)) * z

    def density(x, rng):
        variance = stratified(spread, rng, len(x)) ** 2
        across = np.exp(-arms * x.var(axis=1) / (2 * variance))
        across /= (2 * np.pi * variance) ** ((arms - 1) / 2)
        return mean.pdf(x.mean(axis=1)) / np.sqrt(arms) * across.mean(axis=0)

    text = f"{mean.text} + ZeroSumNormal({spread.text})"
    return Block("zero-sum", text, spell, draw, density, exchangeable=True)


def matrix_product(rng, arms, centre):
    """An intercept and contrasts: as many as arms, fewer (a singular prior), or more."""
    columns = max(1, arms - 1 + pick(rng, 0, 0, 0, 0, 0, -1, 1, 1))
    full = np.zeros((arms, 1))
    while np.linalg.matrix_rank(full) < min(arms, columns + 1):
        matrix = rng.choice([-1, -0.5, 0, 0.5, 1], (arms, columns))
        full = np.column_stack([np.ones(arms), matrix])
    base, effect = a_location(rng, centre), an_effect(rng)

    def spell(dims):
        return base.spell("base") + pm.math.dot(matrix, effect.spell("beta", shape=columns))

    def draw(rng, count):
        return base.draw(rng, (count, 1)) + effect.draw(rng, (count, columns)) @ matrix.T

    def density(x, rng):
        if columns + 1 < arms:
            return np.zeros(len(x))
        beta = np.linalg.solve(full, x.T)
        return base.pdf(beta[0]) * effect.pdf(beta[1:]).prod(axis=0) / abs(np.linalg.det(full))

    text = f"{base.text} + {matrix.tolist()} @ {effect.text}"
    return Block("matrix", text, spell, draw, density if columns < arms else None)


def shared_and_own(rng, arms, centre):
    """A shared level joined to each arm's own effect, with or without a shared scale."""
    level, effect, spread = a_location(rng, centre), an_effect(rng), a_spread(rng)
    own, local = a_location(rng, centre), named("HalfCauchy", beta=1)
    form = pick(rng, "sum", "sum", "maximum", "horseshoe")

    def spell(dims):
        mu = level.spell("mu")
        if form == "sum":
            return mu + effect.spell("effect", dims=dims)
        if form == "maximum":
            return pm.math.maximum(mu, own.spell("own", dims=dims))
        scale = spread.spell("tau") * local.spell("local", dims=dims)
        return mu + scale * pm.Normal("z", dims=dims)

    def draw(rng, count):
        mu, shape = level.draw(rng, (count, 1)), (count, arms)
        if form == "sum":
            return mu + effect.draw(rng, shape)
        if form == "maximum":
            return np.maximum(mu, own.draw(rng, shape))
        return mu + spread.draw(rng, (count, 1)) * local.draw(rng, shape) * rng.normal(size=shape)

    text = {
        "sum": f"{level.text} + each {effect.text}",
        "maximum": f"maximum({level.text}, each {own.text})",
        "horseshoe": f"{level.text} + horseshoe with global scale {spread.text}",
    }[form]
    return Block("shared and own", text, spell, draw, exchangeable=True)


def ordered(rng, arms, centre):
    # Restricting an exchangeable vector to increasing order is the same as sorting it.
    scalar = a_location(rng, centre)
    settings = {
        "transform": pm.distributions.transforms.ordered,
        "initval": centre + np.linspace(-0.5, 0.5, arms),
    }
    return replace(
        in_order(each_from("ordered", scalar, arms), arms),
        kind="ordered",
        text=f"each {scalar.text} with the ordered transform",
        spell=lambda dims: scalar.spell("each", dims=dims, **settings),
    )


# Vectors of rates


def rate_hierarchy(rng, arms, family, rate):
    """Betas or Gammas with a shared mean and concentration."""
    is_beta, link = family == "bernoulli", LINKS[family][0]
    weight = pick(rng, 2, 4, 10)
    mean = a_rate(family, rate, weight)
    concentration = pick(
        rng,
        named("Pareto", alpha=pick(rng, 0.5, 1.5), m=pick(rng, 1, 5)),
        named("LogNormal", mu=pick(rng, 2, 3), sigma=1),
        named("Gamma", alpha=pick(rng, 1, 2), beta=pick(rng, 0.01, 0.1)),
        named("HalfCauchy", beta=20),
    )
    kind = "Beta" if is_beta else "Gamma"

    def shapes(m, k):
        return (m * k, (1 - m) * k) if is_beta else (k, k / m)

    def spell(dims):
        parameters = shapes(mean.spell("mean"), concentration.spell("concentration"))
        return getattr(pm, kind)("theta", *parameters, dims=dims)

    def draw(rng, count):
        a, b = shapes(mean.draw(rng, (count, 1)), concentration.draw(rng, (count, 1)))
        if is_beta:
            return rng.beta(a.clip(1e-100), b.clip(1e-100), (count, arms))
        return rng.gamma(a, 1 / b, (count, arms))

    def density(x, rng):
        # The mean is proposed on the link's scale, about as wide as the arms leave it.
        k, average = stratified(concentration, rng, len(x)), x.mean(axis=1)
        width = (1 + arms * k * (average * (1 - average) if is_beta else 1)) ** -0.5
        step = rng.standard_t(4, k.shape)
        m = link.numeric(link.inverse(average) + width * step)
        proposal = stats.t.pdf(step, 4) / width * link.inverse_slope(m)
        each = SCIPY[kind](*shapes(m, k)).logpdf(x.T[:, None])
        return np.nan_to_num(mean.pdf(m) * np.exp(each.sum(axis=0)) / proposal).mean(axis=0)

    text = f"{kind}s of mean {mean.text} and concentration {concentration.text}"
    return Block("rate hierarchy", text, spell, draw, density, exchangeable=True)


def a_rate(family, rate, weight):
    if family == "bernoulli":
        return named("Beta", alpha=round(rate * weight, 2), beta=round((1 - rate) * weight, 2))
    return named("Gamma", alpha=weight, beta=round(weight / rate, 2))


def dirichlet(rng, arms, family, rate):
    """Increasing rates from a Dirichlet's steps, or a Poisson total split into shares."""
    alpha = rng.choice([0.5, 1, 2, 4, 8], arms + (family == "bernoulli"))

    def pdf(shares):
        logs = special.xlogy(alpha - 1, shares).sum(axis=1) - special.gammaln(alpha).sum()
        return np.where((shares > 0).all(axis=1), np.exp(logs + special.gammaln(alpha.sum())), 0)

    if family == "bernoulli":
        return Block(
            "dirichlet",
            f"cumsum of Dirichlet({alpha.tolist()})",
            lambda dims: pm.Dirichlet("steps", alpha).cumsum()[:arms],
            lambda rng, count: rng.dirichlet(alpha, count).cumsum(axis=1)[:, :arms],
            lambda x, rng: pdf(np.diff(x, prepend=0, append=1)),
        )
    total = named("LogNormal", mu=round(np.log(rate * arms), 1), sigma=0.5)

    def density(x, rng):
        sums = x.sum(axis=1)
        return total.pdf(sums) * pdf(x / sums[:, None]) / sums ** (arms - 1)

    return Block(
        "dirichlet",
        f"{total.text} * Dirichlet({alpha.tolist()})",
        lambda dims: total.spell("total") * pm.Dirichlet("shares", alpha, dims=dims),
        lambda rng, count: total.draw(rng, (count, 1)) * rng.dirichlet(alpha, count),
        density,
    )


def relative_rates(rng, arms, family, rate):
    """A control's rate, and the others' as multiples that keep to the range."""
    base = a_rate(family, rate, pick(rng, 2, 5, 20))
    if family == "bernoulli":
        ratio = named("Beta", alpha=pick(rng, 2, 5, 20), beta=pick(rng, 0.5, 1, 2))
    else:
        lift = an_effect(rng)
        ratio = mapped("exp({})", lift, pt.exp, np.exp, lambda x: lift.pdf(np.log(x)) / x)

    def spell(dims):
        control = base.spell("base")
        return pm.math.concatenate([control[None], control * ratio.spell("ratio", shape=arms - 1)])

    def draw(rng, count):
        control = base.draw(rng, (count, 1))
        return np.hstack([control, control * ratio.draw(rng, (count, arms - 1))])

    def density(x, rng):
        return base.pdf(x[:, 0]) * (ratio.pdf(x[:, 1:] / x[:, :1]) / x[:, :1]).prod(axis=1)

    return Block("relative rates", f"base {base.text}, ratios {ratio.text}", spell, draw, density)


def independent_rates(rng, arms, family, rate):
    scalar = a_rate(family, rate, pick(rng, 0.2, 1, 5, 30))
    if family == "bernoulli" and rng.random() < 0.5:
        odds = a_rate("poisson", rate / (1 - rate), pick(rng, 2, 5))

        def share(x):
            return x / (1 + x)

        scalar = mapped(
            "with odds {}", odds, share, share, lambda x: odds.pdf(x / (1 - x)) / (1 - x) ** 2
        )
    return each_from("independent", scalar, arms)


# Operations on blocks


class Link(NamedTuple):
    text: str
    symbolic: Callable
    numeric: Callable
    inverse: Callable
    inverse_slope: Callable


IDENTITY = Link("", lambda z: z, lambda z: z, lambda x: x, np.ones_like)
LINKS = {
    "bernoulli": [
        Link("sigmoid", pm.math.sigmoid, special.expit, special.logit, lambda x: 1 / (x * (1 - x))),
        Link(
            "invprobit",
            pm.math.invprobit,
            special.ndtr,
            special.ndtri,
            lambda x: 1 / stats.norm.pdf(special.ndtri(x)),
        ),
    ],
    "poisson": [
        Link("exp", pm.math.exp, np.exp, np.log, np.reciprocal),
        Link(
            "softplus",
            pt.softplus,
            lambda z: np.logaddexp(0, z),
            lambda x: x + np.log(-np.expm1(-x)),
            lambda x: -1 / np.expm1(-x),
        ),
    ],
    "gaussian": [
        IDENTITY,
        Link(
            "100 + 15 * ",
            lambda z: 100 + 15 * z,
            lambda z: 100 + 15 * z,
            lambda x: (x - 100) / 15,
            lambda x: np.full_like(x, 1 / 15),
        ),
    ],
}


def linked(block, link):
    def density(x, rng):
        return block.density(link.inverse(x), rng) * link.inverse_slope(x).prod(axis=1)

    return replace(
        block,
        text=f"{link.text}({block.text})" if link.text else block.text,
        spell=lambda dims: link.symbolic(block.spell(dims)),
        draw=lambda rng, count: link.numeric(block.draw(rng, count)),
        density=block.density and density,
    )


def in_order(block, arms):
    def density(x, rng):
        return math.factorial(arms) * (np.diff(x) > 0).all(axis=1) * block.density(x, rng)

    return Block(
        f"{block.kind} + sort",
        f"sort({block.text})",
        lambda dims: pt.sort(block.spell(dims)),
        lambda rng, count: np.sort(block.draw(rng, count)),
        block.density and density,
    )


def floored(block, floor):
    return Block(
        f"{block.kind} + floor",
        f"maximum({block.text}, {floor})",
        lambda dims: pm.math.maximum(block.spell(dims), floor),
        lambda rng, count: np.maximum(block.draw(rng, count), floor),
        block.density and (lambda x, rng: (x > floor).all(axis=1) * block.density(x, rng)),
    )


def either(first, second, share):
    """One of two priors, chosen by an indicator."""

    def spell(dims):
        with pm.Model("first"):
            one = first.spell(dims)
        with pm.Model("second"):
            other = second.spell(dims)
        return pm.math.where(pm.Bernoulli("which", share), one, other)

    def draw(rng, count):
        chosen = rng.random((count, 1)) < share
        return np.where(chosen, first.draw(rng, count), second.draw(rng, count))

    def density(x, rng):
        return share * first.density(x, rng) + (1 - share) * second.density(x, rng)

    text = f"where(Bernoulli({share}), [{first.text}], [{second.text}])"
    return Block(
        f"{first.kind} + either", text, spell, draw, first.density and second.density and density
    )


def penalised(rng, block, unit):
    """A Potential on the parameters, whose differences are of about the size `unit`."""
    size = between(rng, 0.3 * unit, 2 * unit)
    # Each is written once for both libraries, with arms on the first axis.
    text, penalty = pick(
        rng,
        ("rough", lambda x, where: -(((x[1:] - x[:-1]) / size) ** 2).sum(axis=0) / 2),
        ("fused", lambda x, where: -abs(x[1:] - x[:-1]).sum(axis=0) / size),
        ("last below first", lambda x, where: where(x[-1] >= x[0], 0.0, -np.inf)),
        ("first is best", lambda x, where: where(x[0] > x[1:].max(axis=0), -2.0, 0.0)),
    )

    def spell(dims):
        theta = block.spell(dims)
        pm.Potential("penalty", penalty(theta, pm.math.where))
        return theta

    return replace(
        block,
        kind=f"{block.kind} + potential",
        text=f"{block.text}, Potential against '{text}' ({size})",
        spell=spell,
        log_potential=lambda x: penalty(x.T, np.where),
    )


ON_THE_LINE = (
    *(hierarchy, lifts) * 3,
    *(shared_and_own, matrix_product) * 2,
    independent,
    zero_sum,
    ordered,
)
ON_RATES = (*(rate_hierarchy,) * 2, dirichlet, relative_rates, independent_rates)


def compose(rng, arms, family, scale):
    """Return a prior, the link on whose scale its ridges are straight, and its unit."""
    low, high = {"bernoulli": (-1.5, 0.5), "poisson": (-0.5, 1.5), "gaussian": (-1, 1)}[family]
    centre = round(rng.uniform(low, high), 1)
    link = IDENTITY if scale == "natural" else LINKS[family][int(rng.random() < 0.2)]
    on_rates = scale == "mean" and family != "gaussian" and rng.random() < 0.45
    if on_rates:
        link = LINKS[family][0]

    def part():
        if on_rates:
            return pick(rng, *ON_RATES)(rng, arms, family, link.numeric(centre))
        return linked(pick(rng, *ON_THE_LINE)(rng, arms, centre), link)

    block, unit = part(), float(link.numeric(centre + 0.5) - link.numeric(centre - 0.5))
    # The ordered transform weights the whole model, which would change an indicator's odds.
    if rng.random() < 0.1 and "ordered" not in (block.kind, (other := part()).kind):
        block = either(block, other, pick(rng, 0.2, 0.5, 0.8))
    if block.exchangeable and rng.random() < 0.12:
        block = in_order(block, arms)
    if rng.random() < 0.06:
        block = floored(block, round(float(link.numeric(centre - 0.55)), 2))
    if rng.random() < 0.14:
        block = penalised(rng, block, unit)
    return block, link, unit


# Logs


@dataclass(frozen=True)
class Data:
    family: str
    scale: str
    pulls: np.ndarray
    totals: np.ndarray
    sigma: float | None = None

    def normal(self):
        """The representative normal's means and standard deviations."""
        mean = self.totals / self.pulls
        if self.family == "gaussian":
            return mean, self.sigma / np.sqrt(self.pulls)
        variance = mean * (1 - mean) if self.family == "bernoulli" else mean
        if self.scale == "mean":
            return mean, np.sqrt(variance / self.pulls)
        return LINKS[self.family][0].inverse(mean), 1 / np.sqrt(variance * self.pulls)

    def log_likelihood(self, x):
        if self.family == "gaussian":
            return -((x - self.totals / self.pulls) ** 2) @ self.pulls / (2 * self.sigma**2)
        mean = x if self.scale == "mean" else LINKS[self.family][0].numeric(x)
        if self.family == "poisson":
            return np.log(mean) @ self.totals - mean @ self.pulls
        return np.log(mean) @ self.totals + np.log1p(-mean) @ (self.pulls - self.totals)


def weights_of(block, data, x):
    """Likelihood over its maximum, times any Potential; 0 out of range and after an overflow."""
    logs = data.log_likelihood(x) - data.log_likelihood(data.normal()[0]) + block.log_potential(x)
    return np.nan_to_num(np.exp(logs))


def efficiency(weights):
    return np.nan_to_num(weights.mean() ** 2 / (weights**2).mean())


def simulate(rng, block, family, scale, unit):
    """The longest of some ever shorter logs that leaves the prior's draws effective, or None."""
    pilot = block.draw(rng, 10_000)
    arms = pilot.shape[1]
    sigma = between(rng, unit, 4 * unit) if family == "gaussian" else None
    for typical in np.geomspace(between(rng, 60, 600), 4, 12):
        truth = pilot[rng.integers(len(pilot))]
        if rng.random() < 0.3:  # Some truths lie off the prior's ridges.
            truth = truth + rng.normal(0, 0.2 * unit, arms)
        mean = truth if scale == "mean" else LINKS[family][0].numeric(truth)
        low, high = {"bernoulli": (0, 1), "poisson": (0, 1e3), "gaussian": (-1e3, 1e3)}[family]
        if not ((low < mean) & (mean < high)).all():
            continue
        pulls = np.ceil(typical * rng.uniform(0.5, 1.5, arms)).astype(int)
        if family == "gaussian":
            totals = rng.normal(pulls * mean, sigma * np.sqrt(pulls)).round(2)
        elif family == "poisson":
            totals = rng.poisson(pulls * mean).clip(1)
        else:
            totals = rng.binomial(pulls, mean).clip(1, pulls - 1)
        data = Data(family, scale, pulls, totals, sigma)
        if efficiency(weights_of(block, data, pilot)) >= LEAST_EFFICIENCY:
            return data
    return None


# The oracle


class Estimate(NamedTuple):
    value: float
    se: float


def weighted_share(inside, weights):
    share = weights @ inside / weights.sum()
    return Estimate(share, np.linalg.norm(weights * (inside - share)) / weights.sum())


class Oracle:
    """The posterior as the prior's draws weighted by the likelihood."""

    @np.errstate(all="ignore")
    def __init__(self, rng, block, data, link=IDENTITY):
        self.block, self.data, self.link = block, data, link
        self.mle, self.sd = data.normal()
        draws, weights, total, squares = [], [], 0.0, 0.0
        while not squares or total**2 / squares < EFFECTIVE_DRAWS:
            x = block.draw(rng, BATCH)
            weight = weights_of(block, data, x)
            total, squares = total + weight.sum(), squares + weight @ weight
            # Russian roulette drops most light draws, without bias.
            least = 0.3 * squares / total
            kept = rng.random(BATCH) * least < weight
            draws.append(x[kept])
            weights.append(np.maximum(weight[kept], least))
        count = BATCH * len(draws)
        self.draws, self.weights = np.concatenate(draws), np.concatenate(weights)
        self.normaliser = Estimate(total / count, np.sqrt(squares - total**2 / count) / count)
        self.lower_bound = self._lower_bound(rng)
        self.tv, self.tv_bias = self._two_sided(rng) if block.density else (None, None)
        if self.tv_bias and self.tv_bias > self.tv.se:
            self.tv, self.tv_bias = self._two_sided(rng, repeats=4)

    def cdf(self, arm, value):
        """The posterior probability that an arm's parameter is at most `value`."""
        return weighted_share(self.draws[:, arm] <= value, self.weights)

    def admits_quantile(self, arm, level, value, error=0.0):
        """Whether a quantile at `level` may lie within `error` of `value`, atoms included."""
        error += 1e-6 * self.sd[arm]  # An atom's position is subject to rounding.
        below, above = self.cdf(arm, value - error), self.cdf(arm, value + error)
        return bool(
            np.isfinite(value)
            and below.value - STANDARD_ERRORS * below.se <= level
            and level <= above.value + STANDARD_ERRORS * above.se
        )

    def admits_tv(self, value, error=0.0):
        if self.tv is None:
            return bool(
                value + error >= self.lower_bound.value - STANDARD_ERRORS * self.lower_bound.se
            )
        return bool(
            abs(value - self.tv.value) <= error + self.tv_bias + STANDARD_ERRORS * self.tv.se + 1e-9
        )

    def _log_normal(self, x):
        return stats.norm.logpdf(x, self.mle, self.sd).sum(axis=1)

    def _two_sided(self, rng, repeats=1, replicates=8):
        """E_q (1 − πL / (Zq))₊, and a bound on its bias from the noise in π.

        With two unbiased estimates of the ratio, their mean overstates TV, by Jensen's inequality.
        Choosing the event by one and measuring it by the other understates it.
        """
        found = []
        for _ in range(replicates):
            cube = stats.qmc.Sobol(len(self.mle), seed=rng).random(1024)
            x = self.mle + self.sd * special.ndtri(cube + 2.0**-31)
            factor = weights_of(self.block, self.data, x) / np.exp(self._log_normal(x))
            live = factor > 0
            ratios = np.zeros((2, len(x)))
            for ratio in ratios:
                densities = [self.block.density(x[live], rng) for _ in range(repeats)]
                ratio[live] = np.mean(densities, axis=0) * factor[live]
            ratios /= self.normaliser.value
            mean = ratios.mean(axis=0)
            upper, lower = (1 - mean).clip(0).mean(), ((ratios < 1) * (1 - ratios[::-1])).mean()
            slope = np.where(mean < 1, mean, 0).mean()  # of TV in log Z
            found.append([(upper + lower) / 2, (upper - lower) / 2, slope])
        value, bias, slope = np.mean(found, axis=0)
        noise = np.std(found, axis=0, ddof=1)[0] / np.sqrt(replicates)
        from_normaliser = slope * self.normaliser.se / self.normaliser.value
        return Estimate(value, np.hypot(noise, from_normaliser)), max(bias, 0.0)

    def _features(self, x, training):
        """Directions in which ridges, atoms and funnels show, with each ridge at 0."""
        z = np.nan_to_num(self.link.inverse(x), nan=-50).clip(-1e6, 1e6).T
        centred = z - z[:, training].mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(np.cov(centred[:, training]))[1]
        gaps = [a - b for a, b in combinations(z, 2)]
        shape = np.nan_to_num(self.data.log_likelihood(x) - self._log_normal(x), nan=-1e9)
        summaries = [z.std(axis=0), np.abs(gaps).min(axis=0), np.diff(z, axis=0).min(axis=0)]
        return [*gaps, *summaries, *z, *(axes.T @ centred), z.mean(axis=0), z.min(axis=0), shape]

    def _lower_bound(self, rng):
        """P(A) − Q(A), for an event A chosen on some draws and measured on the others.

        A is where an additive logistic classifier, of features binned at many scales, prefers P.
        """
        chosen, measured = min(len(self.draws) // 2, 30_000), 50_000
        normal = rng.normal(self.mle, self.sd, (chosen + measured, len(self.mle)))
        x = np.vstack([self.draws[:chosen], normal, self.draws[chosen:]])
        label = np.repeat([1.0, 0.0], chosen)
        weight = np.r_[self.weights[:chosen] / self.weights[:chosen].mean(), np.ones(chosen)]
        near_zero = np.outer([-1, 1], np.logspace(-9, -1.5, 16)).ravel()
        bins = []
        for feature in self._features(x, slice(chosen)):
            edges = np.sort(feature[: 2 * chosen])[chosen // 16 :: chosen // 16]
            atoms = edges[1:][np.diff(edges) < 1e-10]
            edges = np.unique(np.r_[edges - 1e-10, atoms + 1e-10, near_zero])
            bins.append(edges.searchsorted(feature))
        tables, score = np.zeros((len(bins), 128)), np.zeros(2 * chosen)
        for _ in range(4):
            for table, index in zip(tables, bins, strict=True):
                index, fitted = index[: 2 * chosen], 1 / (1 + np.exp(-score))
                gradient = np.bincount(index, weight * (label - fitted), len(table))
                curvature = np.bincount(index, weight * fitted * (1 - fitted), len(table))
                step = (gradient / (curvature + 5)).clip(-2, 2)
                table += step
                score += step[index]
        event = (
            sum(table[index[2 * chosen :]] for table, index in zip(tables, bins, strict=True)) > 0
        )
        q = weighted_share(event[:measured], np.ones(measured))
        p = weighted_share(event[measured:], self.weights[chosen:])
        # One draw's share stands in for the error where no draw fell on the wrong side.
        return Estimate(p.value - q.value, math.hypot(p.se, q.se, 1 / measured))


@dataclass
class Problem:
    seed: int
    block: Block
    data: Data
    link: Link

    @property
    def kind(self):
        return self.block.kind

    @property
    def scale(self):
        return self.data.scale

    @property
    def description(self):
        data = self.data
        sigma = f", σ {data.sigma}" if data.sigma else ""
        return (
            f"{self.block.text}; {data.family}{sigma}, {data.scale} scale, "
            f"totals {data.totals.tolist()} of {data.pulls.tolist()}"
        )

    @cached_property
    def log(self):
        return bandit(self.data.pulls, self.data.totals, self.data.family, sigma=self.data.sigma)

    @cached_property
    def oracle(self):
        return Oracle(np.random.default_rng([self.seed, 1]), self.block, self.data, self.link)

    @property
    def prior(self):
        spell = self.block.spell

        def prior(dims):
            return spell(dims)

        return prior


@np.errstate(all="ignore")
def problem(seed):
    rng = np.random.default_rng([seed, 0])
    arms = pick(rng, 2, 2, 3, 3, 3, 4, 5)
    family = pick(rng, "bernoulli", "bernoulli", "poisson", "gaussian")
    scale = "natural" if family != "gaussian" and rng.random() < 0.3 else "mean"
    while True:
        block, link, unit = compose(rng, arms, family, scale)
        if data := simulate(rng, block, family, scale, unit):
            return Problem(seed, block, data, link)


# The package against the oracle


@dataclass
class Record:
    seed: int
    kind: str
    two_sided: bool
    tv: float = np.nan
    tv_error: float = np.nan
    method: str = ""
    tv_holds: bool = False
    ends_hold: bool = False
    precise: bool = False
    wrong_ends: str = ""
    refusal: str = ""
    raw_error: str = ""
    seconds: float = np.nan

    @property
    def holds(self):
        return self.tv_holds and self.ends_hold


def wrong_ends(table, oracle):
    errors = table.get("credible_error", 0 * table["estimate"]).fillna(0)
    for arm in range(len(oracle.mle)):
        for column, level in LEVELS.items():
            end, error = table[column].iloc[arm], errors.iloc[arm]
            if not oracle.admits_quantile(arm, level, end, error):
                cdf = oracle.cdf(arm, end)
                yield (
                    f"arm {arm} {column} {end:.5g} ± {error:.2g} "
                    f"has CDF {cdf.value:.4f} (se {cdf.se:.4f})"
                )


def judge(problem):
    """Run `washout` and `intervals` on a problem, and compare them with its oracle."""
    oracle, log, table = problem.oracle, problem.log, None
    record = Record(problem.seed, problem.kind, two_sided=oracle.tv is not None)
    settings = {"scale": problem.scale, "random_seed": problem.seed}
    start = time.process_time()
    try:
        check = bvm.washout(log, problem.prior, **settings)
        record.tv, record.tv_error, record.method = check.tv, check.tv_error, check.method
        table = bvm.intervals(log, problem.prior, **settings)
    except bvm.InputError as error:
        record.refusal = repr(error)
    except Exception as error:
        record.raw_error = repr(error)
    record.seconds = time.process_time() - start
    record.tv_holds = oracle.admits_tv(record.tv, record.tv_error)
    record.precise = bool(record.tv_error <= 0.01)
    if table is not None:
        record.wrong_ends = ", ".join(wrong_ends(table, oracle))
        record.ends_hold = not record.wrong_ends
    return record
