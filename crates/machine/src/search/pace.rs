//! How much effort each stage of a check may take. A unit is roughly a millisecond, but is counted in steps.

#[derive(Clone, Copy)]
pub struct Pace {
    pub proof: u64,
    /// For one question of whether the two sides can differ along one path.
    pub difference: u64,
    /// For showing that the unmet goals of one side cannot be met.
    pub survey: u64,
    /// The search goes on for unmet goals until it has spent this much.
    pub pursuit: u64,
    /// It also ends when it has spent this much with none newly met.
    pub patience: u64,
    /// With more goals than this unmet, the verdict will be weak, and no more effort goes into it.
    pub hopeless: usize,
}

impl Pace {
    pub const THOROUGH: Self =
        Self { proof: 3000, difference: 700, survey: 4000, pursuit: 9000, patience: 4500, hopeless: usize::MAX };
    /// For each function of a whole program.
    pub const QUICK: Self =
        Self { proof: 600, difference: 100, survey: 600, pursuit: 2500, patience: 800, hopeless: 24 };
}
