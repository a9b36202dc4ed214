//! The soak's verdict on a series of samples.

/// Caches fill for a while, and a removed listener stays for the ten minutes of its drain.
const WARM_UP_MINUTES: f64 = 11.0;
/// Over less time, the allocator's steps hide a slow leak or look like one.
const LEAST_JUDGED_MINUTES: f64 = 15.0;
/// Far enough below a leak of 10 MiB an hour that noise does not hide one.
const MOST_MIB_AN_HOUR: f64 = 6.0;
/// How far the median of the last third may lie above that of the middle third.
const TOLERANCE: f64 = 1.1;

#[derive(Default)]
pub struct Series {
    pub minutes: Vec<f64>,
    pub values: Vec<f64>,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Series {
    pub fn push(&mut self, minute: f64, value: f64) {
        self.minutes.push(minute);
        self.values.push(value);
    }

    /// Of each third.
    pub fn medians(&self) -> [f64; 3] {
        let count = self.values.len();
        assert!(count >= 3, "the soak is too short");
        [0, 1, 2].map(|third| median(self.values[count * third / 3..count * (third + 1) / 3].to_vec()))
    }

    /// After the warm-up, if that leaves enough time. It is the median of the slopes between all pairs of samples
    /// (Theil and Sen's estimator), which a few spikes do not move.
    pub fn growth_an_hour(&self) -> Option<f64> {
        let start = self.minutes.partition_point(|minute| *minute < WARM_UP_MINUTES);
        let (minutes, values) = (&self.minutes[start..], &self.values[start..]);
        if minutes.last()? - minutes.first()? < LEAST_JUDGED_MINUTES {
            return None;
        }
        let mut slopes = Vec::new();
        for later in 0..values.len() {
            for earlier in 0..later {
                slopes.push(60.0 * (values[later] - values[earlier]) / (minutes[later] - minutes[earlier]));
            }
        }
        Some(median(slopes))
    }

    pub fn grows_by_a_tenth(&self) -> bool {
        let [_, middle, last] = self.medians();
        last > middle * TOLERANCE
    }

    /// For a series in MiB.
    pub fn leaks(&self) -> bool {
        self.growth_an_hour().is_some_and(|growth| growth > MOST_MIB_AN_HOUR)
    }
}

/// Two replicas that settle at 165 MiB, sampled at uneven times, with noise of 1 MiB either way, a spike of up to 20 MiB
/// in one sample out of twenty, and a lasting step of up to half a MiB.
fn synthetic(seed: u64, minutes: f64, leak_an_hour: f64) -> Series {
    let (mut random, mut series, mut minute) = (fastrand::Rng::with_seed(seed), Series::default(), 0.0_f64);
    let (step_at, step) = (random.f64() * minutes, random.f64() / 2.0);
    while minute < minutes {
        let settled = 165.0 - 20.0 * (-minute / 2.5).exp() + if minute > step_at { step } else { 0.0 };
        let spike = if random.usize(..20) == 0 { random.f64() * 20.0 } else { 0.0 };
        let noise = random.f64() + random.f64() - 1.0;
        series.push(minute, settled + spike + noise + leak_an_hour * minute / 60.0);
        minute += (20.0 + random.f64() * 5.0) / 60.0;
    }
    series
}

#[test]
fn a_leak_of_10_mib_an_hour_fails_the_soak_and_noise_does_not() {
    for seed in 0..200 {
        for minutes in [30.0, 60.0] {
            let (leaking, level) = (synthetic(seed, minutes, 10.0), synthetic(seed, minutes, 0.0));
            assert!(leaking.leaks(), "seed {seed}: {:?}", leaking.growth_an_hour());
            assert!(!level.leaks() && !level.grows_by_a_tenth(), "seed {seed}: {:?}", level.growth_an_hour());
        }
    }
}

#[test]
fn a_short_soak_has_no_rate_and_finds_only_a_fast_leak() {
    assert_eq!(synthetic(1, 20.0, 10.0).growth_an_hour(), None);
    assert!(!synthetic(1, 20.0, 10.0).grows_by_a_tenth());
    assert!(synthetic(1, 20.0, 300.0).grows_by_a_tenth());
}
