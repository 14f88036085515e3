//! Folding a number of workgroups into the three dimensions that a GPU takes.

use tilekiln_bundle::GpuGrid;

use super::Call;
use crate::Result;
use crate::error::error;

impl Call<'_> {
    /// Counts that cover a grid's workgroups, each within `most`, with a product of at most 2^`bits`. `None` if there
    /// is nothing to launch.
    pub fn fold(&self, grid: &GpuGrid, most: [u32; 3], bits: u32) -> Result<Option<[u32; 3]>> {
        let groups @ 1.. = self.size(&grid.groups)? else { return Ok(None) };
        let limit = (1u128 << bits).min(most.iter().map(|&most| u128::from(most)).product());
        let counts = fold(groups as u64, most.map(u64::from));
        if counts.iter().map(|&count| u128::from(count)).product::<u128>() > limit {
            return Err(error!(
                Unsupported,
                "a grid of {groups} workgroups does not fit the device's limit of {limit}"
            ));
        }
        Ok(Some(counts.map(|count| count as u32)))
    }
}

/// The surplus is less than the product of the last two counts.
fn fold(groups: u64, most: [u64; 3]) -> [u64; 3] {
    let z = groups.div_ceil(most[0] * most[1]);
    let y = groups.div_ceil(most[0] * z);
    [groups.div_ceil(y * z), y, z]
}

#[test]
fn counts_cover_the_groups_within_the_limits() {
    assert_eq!(fold(65535, [65535; 3]), [65535, 1, 1]);
    assert_eq!(fold(65537, [65535; 3]), [32769, 2, 1]);
    for groups in 1..=7 * 5 * 3 {
        let [x, y, z] = fold(groups, [7, 5, 3]);
        assert!(x <= 7 && y <= 5 && z <= 3 && (groups..groups + y * z).contains(&(x * y * z)), "{groups}");
    }
}
