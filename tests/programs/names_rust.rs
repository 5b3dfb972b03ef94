// build: -g
// Works in a method, called through a trait.
mod geometry {
    pub struct Grid(pub u64);

    pub trait Solve {
        fn solve(&self) -> u64;
    }

    impl Grid {
        #[inline(never)]
        fn relax(&self) -> u64 {
            (0..self.0).fold(1, |x, i| (x ^ x >> 29).wrapping_mul(0x9e3779b97f4a7c15) ^ i)
        }
    }

    impl Solve for Grid {
        #[inline(never)]
        fn solve(&self) -> u64 {
            self.relax() / 3
        }
    }
}

fn main() {
    use geometry::Solve;
    let steps = 150_000_000 * std::env::args().count() as u64;
    println!("{}", geometry::Grid(steps).solve());
}
