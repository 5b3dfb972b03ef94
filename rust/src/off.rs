//! Stands in where zones are compiled away.

use crate::Kind;

pub struct Site;

impl Site {
    pub const fn new(_: Kind, _: &str, _: &str, _: &str, _: u32, _: fn() -> &'static str) -> Site {
        Site
    }

    #[inline(always)]
    pub fn begin(&self) -> u64 {
        0
    }

    #[inline(always)]
    pub fn put(&self) {}
}

#[inline(always)]
pub fn end(_token: u64) {}
