"""What a bias surface may look like, and a ridge regression that lets the data weigh each kind of shape."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.surface import KNOTS_PER_WARPED, LOWEST_WARPED, WARP
from trackalt_edge.site_model import ELEVATION_KNOTS, SURFACE_TERMS

_WARPED = LOWEST_WARPED + np.arange(ELEVATION_KNOTS) / KNOTS_PER_WARPED
KNOT_ELEVATION_DEG = np.degrees(np.arcsin(np.clip(WARP * _WARPED / (1 - np.abs(_WARPED)), -1, 1)))
# Positions in `surface.bias_terms`.
POINTING, RANGE, RANGE_SQUARED, OFFSET = [0], [1], [2], [3]
HARMONICS = [[term, term + 1] for term in range(4, SURFACE_TERMS, 2)]
# Ground reflection fades as the beam lifts off the ground, over about a beamwidth.
REFLECTION_FADE_DEG = 2.0
ROUNDS = 12
# A kind of shape that the data pins down less than this (in parameters) is left out.
NEGLIGIBLE = 0.01
CHUNK_ROWS = 4096


@dataclass
class Shapes:
    """Columns of flattened surfaces, in kinds that each share one prior variance."""

    basis: Floats
    kind: Ints


def shapes_for(knots: Floats, coarseness: float = 1.0) -> Shapes:
    """Gaussian bumps along elevation at several widths, over the knots that have data, times each term."""
    low, high = knots.min(), knots.max()

    def bumps(width: float, from_deg: float = -90, to_deg: float = 90, fade_deg: float = np.inf) -> Floats:
        width *= coarseness
        centres = np.arange(low - width, high + 2 * width, width)
        centre_deg = np.interp(centres, np.arange(ELEVATION_KNOTS), KNOT_ELEVATION_DEG)
        inside = (centre_deg >= from_deg) & (centre_deg < to_deg)
        curves = np.exp(-0.5 * ((np.arange(ELEVATION_KNOTS)[:, None] - centres[inside]) / width) ** 2)
        return np.asarray(curves * np.exp(-np.abs(centre_deg[inside]) / fade_deg))

    flat, broad = np.ones((ELEVATION_KNOTS, 1)), bumps(18)
    reflection = bumps(2.8, -1, 2 * REFLECTION_FADE_DEG, REFLECTION_FADE_DEG)
    kinds = [
        (terms, curves) for terms in (POINTING, RANGE, RANGE_SQUARED, OFFSET, *HARMONICS) for curves in (flat, broad)
    ]
    kinds += [(terms, reflection) for terms in (RANGE, *HARMONICS)]
    kinds += [(POINTING, curves) for curves in (bumps(6), bumps(2, to_deg=2), bumps(2, 2, 6), bumps(2, 6, 30))]
    blocks = [np.kron(curves, np.eye(SURFACE_TERMS)[:, terms]) for terms, curves in kinds if curves.size]
    return Shapes(np.hstack(blocks), np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks]))


def design(seen: NDArray[np.void], share: Floats | float = 1.0) -> scipy.sparse.csr_array:
    """The matrix that turns a flattened surface into each sight's height error, as `surface.bias_rad` does."""
    knot = seen["knot"].astype(np.int64)
    above = (seen["knot"] - knot)[:, None]
    terms = seen["bias_terms"] * (share * seen["range_m"])[:, None]
    values = np.hstack([(1 - above) * terms, above * terms]).ravel()
    columns = (knot[:, None] * SURFACE_TERMS + np.arange(2 * SURFACE_TERMS)).ravel()
    starts = np.arange(len(seen) + 1) * 2 * SURFACE_TERMS
    return scipy.sparse.csr_array((values, columns, starts), shape=(len(seen), ELEVATION_KNOTS * SURFACE_TERMS))


class SurfaceRegression:
    """Fits one or more surfaces whose height errors add up, with prior variances from MacKay's evidence updates."""

    def __init__(self, designs: list[scipy.sparse.csr_array], shapes: list[Shapes], spread_rad: float) -> None:
        self._designs, self._shapes = designs, shapes
        first_kinds = np.cumsum([0] + [each.kind.max() + 1 for each in shapes])
        self._kind = np.concatenate([each.kind + first for each, first in zip(shapes, first_kinds, strict=False)])
        self._owner = np.repeat(np.arange(len(shapes)), [len(each.kind) for each in shapes])
        self._prior_var = np.full(first_kinds[-1], (spread_rad / 3) ** 2)
        self._kept = np.ones(len(self._kind), bool)

    def _bases(self) -> list[Floats]:
        return [each.basis[:, self._kept[self._owner == index]] for index, each in enumerate(self._shapes)]

    def fit(self, error_m: Floats, precision: Floats) -> tuple[list[Floats], Floats]:
        """The surfaces and the residuals. Fitting again, with better weights, goes on from the variances so far."""
        bases, size = [np.ascontiguousarray(basis) for basis in self._bases()], np.count_nonzero(self._kept)
        gram, moment, root = np.zeros((size, size)), np.zeros(size), np.sqrt(precision)
        for start in range(0, len(error_m), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            x = (
                np.hstack([each[rows] @ basis for each, basis in zip(self._designs, bases, strict=True)])
                * root[rows, None]
            )
            gram += x.T @ x
            moment += x.T @ (error_m[rows] * root[rows])
        weights = np.zeros(0)
        for _ in range(ROUNDS):
            if not len(moment):
                break
            kind = self._kind[self._kept]
            spread = np.sqrt(self._prior_var[kind])
            factor = scipy.linalg.cholesky(gram * np.outer(spread, spread) + np.eye(len(kind)), check_finite=False)
            inverse = scipy.linalg.lapack.dtrtri(factor)[0]
            weights = spread * (inverse @ (inverse.T @ (spread * moment)))
            pinned = np.bincount(kind, 1 - np.einsum("ij,ij->i", inverse, inverse), len(self._prior_var))
            self._prior_var = np.bincount(kind, weights**2, len(pinned)) / np.maximum(pinned, 1e-12)
            stays = pinned[kind] > NEGLIGIBLE
            self._kept[self._kept] = stays
            gram, moment, weights = gram[np.ix_(stays, stays)], moment[stays], weights[stays]
        owner = self._owner[self._kept]
        surfaces = [basis @ weights[owner == index] for index, basis in enumerate(self._bases())]
        residual_m = error_m - sum(each @ surface for each, surface in zip(self._designs, surfaces, strict=True))
        return [surface.reshape(ELEVATION_KNOTS, SURFACE_TERMS) for surface in surfaces], residual_m
