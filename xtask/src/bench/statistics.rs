//! What a row's rounds say.

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

pub fn median(samples: &[f64]) -> f64 {
    let sorted = sorted(samples);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The range that holds the true median with 95% confidence, by the sign test, which assumes no
/// distribution. Up to eight samples, it runs from the lowest to the highest.
pub fn confidence(samples: &[f64]) -> (f64, f64) {
    let (sorted, count) = (sorted(samples), samples.len());
    // The binomial chance that at most `outside` samples lie on one side of the median.
    let mut term = 0.5_f64.powi(count as i32);
    let (mut chance, mut outside) = (term, 0);
    loop {
        term *= (count - outside) as f64 / (outside + 1) as f64;
        chance += term;
        if chance > 0.025 {
            return (sorted[outside], sorted[count - 1 - outside]);
        }
        outside += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_range_has_the_ranks_of_the_sign_test() {
        for (count, ranks) in [(1, (1, 1)), (8, (1, 8)), (9, (2, 8)), (31, (10, 22))] {
            let samples = Vec::from_iter((1..=count).rev().map(f64::from));
            assert_eq!(confidence(&samples), (ranks.0.into(), ranks.1.into()));
        }
    }
}
