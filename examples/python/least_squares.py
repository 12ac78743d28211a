"""Least-squares migration: the change in velocity that best explains the reflections."""

import numpy as np
from earth import smooth, solver, true
from scipy.sparse.linalg import lsqr

background = solver(smooth)
reflections = (solver(true).forward() - background.forward()).ravel()

change, _, _, residual, *_ = lsqr(background.jacobian(), reflections, iter_lim=15)
print("the residual falls to", residual / np.linalg.norm(reflections))
np.save("change.npy", change.reshape(smooth.shape))
