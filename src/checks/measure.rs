//! Telling a gain from noise.
//!
//! The old and the new tree are measured in turns, so that a machine's drift reaches both. The test
//! is Mann and Whitney's, which assumes nothing about the shape of the noise: it counts the pairs of
//! runs in which the new tree is not the better one.

use std::sync::LazyLock;

use fancy_regex::Regex;

use crate::job::check_loop::{Goal, Samples};

const RUNS_EACH: usize = 6;

/// Of the 924 possible orders of twelve runs, 7 have at most this many lost pairs, so noise passes
/// for a gain once in 132 times.
const MAX_LOST_PAIRS: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Next {
    MeasureBefore,
    MeasureAfter,
    Gain,
    NoGain,
}

pub fn next(goal: Goal, Samples { before, after }: &Samples) -> Next {
    let loss = |old: &f64, new: &f64| match goal {
        _ if old == new => 0.5,
        Goal::Minimize => f64::from(new > old),
        Goal::Maximize => f64::from(new < old),
    };
    let lost: f64 = before.iter().flat_map(|old| after.iter().map(move |new| loss(old, new))).sum();
    let runs = before.len() + after.len();
    if lost > MAX_LOST_PAIRS {
        Next::NoGain
    } else if runs == 2 * RUNS_EACH {
        Next::Gain
    } else if matches!(runs % 4, 0 | 3) {
        // After, before, before, after: neither tree always runs first.
        Next::MeasureAfter
    } else {
        Next::MeasureBefore
    }
}

/// The last number in a command's output.
pub fn last_number(output: &str) -> Option<f64> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let digits = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+";
        Regex::new(&format!(r"(?:(?<![\w.])-)?(?:{digits})(?:[eE][-+]?\d+)?"))
            .expect("the pattern is valid")
    });
    let last = output.lines().rev().find_map(|line| NUMBER.find_iter(line).flatten().last())?;
    last.as_str().replace(',', "").parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 edits are kept. `noise` has a standard deviation of 1, and is given the
    /// number of the run.
    fn kept(gain: f64, noise: impl Fn(&mut fastrand::Rng, f64) -> f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let is_kept = |_: &usize| {
            let mut samples = Samples::default();
            loop {
                let run = (samples.before.len() + samples.after.len()) as f64;
                match next(Goal::Minimize, &samples) {
                    Next::MeasureBefore => samples.before.push(noise(&mut random, run)),
                    Next::MeasureAfter => samples.after.push(noise(&mut random, run) - gain),
                    end => return end == Next::Gain,
                }
            }
        };
        (0..10_000).filter(is_kept).count()
    }

    #[test]
    fn at_most_1_in_50_no_ops_is_kept_and_9_in_10_gains_of_three_deviations() {
        let normal = |random: &mut fastrand::Rng, _: f64| {
            (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
        };
        let uniform = |random: &mut fastrand::Rng, _: f64| random.f64() * 12_f64.sqrt();
        let drifting = |random: &mut fastrand::Rng, run: f64| normal(random, run) - run / 2.0;
        let long_tailed = |random: &mut fastrand::Rng, _: f64| -(1.0 - random.f64()).ln();
        let no_ops =
            [kept(0.0, normal), kept(0.0, uniform), kept(0.0, drifting), kept(0.0, long_tailed)];
        assert!(no_ops.iter().all(|&kept| kept <= 200), "{no_ops:?}");
        let gains = [kept(3.0, normal), kept(3.0, uniform)];
        assert!(gains.iter().all(|&kept| kept >= 9000), "{gains:?}");
    }

    #[test]
    fn a_number_without_noise_has_only_to_move() {
        assert_eq!([kept(0.0, |_, _| 5.0), kept(0.001, |_, _| 5.0)], [0, 10_000]);
    }

    #[test]
    fn the_last_number_is_read_as_people_print_it() {
        let outputs = ["p50 3, took 1,234.5ms\ndone", "loss=-2e-3", "run-7", "1,2", ".5s", "none"];
        let numbers = [Some(1234.5), Some(-0.002), Some(7.0), Some(2.0), Some(0.5), None];
        assert_eq!(outputs.map(last_number), numbers);
    }
}
