//! The size classes of small allocations.

/// The bytes of a slab's page that hold objects. Its header takes the rest.
pub const SLAB_BYTES: usize = 4064;
/// Every class is a multiple of this.
pub const GRAIN: usize = 16;

/// Steps of 16, then sizes that fill a slab well, and the powers of two that aligned objects need.
pub const SIZES: [usize; 27] = [
    16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256, 288, 336, 400, 448, 512, 576, 672, 800,
    1024, 1344, 2032,
];

/// The largest small allocation.
pub const MAX_SIZE: usize = SIZES[SIZES.len() - 1];

const BY_GRAINS: [u8; MAX_SIZE / GRAIN + 1] = {
    let (mut table, mut grains, mut class) = ([0; _], 0, 0);
    while grains < table.len() {
        if SIZES[class] < grains * GRAIN {
            class += 1;
        }
        table[grains] = class as u8;
        grains += 1;
    }
    table
};

/// The smallest class that fits, if any. Objects lie end to end from the start of a page, so one whose size is a power
/// of two is aligned to it.
#[inline(always)]
pub fn of(size: usize, align: usize) -> Option<usize> {
    let size = if align <= GRAIN { size } else { size.max(align).checked_next_power_of_two()? };
    BY_GRAINS.get(size.div_ceil(GRAIN)).map(|&class| class.into())
}
