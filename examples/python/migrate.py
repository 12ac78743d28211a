"""Models shots, migrates them, and draws the image in image.png."""

import matplotlib.pyplot as plt
from earth import smooth, solver, true

import echolith

traces = solver(true).forward()
background = solver(smooth)
image = echolith.Volume(background.migrate(traces), background.model.grid)

image.plot()
plt.savefig("image.png")
print("the reflector lies at", image.to_xarray().sel(x=300).idxmax().item(), "m")
