// Generic, inlined and trait functions, and a closure.
use std::hint::black_box;

mod count {
    pub struct Tally(pub u64);
    pub trait Step {
        fn step(&mut self, by: u64);
    }
    #[inline(always)]
    fn mix(sum: u64) -> u64 {
        std::hint::black_box(sum).wrapping_mul(31)
    }
    impl Step for Tally {
        #[inline(never)]
        fn step(&mut self, by: u64) {
            self.0 = mix(self.0) ^ by;
        }
    }
}

fn main() {
    use count::Step;
    let mut tally = count::Tally(1);
    (0..black_box(9u64)).for_each(|by| tally.step(by * black_box(3)));
    println!("{}", tally.0);
}
