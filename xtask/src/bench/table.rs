//! Rows of samples, their goals, and the Markdown that shows them.

use std::fmt;

use super::peers::PEERS;
use super::statistics::{confidence, median};

const COLUMNS: [&str; 6] = ["Measure", "Baseline", "ams", "Ratio", "Goal", "Met"];
const BASELINE: usize = 0;
const AMS: usize = 1;
const SANDLOCK: usize = 2;

pub type Samples = Vec<f64>;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Mebibytes,
    MebibytesPerSecond,
    PerSecond,
    Count,
    /// 1 or 0.
    YesOrNo,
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
    NoMoreThanSandlock,
}

pub struct Row {
    measure: String,
    unit: Unit,
    goal: Goal,
    /// The baseline, ams and the peers. One that was not run is empty or missing.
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

    fn samples(&self, column: usize) -> Option<&Samples> {
        self.columns.get(column).filter(|all| !all.is_empty())
    }

    fn has_peers(&self) -> bool {
        (SANDLOCK..self.columns.len()).any(|column| self.samples(column).is_some())
    }

    /// Compares within each round, which cancels the machine's slow drifts. A column that took no
    /// turns with the other counts by its median.
    fn against(&self, column: usize, other: usize, by: fn(f64, f64) -> f64) -> Option<Samples> {
        let (own, other) = (self.samples(column)?, self.samples(other)?);
        let partners = match own.len() == other.len() {
            true => other.clone(),
            false => vec![median(other); own.len()],
        };
        Some(own.iter().zip(partners).map(|(a, b)| by(*a, b)).collect())
    }

    fn ratios(&self, column: usize, other: usize) -> Option<Samples> {
        self.against(column, other, |own, other| own / other)
    }

    fn cell(&self, column: usize) -> String {
        self.samples(column).map_or("-".into(), |samples| {
            if let Unit::YesOrNo = self.unit {
                return if samples.contains(&1.0) { "yes" } else { "no" }.into();
            }
            let (scale, name) = self.unit.scale(median(samples));
            format!("{}{name}", digits(median(samples) * scale))
        })
    }

    fn ratio(&self) -> String {
        let ratios = self
            .ratios(AMS, BASELINE)
            .filter(|_| !matches!(self.unit, Unit::YesOrNo));
        ratios.map_or("-".into(), |ratios| {
            let (middle, (low, high)) = (digits(median(&ratios)), confidence(&ratios));
            match low < high {
                true => format!("{middle}x ({}-{})", digits(low), digits(high)),
                false => format!("{middle}x"),
            }
        })
    }

    fn verdict(&self) -> Option<&'static str> {
        let (figures, limit) = match self.goal {
            Goal::None => return None,
            Goal::AtMost(limit) | Goal::AtLeast(limit) => (self.ratios(AMS, BASELINE)?, limit),
            Goal::Under(limit) => (self.samples(AMS)?.clone(), limit),
            Goal::AddsUnder(limit) => (self.against(AMS, BASELINE, |a, b| a - b)?, limit),
            Goal::NoMoreThanSandlock => (self.ratios(AMS, SANDLOCK)?, 1.0),
        };
        let meets = |figure: f64| match self.goal {
            Goal::AtLeast(_) => figure >= limit,
            _ => figure <= limit,
        };
        let (low, high) = confidence(&figures);
        Some(match (meets(low), meets(high)) {
            (true, true) => "yes",
            (false, false) => "**no**",
            _ => "too close",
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
            Goal::NoMoreThanSandlock => "at most sandlock".into(),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cells = vec![
            self.measure.clone(),
            self.cell(BASELINE),
            self.cell(AMS),
            self.ratio(),
            self.goal(),
            self.verdict().unwrap_or("-").into(),
        ];
        if self.has_peers() {
            cells.extend((SANDLOCK..SANDLOCK + PEERS.len()).map(|column| self.cell(column)));
        }
        write!(out, "| {} |", cells.join(" | "))
    }
}

/// One table for the rows that peers took part in, and one for the rest.
pub fn render(rows: &[Row]) -> String {
    let (beside, alone): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.has_peers());
    let with_peers = [&COLUMNS[..], &PEERS.map(|peer| peer.name)].concat();
    let mut text = String::new();
    for (columns, rows) in [(&with_peers[..], beside), (&COLUMNS, alone)] {
        if !rows.is_empty() {
            let rule = "---|".repeat(columns.len());
            text += &format!("\n| {} |\n|{rule}\n", columns.join(" | "));
            text.extend(rows.iter().map(|row| format!("{row}\n")));
        }
    }
    text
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
            Self::Count | Self::YesOrNo => (1.0, ""),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_met_or_missed_only_beyond_the_noise() {
        let columns = vec![vec![0.002], vec![0.004, 0.003, 0.0025], vec![], vec![1.5]];
        let row = |goal| Row::new("x", Unit::Seconds, goal, columns.clone());
        assert_eq!(
            row(Goal::AtMost(1.1)).to_string(),
            "| x | 2 ms | 3 ms | 1.50x (1.25-2) | at most 1.1x | **no** | - | 1.50 s | - | - |"
        );
        assert_eq!(row(Goal::AtMost(1.6)).verdict(), Some("too close"));
        assert_eq!(row(Goal::AtLeast(1.2)).verdict(), Some("yes"));
        assert_eq!(row(Goal::AddsUnder(0.003)).verdict(), Some("yes"));
        assert_eq!(row(Goal::NoMoreThanSandlock).verdict(), None);
    }
}
