//! Rows of samples, their goals, and the Markdown that shows them.

use std::fmt;

pub const HEADER: &str = "| Measure | Baseline | ams | Ratio | Goal | Met | srt | codex sandbox |\n|---|---|---|---|---|---|---|---|";

pub type Samples = Vec<f64>;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Mebibytes,
    MebibytesPerSecond,
    PerSecond,
    Count,
}

#[derive(Clone, Copy)]
pub enum Goal {
    None,
    /// Times the baseline.
    AtMost(f64),
    AtLeast(f64),
    /// In the row's unit.
    Under(f64),
    AddsUnder(f64),
    /// Times the lower of the two peers.
    OfFasterPeer(f64),
}

pub struct Row {
    measure: String,
    unit: Unit,
    goal: Goal,
    /// The baseline, ams, srt and codex. One that was not run is empty or missing.
    columns: Vec<Samples>,
}

impl Row {
    pub fn new(measure: impl Into<String>, unit: Unit, goal: Goal, columns: Vec<Samples>) -> Self {
        Self {
            measure: measure.into(),
            unit,
            goal,
            columns,
        }
    }

    fn median(&self, column: usize) -> Option<f64> {
        self.columns
            .get(column)
            .filter(|samples| !samples.is_empty())
            .map(|samples| median(samples))
    }

    fn ratio(&self, column: usize) -> Option<f64> {
        Some(self.median(column)? / self.median(0)?)
    }

    fn cell(&self, column: usize) -> String {
        let Some(middle) = self.median(column) else {
            return "-".into();
        };
        let (scale, name) = self.unit.scale(middle);
        let samples = self.columns[column].iter().copied();
        let (low, high) = (
            samples.clone().fold(middle, f64::min),
            samples.fold(middle, f64::max),
        );
        let spread = if low < high {
            format!(" ({}-{})", digits(low * scale), digits(high * scale))
        } else {
            String::new()
        };
        format!("{}{name}{spread}", digits(middle * scale))
    }

    fn peer(&self, column: usize) -> String {
        let ratio = self
            .ratio(column)
            .map(|ratio| format!(", {}x", digits(ratio)));
        self.cell(column) + &ratio.unwrap_or_default()
    }

    fn is_met(&self) -> Option<bool> {
        let ams = self.median(1)?;
        Some(match self.goal {
            Goal::None => return None,
            Goal::AtMost(limit) => self.ratio(1)? <= limit,
            Goal::AtLeast(limit) => self.ratio(1)? >= limit,
            Goal::Under(limit) => ams < limit,
            Goal::AddsUnder(limit) => ams - self.median(0)? < limit,
            Goal::OfFasterPeer(share) => ams <= share * self.median(2)?.min(self.median(3)?),
        })
    }

    fn goal(&self) -> String {
        let amount = |value: f64| {
            let (scale, name) = self.unit.scale(value);
            format!("{}{name}", value * scale)
        };
        match self.goal {
            Goal::None => "-".into(),
            Goal::AtMost(limit) => format!("at most {limit}x"),
            Goal::AtLeast(limit) => format!("at least {limit}x"),
            Goal::Under(limit) => format!("under {}", amount(limit)),
            Goal::AddsUnder(limit) => format!("adds under {}", amount(limit)),
            Goal::OfFasterPeer(share) => format!("{share}x the faster peer"),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = [
            self.measure.clone(),
            self.cell(0),
            self.cell(1),
            self.ratio(1)
                .map_or("-".into(), |ratio| format!("{}x", digits(ratio))),
            self.goal(),
            self.is_met()
                .map_or("-", |met| if met { "yes" } else { "**no**" })
                .into(),
            self.peer(2),
            self.peer(3),
        ];
        write!(out, "| {} |", cells.join(" | "))
    }
}

impl Unit {
    /// The factor and the name by which `value` reads best.
    fn scale(self, value: f64) -> (f64, &'static str) {
        match self {
            Self::Seconds if value < 1e-3 => (1e6, " µs"),
            Self::Seconds if value < 1.0 => (1e3, " ms"),
            Self::Seconds => (1.0, " s"),
            Self::Mebibytes => (1.0, " MiB"),
            Self::MebibytesPerSecond => (1.0, " MiB/s"),
            Self::PerSecond => (1.0, "/s"),
            Self::Count => (1.0, ""),
        }
    }
}

/// Three significant digits, or the whole part if that is longer.
fn digits(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 || value >= 100.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_goal_stands_out_and_an_unmeasured_one_is_not_met() {
        let columns = vec![vec![0.002], vec![0.004, 0.003, 0.0025], vec![], vec![1.5]];
        let row = |goal| Row::new("x", Unit::Seconds, goal, columns.clone());
        assert_eq!(
            row(Goal::AtMost(1.1)).to_string(),
            "| x | 2 ms | 3 ms (2.50-4) | 1.50x | at most 1.1x | **no** | - | 1.50 s, 750x |"
        );
        assert_eq!(row(Goal::AddsUnder(0.002)).is_met(), Some(true));
        assert_eq!(row(Goal::OfFasterPeer(0.1)).is_met(), None);
    }
}
