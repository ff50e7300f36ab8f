"""A q-Gamma fit against SciPy's fit of the same distribution, with its location fixed at zero."""

from functools import partial

from scipy import stats

from smogcast.models.qgamma.distribution import fit


def generate_cases():
    for size in (1_000, 8_760, 200_000):
        values = stats.betaprime(3, 6, scale=40).rvs(size, random_state=size)

        def check_likelihood(ours, peer, values=values):
            return ours.logpdf(values).sum() > stats.betaprime.logpdf(values, *peer).sum() - 0.01

        ours, peer = partial(fit, values), partial(stats.betaprime.fit, values, floc=0)
        yield f"q-Gamma fit, {size:,} values", ours, peer, check_likelihood, 5
