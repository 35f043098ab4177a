//! Charts, as SVG whose colours come from the page's style.

use abreast_core::Span;
use abreast_core::join::Window;
use maud::{Markup, html};

use super::page::note;
use crate::base::distribution::{Bar, Distribution};
use crate::base::timeline::Chart;
use crate::base::words::grouped;

/// The size of a chart, and the edges of what is plotted within it.
const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 210.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 26.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = HEIGHT - 26.0;

pub(super) const COLUMNS: usize = 60;

/// So that one in a million can still be seen.
const LEAST_HEIGHT: f64 = 1.5;

/// Places the columns and the counts.
struct Plot {
    columns: usize,
    /// A round number above the highest count, that can be halved.
    top: u64,
}

fn short(number: f64) -> String {
    format!("{number:.1}")
}

fn compact(count: u64) -> String {
    let unit =
        [(1_000_000_000, "G"), (1_000_000, "M"), (1_000, "k")].into_iter().find(|&(size, _)| count >= size);
    unit.map_or(count.to_string(), |(size, name)| format!("{}{name}", count as f64 / size as f64))
}

impl Plot {
    fn new(counts: impl ExactSizeIterator<Item = u64>) -> Self {
        let (columns, highest) = (counts.len(), counts.max().unwrap_or(0).max(2));
        let unit = 10_u64.pow(highest.ilog10());
        let tops = [1, 2, 3, 4, 6, 8, 10].into_iter().map(|times| unit.saturating_mul(times));
        Plot { columns, top: tops.filter(|top| top % 2 == 0).find(|&top| top >= highest).unwrap_or(highest) }
    }

    fn x(&self, column: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * column / self.columns as f64
    }

    fn height(&self, count: u64) -> f64 {
        (BOTTOM - TOP) * count as f64 / self.top as f64
    }

    /// A column's part from the height `base` up. Its label shows when it is pointed at.
    fn block(&self, column: usize, base: f64, height: f64, class: &str, label: &str) -> Markup {
        let width = self.x(1.0) - LEFT;
        let gap = (width * 0.16).min(4.0);
        html! {
            rect class=(class) x=(short(self.x(column as f64) + gap / 2.0)) width=(short(width - gap))
                y=(short(BOTTOM - base - height)) height=(short(height)) { title { (label) } }
        }
    }

    /// `ticks` has the labels of some of the edges between columns.
    fn frame(&self, title: &str, ticks: &[(usize, String)], behind: Markup, content: Markup) -> Markup {
        html! {
            svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(title) {
                (behind)
                @for count in [0, self.top / 2, self.top] {
                    @let y = BOTTOM - self.height(count);
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(short(y)) y2=(short(y)) {}
                    text x=(LEFT - 8.0) y=(short(y + 4.0)) text-anchor="end" { (compact(count)) }
                }
                (content)
                @for (edge, label) in ticks {
                    @let x = short(self.x(*edge as f64));
                    line.axis x1=(x) x2=(x) y1=(BOTTOM) y2=(BOTTOM + 4.0) {}
                    text x=(x) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
            }
        }
    }

    /// Up to so many edges, evenly spaced.
    fn ticks(&self, most: usize, label: impl Fn(usize) -> String) -> Vec<(usize, String)> {
        (0..=self.columns).step_by(self.columns.div_ceil(most - 1)).map(|edge| (edge, label(edge))).collect()
    }
}

/// With a `window`, that is marked.
pub(super) fn histogram(title: &str, distribution: &Distribution, window: Option<Window>) -> Markup {
    let mut bars = distribution.bars(40);
    let (Some(&first), Some(&last)) = (bars.first(), bars.last()) else { return note("There are none.") };
    let empty = |from: Span, to: Span| Bar { from, to, count: 0 };
    // Bars of negative and of positive lengths need not meet at zero.
    if let Some(gap) = bars.windows(2).position(|pair| pair[0].to < pair[1].from) {
        bars.insert(gap + 1, empty(bars[gap].to, bars[gap + 1].from));
    }
    if let Some(window) = window {
        bars.splice(..0, (window.lower() < first.from).then(|| empty(window.lower(), first.from)));
        bars.extend((window.upper() > last.to).then(|| empty(last.to, window.upper())));
    }
    let plot = Plot::new(bars.iter().map(|bar| bar.count));
    let within_bar = |nth: usize, span: Span| {
        let (Bar { from, to, .. }, nanos) = (bars[nth], |span: Span| span.as_nanos() as f64);
        nth as f64 + ((nanos(span) - nanos(from)) / (nanos(to) - nanos(from)).max(1.0)).clamp(0.0, 1.0)
    };
    let band = window.map(|window| {
        let start = bars
            .iter()
            .position(|bar| bar.to >= window.lower())
            .map_or(0.0, |nth| within_bar(nth, window.lower()));
        let end = bars.iter().rposition(|bar| bar.to <= window.upper()).map_or(0, |nth| nth + 1);
        let end = if end < bars.len() { within_bar(end, window.upper()) } else { end as f64 };
        (plot.x(start), plot.x(end), window)
    });
    let behind = html! {
        @if let Some((start, end, window)) = band {
            rect.window x=(short(start)) width=(short(end - start)) y=(TOP - 4.0) height=(BOTTOM - TOP + 4.0) {}
            @for x in [start, end] { line.bound x1=(short(x)) x2=(short(x)) y1=(TOP - 4.0) y2=(BOTTOM) {} }
            text.bound x=(short(end.max(LEFT + 110.0))) y=(TOP - 9.0) text-anchor="end" { "window " (window) }
        }
    };
    let content = html! {
        @for (nth, &Bar { from, to, count }) in bars.iter().enumerate().filter(|(_, bar)| bar.count > 0) {
            @let is_outside = from < to && window.is_some_and(|window| from >= window.upper() || to <= window.lower());
            @let label = format!("{from} to {to}: {}", grouped(count));
            (plot.block(nth, 0.0, plot.height(count).max(LEAST_HEIGHT), if is_outside { "outside" } else { "measure" }, &label))
        }
    };
    let mut ticks =
        plot.ticks(8, |edge| bars.get(edge).map_or(bars[bars.len() - 1].to, |bar| bar.from).to_string());
    // The bar of the lengths that are zero has that at both edges.
    ticks.dedup_by(|next, before| next.1 == before.1);
    plot.frame(title, &ticks, behind, content)
}

/// A chart over time or over records, and how the places on its axis are written.
pub(super) struct Axis<'a> {
    pub chart: &'a Chart,
    pub label: &'a dyn Fn(i64) -> String,
}

impl Axis<'_> {
    fn label_of(&self, edge: usize) -> String {
        (self.label)(self.chart.start.saturating_add(self.chart.column_width.saturating_mul(edge as i64)))
    }

    /// Each series, by its number and name, on top of those before it.
    pub fn stacked(&self, title: &str, series: &[(usize, &str)]) -> Markup {
        let columns = &self.chart.columns;
        let plot =
            Plot::new(columns.iter().map(|column| series.iter().map(|&(nth, _)| column.counts[nth]).sum()));
        let mut blocks = Vec::new();
        for (number, column) in columns.iter().enumerate() {
            let mut base = 0.0;
            for (count, name) in
                series.iter().map(|&(nth, name)| (column.counts[nth], name)).filter(|&(count, _)| count > 0)
            {
                let (height, label) = (
                    plot.height(count).max(LEAST_HEIGHT),
                    format!("{} {name} from {}", grouped(count), self.label_of(number)),
                );
                blocks.push(plot.block(number, base, height, name, &label));
                base += height;
            }
        }
        let used = series.iter().filter(|&&(nth, _)| columns.iter().any(|column| column.counts[nth] > 0));
        html! {
            (plot.frame(title, &plot.ticks(5, |edge| self.label_of(edge)), html! {}, html! { @for block in blocks { (block) } }))
            p.legend { @for (_, name) in used { span { i.swatch.(name) {} (name) } } }
        }
    }

    /// What is open.
    pub fn area(&self, title: &str) -> Markup {
        let open = || self.chart.columns.iter().map(|column| column.open.max(0) as u64);
        let plot = Plot::new(open());
        let step = |(nth, open): (usize, u64)| {
            format!("V{}H{}", short(BOTTOM - plot.height(open)), short(plot.x(nth as f64 + 1.0)))
        };
        let path = format!("M{LEFT} {BOTTOM}{}V{BOTTOM}", open().enumerate().map(step).collect::<String>());
        plot.frame(
            title,
            &plot.ticks(5, |edge| self.label_of(edge)),
            html! {},
            html! { path.area d=(path) {} },
        )
    }
}
