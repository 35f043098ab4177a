//! Metrics in Prometheus's text format.

use std::fmt::Display;

#[derive(Clone, Debug, Default)]
pub(crate) struct Metrics(Vec<Family>);

#[derive(Clone, Debug)]
struct Family {
    heading: String,
    /// Each one's name, labels and value.
    samples: Vec<(String, Vec<String>, String)>,
}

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
        let heading = format!("# HELP abreast_{name} {help}\n# TYPE abreast_{name} {kind}\n");
        self.0.push(Family { heading, samples: Vec::new() });
    }

    fn sample<const N: usize>(&mut self, name: &str, labels: Labels<'_, N>, value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels = labels.map(|(name, text)| format!("{name}=\"{}\"", escaped(text)));
        let family = self.0.last_mut().expect("a heading comes first");
        family.samples.push((name.to_owned(), labels.into(), value.to_string()));
    }

    /// Adds those of one of the jobs that these stand for.
    pub fn add_task(&mut self, task: u32, metrics: Metrics) {
        for mut family in metrics.0 {
            family.samples.iter_mut().for_each(|(_, labels, _)| labels.push(format!("task=\"{task}\"")));
            match self.0.iter_mut().find(|known| known.heading == family.heading) {
                Some(known) => known.samples.extend(family.samples),
                None => self.0.push(family),
            }
        }
    }

    pub fn into_text(self) -> String {
        let line = |(name, labels, value): (String, Vec<String>, String)| match labels.join(",") {
            labels if labels.is_empty() => format!("abreast_{name} {value}\n"),
            labels => format!("abreast_{name}{{{labels}}} {value}\n"),
        };
        self.0
            .into_iter()
            .flat_map(|family| [family.heading].into_iter().chain(family.samples.into_iter().map(line)))
            .collect()
    }
}
