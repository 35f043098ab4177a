//! Metrics in Prometheus's text format.

use std::fmt::{Display, Write};

#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics(String);

type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

impl Metrics {
    pub fn gauge<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl Display)>,
    ) {
        self.family((name, "gauge", help), samples);
    }

    pub fn counter<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, u64)>,
    ) {
        self.family((name, "counter", help), samples);
    }

    /// `values` has each value with how often it occurred.
    pub fn histogram(&mut self, name: &str, help: &str, bounds: &[f64], values: &[(f64, u64)]) {
        self.heading((name, "histogram", help));
        let up_to = |bound: f64| values.iter().filter(|each| each.0 <= bound).map(|each| each.1).sum::<u64>();
        let bounds = bounds.iter().map(|&bound| (bound.to_string(), bound));
        for (label, bound) in bounds.chain([("+Inf".to_owned(), f64::INFINITY)]) {
            self.sample(&format!("{name}_bucket"), [("le", &label)], up_to(bound));
        }
        self.sample(
            &format!("{name}_sum"),
            [],
            values.iter().fold(0.0, |sum, &(value, count)| sum + value * count as f64),
        );
        self.sample(&format!("{name}_count"), [], up_to(f64::INFINITY));
    }

    fn family<'a, const N: usize>(
        &mut self,
        heading: (&str, &str, &str),
        samples: impl IntoIterator<Item = (Labels<'a, N>, impl Display)>,
    ) {
        for (nth, (labels, value)) in samples.into_iter().enumerate() {
            if nth == 0 {
                self.heading(heading);
            }
            self.sample(heading.0, labels, value);
        }
    }

    fn heading(&mut self, (name, kind, help): (&str, &str, &str)) {
        _ = writeln!(self.0, "# HELP abreast_{name} {help}\n# TYPE abreast_{name} {kind}");
    }

    fn sample<const N: usize>(&mut self, name: &str, labels: Labels<'_, N>, value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels = labels.map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).join(",");
        let braced = if N == 0 { labels } else { format!("{{{labels}}}") };
        _ = writeln!(self.0, "abreast_{name}{braced} {value}");
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
