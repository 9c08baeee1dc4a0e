//! Decisions over time, as stacked bars.

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;

use super::text::count;

const BARS: i64 = 48;
const HEIGHT: f64 = 100.0;
/// A lone denial among thousands must still show.
const THINNEST: f64 = 2.5;
const VERDICTS: [(&str, &str); 3] = [("allow", "allowed"), ("ask", "asked"), ("deny", "denied")];
/// The minutes that one bar may stand for.
const STEPS: [i64; 12] = [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440];

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    /// Each verdict's class, total and name.
    totals: Vec<(&'static str, String, &'static str)>,
    bars: Vec<Bar>,
    start: Timestamp,
    end: Timestamp,
    step: String,
    peak: String,
}

struct Bar {
    x: i64,
    title: String,
    /// Each part's class, top and height.
    parts: Vec<(&'static str, String, String)>,
}

impl Chart {
    /// From the first decision until now. `None` if there is none.
    pub fn new(minutes: &BTreeMap<i64, [u64; 3]>, now: Timestamp) -> Option<Self> {
        let (first, last) = (*minutes.keys().next()?, *minutes.keys().next_back()?);
        let last = last.max(now.as_second() / 60);
        let fits = |step: &i64| last.div_euclid(*step) - first.div_euclid(*step) < BARS;
        let step = STEPS.into_iter().chain((2..).map(|days| days * 1440)).find(fits)?;
        let start = (last.div_euclid(step) + 1 - BARS) * step;
        let (mut bars, mut totals) = (BTreeMap::<i64, [u64; 3]>::new(), [0; 3]);
        for (minute, counts) in minutes {
            for sums in [bars.entry((minute - start) / step).or_default(), &mut totals] {
                sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
        }
        let peak = bars.values().map(|counts| counts.iter().sum()).max()?;
        let time = |minute: i64| Timestamp::from_second(minute * 60).ok();
        let totals = VERDICTS.into_iter().zip(totals);
        Some(Self {
            totals: totals.map(|((class, name), total)| (class, count(total), name)).collect(),
            bars: bars.into_iter().map(|(index, counts)| Bar::new(index, counts, peak)).collect(),
            start: time(start)?,
            end: time(last)?,
            step: match step {
                1 => "a minute".into(),
                2..=120 => format!("{step} minutes"),
                121..=1440 => format!("{} hours", step / 60),
                _ => format!("{} days", step / 1440),
            },
            peak: count(peak),
        })
    }
}

impl Bar {
    fn new(index: i64, counts: [u64; 3], peak: u64) -> Self {
        let (mut top, mut parts, mut title) = (HEIGHT, Vec::new(), Vec::new());
        for ((class, name), number) in VERDICTS.into_iter().zip(counts).filter(|(_, n)| *n > 0) {
            let height = (number as f64 / peak as f64 * (HEIGHT - 2.0 * THINNEST)).max(THINNEST);
            top -= height;
            parts.push((class, format!("{top:.1}"), format!("{height:.1}")));
            title.push(format!("{} {name}", count(number)));
        }
        Self { x: index * 10, title: title.join(", "), parts }
    }
}

impl HtmlSafe for Chart {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_decision_lands_in_a_bar_whatever_the_span() {
        let now = Timestamp::from_second(1_900_000_000).unwrap();
        let minute = now.as_second() / 60;
        for age in [-500, 0, 47, 48, 1439, 10_080, 5_000_000] {
            let minutes = [(minute - age, [100_000, 0, 1]), (minute + 1, [0, 2, 0])].into();
            let chart = Chart::new(&minutes, now).unwrap();
            assert!(chart.bars.iter().all(|bar| (0..BARS * 10).contains(&bar.x)), "{age}");
            let parts = || chart.bars.iter().flat_map(|bar| &bar.parts);
            assert_eq!(parts().count(), 3);
            assert!(parts().all(|(_, top, height)| !top.starts_with('-') && height != "0.0"));
        }
    }
}
