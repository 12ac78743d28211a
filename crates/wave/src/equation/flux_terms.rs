//! The arrays of the anisotropic equations, which every back end lays out alike.

/// Which terms an anisotropic equation has, and so the order of its arrays. Vectors have a component
/// for each of the grid's axes.
#[derive(Clone, Copy, Debug)]
pub struct Anisotropy {
    pub is_coupled: bool,
    pub is_tilted: bool,
    pub has_density: bool,
}

impl Anisotropy {
    /// The first coefficient of γ, which follows the density's potential. Without a density there
    /// is neither, and γ is the depth map's.
    pub const SLOPES: usize = 1;

    /// The first of the diagonal of T.
    pub const fn diagonal(self, axes: usize) -> usize {
        if self.has_density { Self::SLOPES + axes } else { 0 }
    }

    /// The coefficient of T for two different axes, if it is tilted.
    pub const fn cross(self, axes: usize, first: usize, second: usize) -> usize {
        self.diagonal(axes) + axes + first + second - 1
    }

    /// The first axis along which u, and the flux of m, are not zero.
    pub const fn first_coupled_axis(self, axes: usize) -> usize {
        match (self.is_coupled, self.is_tilted) {
            (true, true) => 0,
            (true, false) => axes - 1,
            _ => axes,
        }
    }

    /// The coefficient of u along an axis, from that one on. Past the last axis, it is that of r.
    pub const fn coupling(self, axes: usize, axis: usize) -> usize {
        let crosses = if self.is_tilted { axes * (axes - 1) / 2 } else { 0 };
        self.diagonal(axes) + axes + crosses + axis - self.first_coupled_axis(axes)
    }

    pub const fn coefficients(self, axes: usize) -> usize {
        self.coupling(axes, axes) + self.is_coupled as usize
    }

    /// The fluxes: those of p, and then those of m.
    pub const fn fluxes(self, axes: usize) -> usize {
        2 * axes - self.first_coupled_axis(axes)
    }
}
