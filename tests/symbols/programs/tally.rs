// Generic, inlined and trait functions, and a closure.

// Debian 12's compiler lacks std::hint::black_box.
#[inline(always)]
fn opaque(value: u64) -> u64 {
    unsafe { std::ptr::read_volatile(&value) }
}

mod count {
    pub struct Tally(pub u64);
    pub trait Step {
        fn step(&mut self, by: u64);
    }
    #[inline(always)]
    fn mix(sum: u64) -> u64 {
        crate::opaque(sum).wrapping_mul(31)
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
    (0..opaque(9)).for_each(|by| tally.step(by * opaque(3)));
    println!("{}", tally.0);
}
