//! Limits that both a CRD's schema and the routing engine check, since files meet no API server.

/// The least and the greatest value of a number, or length of a list or text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

impl Bounds {
    pub const fn new(min: u32, max: u32) -> Self {
        Self { min, max }
    }

    pub const fn at_most(max: u32) -> Self {
        Self::new(0, max)
    }

    /// Up to the greatest number that the API's integers hold.
    pub const fn at_least(min: u32) -> Self {
        Self::new(min, i32::MAX.unsigned_abs())
    }

    pub fn contains(self, value: impl TryInto<u32>) -> bool {
        value.try_into().is_ok_and(|value| (self.min..=self.max).contains(&value))
    }
}
