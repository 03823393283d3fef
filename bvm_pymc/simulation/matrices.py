"""Linear algebra on tiny matrices, in place. A call to LAPACK would cost more than the work."""

import numpy as np

from bvm_pymc.support.arrays import Floats
from bvm_pymc.support.jit import inlined, kernel

_MAX_DOUBLINGS = 40


@kernel
def add_row(triangle: Floats, products: Floats, row: Floats) -> None:
    """Add a row to a matrix, given its R factor and its cross-products. The row is kept."""
    size = len(row)
    for i in range(size):
        for j in range(size):
            products[i, j] += row[i] * row[j]
    rotate_in(triangle, row)


@inlined
def rotate_in(triangle: Floats, row: Floats) -> None:
    """Add a row to an R factor by Givens rotations."""
    # The row waits in the zeros before the last diagonal entry.
    last = len(row) - 1
    for j in range(last):
        triangle[last, j] = row[j + 1]
    entering = row[0]
    for i in range(last + 1):
        if i:
            entering, triangle[last, i - 1] = triangle[last, i - 1], 0.0
        if entering == 0:
            continue
        length = np.sqrt(triangle[i, i] ** 2 + entering**2)
        cosine, sine = triangle[i, i] / length, entering / length
        triangle[i, i] = length
        upper, lower = triangle[i, i + 1 :], triangle[last, i:last]
        for j in range(len(upper)):
            above, below = upper[j], lower[j]
            upper[j], lower[j] = cosine * above + sine * below, cosine * below - sine * above


@inlined
def eliminate(system: Floats, size: int, columns: int) -> float:
    """Turn [M N] into [I M⁻¹N] by Gauss–Jordan, and return the smallest pivot's size."""
    smallest = np.inf
    for i in range(size):
        best = i
        for other in range(i + 1, size):
            if abs(system[other, i]) > abs(system[best, i]):
                best = other
        smallest = min(smallest, abs(system[best, i]))
        inverse = 1 / system[best, i]
        for j in range(i, columns):
            scaled = system[best, j] * inverse
            system[best, j] = system[i, j]
            system[i, j] = scaled
        for other in range(size):
            if other != i:
                factor = system[other, i]
                for j in range(i, columns):
                    system[other, j] -= factor * system[i, j]
    return smallest


@inlined
def _multiply(a: Floats, b: Floats, out: Floats, rows: int, inner: int, columns: int) -> None:
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for m in range(inner):
                total += a[i, m] * b[m, j]
            out[i, j] = total


@inlined
def _fit(gram: Floats, moment: Floats, system: Floats, states: int, width: int) -> None:
    """Leave the least-squares [A B]ᵀ in the columns of `system` from `width` on."""
    trace = 0.0
    for i in range(width):
        trace += gram[i, i]
    # While the design is singular, a vanishing ridge gives the solution of least norm.
    for ridge in (0.0, 1e-9 * trace):
        for i in range(width):
            for j in range(width):
                system[i, j] = gram[i, j]
            system[i, i] += ridge
            for j in range(states):
                system[i, width + j] = moment[j, i]
        if eliminate(system, width, width + states) > 1e-14 * trace:
            break


@kernel
def riccati_gain(
    gram: Floats, moment: Floats, q: Floats, r: Floats, sizes: tuple[tuple, tuple], gain: Floats
) -> bool:
    """Fit A and B, and set `gain` to their optimal K. Return whether there is one.

    The Riccati equation is solved by structure-preserving doubling. `sizes` holds a tuple as long
    as the state and one as long as the control: lengths are part of a type, so loops unroll.
    """
    k, d = len(sizes[0]), len(sizes[1])
    work = np.empty((7, k + d, 3 * (k + d)))
    fit, system, a, g, h, left, right = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
        work[6],
    )
    _fit(gram, moment, fit, k, k + d)
    fitted_a, fitted_b = fit[:k, k + d :].T, fit[k:, k + d :].T
    for i in range(d):
        for j in range(d):
            system[i, j] = r[i, j]
        for j in range(k):
            system[i, d + j] = fitted_b[j, i]
    eliminate(system, d, d + k)
    _multiply(fitted_b, system[:, d:], g, k, d, k)
    for i in range(k):
        for j in range(k):
            a[i, j], h[i, j] = fitted_a[i, j], q[i, j]
    for _ in range(_MAX_DOUBLINGS):
        # With W = (I + GH)⁻¹:  A ← AWA,  G ← G + AWGAᵀ,  H ← H + AᵀHWA.
        _multiply(g, h, system, k, k, k)
        for i in range(k):
            system[i, i] += 1
            for j in range(k):
                system[i, k + j], system[i, 2 * k + j] = a[i, j], g[i, j]
        eliminate(system, k, 3 * k)
        _multiply(a, system[:, k:], left, k, k, 2 * k)
        _multiply(h, system[:, k:], right, k, k, k)
        size = 0.0
        for i in range(k):
            for j in range(k):
                for m in range(k):
                    g[i, j] += left[i, k + m] * a[j, m]
                    h[i, j] += a[m, i] * right[m, j]
        for i in range(k):
            for j in range(k):
                a[i, j] = left[i, j]
                size += left[i, j] ** 2
        # A is a power of the closed loop, so it vanishes exactly when the gain stabilises.
        if not size > 1e-10:
            break
    if not size <= 1e-10:
        return False
    # K = −(R + BᵀHB)⁻¹ BᵀHA
    _multiply(fitted_b.T, h, left, d, k, k)
    _multiply(left, fitted_b, system, d, k, d)
    _multiply(left, fitted_a, system[:, d:], d, k, k)
    for i in range(d):
        for j in range(d):
            system[i, j] += r[i, j]
    eliminate(system, d, d + k)
    for i in range(d):
        for j in range(k):
            gain[i, j] = -system[i, d + j]
    return True
