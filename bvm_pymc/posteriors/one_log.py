"""Choose the method of comparison from the structure of the prior and the design."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial

import numpy as np
from scipy import linalg

from bvm_pymc.errors import PriorError
from bvm_pymc.families import Range
from bvm_pymc.integration.bridge import bridge
from bvm_pymc.integration.grid import MAX_DIMENSIONS, Unresolved
from bvm_pymc.integration.mixture import Mixture
from bvm_pymc.integration.points import GROUPS
from bvm_pymc.likelihood import ArmLikelihoods, LogLikelihood, log_likelihood
from bvm_pymc.posteriors.base import Comparison, Draws, NothingMeasured
from bvm_pymc.posteriors.data import Data
from bvm_pymc.posteriors.density import one_log as joint
from bvm_pymc.posteriors.estimable import DependentContrasts
from bvm_pymc.posteriors.estimated import drawn_prior
from bvm_pymc.posteriors.hierarchical.one_log import SharedHyperparameters
from bvm_pymc.posteriors.independent.one_log import FLAT, POSTERIOR, IndependentArms
from bvm_pymc.posteriors.laws import Law, Normals, independent_prior
from bvm_pymc.posteriors.normal.collapsed import CollapsedNormal
from bvm_pymc.posteriors.normal.enumerated import MAX_PATTERNS, EnumeratedMixture
from bvm_pymc.posteriors.normal.one_log import TwoNormals
from bvm_pymc.posteriors.one_sigma.one_log import SharedSigma
from bvm_pymc.posteriors.own_inputs import GeneralPosterior
from bvm_pymc.posteriors.propriety import (
    has_run_away,
    improper_posterior,
    require_integrable,
    require_proper_scales,
)
from bvm_pymc.posteriors.references import NormalReference, StudentReference
from bvm_pymc.posteriors.sampled import DrawsOnly, ExactShape, SampledComparison
from bvm_pymc.posteriors.student_shape import StudentShape
from bvm_pymc.priors.forms import Prior
from bvm_pymc.priors.gaussian_form import GaussianForm
from bvm_pymc.priors.latent import Latents
from bvm_pymc.priors.marginals import Marginals
from bvm_pymc.priors.normal import normal_mixture_prior, normal_prior
from bvm_pymc.priors.structure import Structure, independent_marginals, structure_of
from bvm_pymc.priors.support import require_within_range
from bvm_pymc.priors.tame import has_tame_draws
from bvm_pymc.support.arrays import Floats, Ints
from bvm_pymc.support.threads import one_blas_thread
from bvm_pymc.tv.sampled import Density

type Seed = int | np.random.Generator | None

#: Beyond this many parameters, only posteriors that factor over arms can be integrated.
MAX_COUPLED = 300
_MOST_COLLAPSED_ARMS, _MOST_SAMPLED_SCALES = 100, 20
_DRAWS = 2048


def compare(data: Data, prior: Prior, random_seed: Seed = 0, rough: bool = False) -> Comparison:
    """Return the most accurate comparison that this prior and design allow.

    With `rough`, independent arms are compared more quickly, and their errors are wider.
    """
    design = data.design
    require_within_range(prior, data.scale)
    if design.factors_by_arm and (marginals := _marginals(data, prior)):
        return IndependentArms(data, marginals, rough)
    if design.sigma_is_known and (normal := normal_prior(prior)):
        return TwoNormals(data, normal)
    found = (
        _sampled(data, prior, random_seed) if len(data.measured) else NothingMeasured(design.size)
    )
    found.of_dependent = DependentContrasts(
        data, partial(posterior_draws, data, prior, random_seed)
    )
    return found


def _sampled(data: Data, prior: Prior, random_seed: Seed) -> Comparison:
    design = data.design
    by_arm, known_sigma = design.factors_by_arm, design.sigma_is_known
    rng = np.random.default_rng(random_seed)
    posterior = posterior_density(data.without_unbounded(), prior, data.measured, rng)
    reference = NormalReference.of(data)
    shape: ExactShape | None = None
    flat: Density | None = reference
    if not known_sigma and by_arm:
        shape = arms = IndependentArms(data, None)
        flat = arms.density(FLAT, data.measured)
    elif not known_sigma:
        flat = StudentReference(data, reference)
        shape = StudentShape(flat, data.measured, design.size)
    law = partial(_prior_law, data, prior)
    return SampledComparison(
        posterior, reference, flat, data.measured, design.size, rng, law, shape
    )


def posterior_draws(data: Data, prior: Prior, random_seed: Seed) -> Draws:
    """Return draws of the parameters that have a posterior, with a normal or without."""
    rng = np.random.default_rng(random_seed)
    posterior = posterior_density(data.without_unbounded(), prior, data.with_posterior, rng)
    groups = [posterior.draw_for_marginals(group, _DRAWS, rng) for group in range(GROUPS)]
    return Draws(np.stack(groups), posterior.draw_error)


def _prior_law(data: Data, prior: Prior, kept: Ints) -> Law | None:
    within = data.design.family.range(data.scale)
    if marginals := _marginals(data, prior):
        return independent_prior(marginals, kept, within)
    if normal := normal_prior(prior):
        return Normals.of_blocks(*normal, kept)
    return drawn_prior(structure_of(prior).latent, within, kept)


@one_blas_thread()
def posterior_density(data: Data, prior: Prior, kept: Ints, rng: np.random.Generator) -> Density:
    """Return the posterior of the kept parameters, by the first method that applies."""
    design, marginals = data.design, _marginals(data, prior)
    if design.is_bandit and marginals:
        if design.sigma_is_pooled:
            with suppress(Unresolved):
                return SharedSigma(data, marginals, kept)
        elif density := IndependentArms(data, marginals).density(POSTERIOR, kept):
            return density
    if design.sigma_is_known and data.normal.exists.all():
        mixture = normal_mixture_prior(prior)
        if mixture and mixture.weights.shape[1] ** design.size <= MAX_PATTERNS:
            return EnumeratedMixture(data, mixture)
    structure = structure_of(prior)
    likelihood = log_likelihood(design, data.statistics, data.scale)
    guess = cache(
        lambda: where_likelihood_lies(data, lambda: structure.latent.draw_theta(1024, rng))
    )
    if not marginals and structure.needs_own_inputs:
        within = design.family.range(data.scale)
        return _on_own_inputs(likelihood, guess(), structure, within, kept, design.size, rng)
    conditional, closed_form = structure.conditional, _closed_form(data, structure, kept)
    # The closed form is quicker still, unless it has many arms or a σ for each to deal with.
    is_quick = closed_form and _fits_grid(closed_form.hyper) and not design.sigma_is_unknown
    by_arm = design.factors_by_arm
    by_arm &= not (is_quick and design.size <= _MOST_COLLAPSED_ARMS)
    if by_arm and conditional and conditional.is_elementwise and _fits_grid(conditional.hyper):
        if structure.latent.may_be_improper:
            require_proper_scales(conditional, likelihood, guess())
        with suppress(Unresolved):
            return SharedHyperparameters(data, conditional, kept, rng)
    if design.size > MAX_COUPLED:
        raise PriorError(
            f"This prior and design tie {design.size:,} parameters together, and the limit is "
            f"{MAX_COUPLED}. Use independent priors or up to {MAX_DIMENSIONS} shared "
            "hyperparameters on a bandit, or a normal prior with sigma given."
        )
    # Where all the effects may vanish together, the closed form copes better with a few scales.
    has_choice = closed_form and design.size <= _MOST_SAMPLED_SCALES
    stands_out = (np.abs(data.normal.mean) > 5 * data.normal.sd)[kept].any()
    with suppress(Unresolved, np.linalg.LinAlgError):
        if not (is_quick or (has_choice and not stands_out)) and (scales := structure.global_local):
            target = joint.global_local_target(likelihood, guess(), scales, rng)
            posterior = joint.JointPosterior(target, kept, design.size, rng)
            if posterior.error < 0.02 or not has_choice:
                return posterior
    if closed_form:
        with suppress(Unresolved):
            return CollapsedNormal(data, closed_form, kept, rng)
    return sampled_posterior(likelihood, guess(), structure, marginals, kept, design.size, rng)


@one_blas_thread()
def sampled_posterior(
    likelihood: LogLikelihood,
    guess: Mixture,
    structure: Structure,
    marginals: Marginals | None,
    kept: Ints,
    cost: float,
    rng: np.random.Generator,
) -> Density:
    """Return the posterior for any likelihood, which lies roughly where `guess` does."""
    if not marginals and structure.needs_own_inputs:
        return _on_own_inputs(likelihood, guess, structure, (-np.inf, np.inf), kept, cost, rng)
    latent, conditional = structure.latent, structure.conditional
    if conditional:
        target = joint.conditional_target(likelihood, guess, conditional, marginals, rng)
    else:
        target = joint.latent_target(likelihood, latent, rng)
    if latent.may_be_improper:
        require_integrable(target.log_density, target.guess.means[0], target.guess.roots[0].T)
        if conditional:
            require_proper_scales(conditional, likelihood, guess)
    with _found():
        if conditional:
            posterior = joint.JointPosterior(target, kept, cost, rng)
            integral = posterior.integral
        else:
            integral = bridge(target, int(np.clip(2e7 / cost, 3e4, 5e5)), 0.01, rng)
    if latent.may_be_improper and has_run_away(integral, target):
        raise improper_posterior()
    if conditional:
        return posterior
    return DrawsOnly(lambda *request: latent.theta(integral.draw(*request))[:, kept])


def _on_own_inputs(
    likelihood: LogLikelihood,
    guess: Mixture,
    structure: Structure,
    within: Range,
    kept: Ints,
    cost: float,
    rng: np.random.Generator,
) -> Density:
    latent = structure.latent
    # Only a Potential can make it improper, and the probe takes Gamma(0.01, 0.01) for 1/τ itself.
    if latent.potentials and has_tame_draws(latent) and structure.conditional:
        require_proper_scales(structure.conditional, likelihood, guess)
    with _found():
        return GeneralPosterior(structure.inputs, likelihood, guess, within, kept, cost, rng)


@contextmanager
def _found() -> Iterator[None]:
    try:
        yield
    except (Unresolved, np.linalg.LinAlgError) as error:
        raise PriorError(
            "No posterior could be found: the prior has no density where the data point, or the "
            "posterior is improper. Check the prior's hyperparameters, bounds and Potentials."
        ) from error


def _closed_form(data: Data, structure: Structure, kept: Ints) -> GaussianForm | None:
    design = data.design
    if not design.family.has_sigma or design.size > MAX_COUPLED or structure.latent.may_be_improper:
        return None
    form, conditional = structure.gaussian, structure.conditional
    # Indicators are better summed out, where the conditional form can do that.
    if form and form.hyper.is_discrete and conditional and not conditional.hyper.is_discrete:
        return None
    # Too many σ for a grid would be sampled, where the likelihood has them integrated out already.
    sigmas = design.shape[0] if design.sigma_is_unknown and not design.sigma_is_pooled else 0
    if conditional and not conditional.hyper.size and sigmas > MAX_DIMENSIONS:
        return None
    units = np.where(data.normal.exists, data.normal.sd, np.max(data.normal.sd) or 1.0)
    return form if form and form.is_smooth_mixture(kept, units[kept]) else None


def _fits_grid(hyper: Latents) -> bool:
    return hyper.size <= MAX_DIMENSIONS and not hyper.is_discrete


def _marginals(data: Data, prior: Prior) -> Marginals | None:
    return independent_marginals(prior, data.design.family.range(data.scale))


def where_likelihood_lies(data: Data, draw_prior: Callable[[], Floats | None]) -> Mixture:
    """Return a normal around the MLE, as wide as the prior where the data say nothing."""
    normal, design = data.normal, data.design
    if design.factors_by_arm:
        mean, width = ArmLikelihoods.of(design, data.statistics, data.scale).bulk
        root, null = np.diag(width), np.diag(1.0 * (data.statistics.count == 0))
    else:
        mean, root = normal.mean, linalg.block_diag(*normal.root)
        null = linalg.block_diag(*normal.directions.null)
    if null.any():
        draws = draw_prior()
        spread = 1.0 if draws is None else np.diag(joint.robust_guess(draws).roots[0])
        basis = linalg.orth(null)
        if draws is not None:
            mean = mean + basis @ basis.T @ (np.median(draws, axis=0) - mean)
        root = root - basis @ (basis.T @ root)
        root = np.hstack([root, basis * np.linalg.norm(basis.T * spread, axis=1)])
    return Mixture.normal(mean, root)
