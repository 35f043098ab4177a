//! Charts, as SVG whose colours come from the page's style sheet.

use abreast_core::Span;
use abreast_core::join::Window;
use maud::{Markup, html};

use super::page::note;
use crate::base::distribution::{Bar, Distribution};
use crate::base::timeline::Chart;
use crate::base::words::grouped;

// The size of a chart, and the edges of the plotting area within it.
const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 210.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 26.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = HEIGHT - 26.0;

/// How many columns a timeline is divided into.
pub(super) const TIMELINE_COLUMNS: usize = 60;

/// How many bars a distribution is divided into.
const HISTOGRAM_BARS: usize = 40;

/// No count above zero is drawn lower than this, so that one in a million can still be seen.
const MIN_BAR_HEIGHT: f64 = 1.5;

/// Formats a coordinate with one decimal, which keeps the page small.
fn rounded(coordinate: f64) -> String {
    format!("{coordinate:.1}")
}

/// Formats a count for the vertical axis. For example, 1,500 becomes "1.5k".
fn abbreviated(count: u64) -> String {
    for (size, suffix) in [(1_000_000_000, "G"), (1_000_000, "M"), (1_000, "k")] {
        if count >= size {
            return format!("{}{suffix}", count as f64 / size as f64);
        }
    }
    count.to_string()
}

/// A label on the horizontal axis.
struct Tick {
    /// The edge between columns at which the label stands. Edge 0 is the left edge of the first column.
    edge: usize,
    label: String,
}

/// Converts column numbers and counts to coordinates, and draws what all charts have.
struct Plot {
    columns: usize,
    /// The top of the vertical axis. It is a round number that is at least the highest count, and it is even so
    /// that the middle of the axis has a whole number too.
    top: u64,
}

impl Plot {
    /// A plot with one column for each of the counts.
    fn new(counts: impl ExactSizeIterator<Item = u64>) -> Self {
        let columns = counts.len();
        let highest = counts.max().unwrap_or(0).max(2);
        let power_of_ten = 10_u64.pow(highest.ilog10());
        let round_numbers = [1, 2, 3, 4, 6, 8, 10].map(|factor| power_of_ten.saturating_mul(factor));
        let top = round_numbers.into_iter().find(|&top| top % 2 == 0 && top >= highest).unwrap_or(highest);
        Plot { columns, top }
    }

    fn x(&self, column: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * column / self.columns as f64
    }

    fn height(&self, count: u64) -> f64 {
        (BOTTOM - TOP) * count as f64 / self.top as f64
    }

    /// A rectangle in a column, from the height `base` up.
    fn rectangle(&self, column: usize, base: f64, height: f64, class: &str, tooltip: &str) -> Markup {
        let width = self.x(1.0) - LEFT;
        let gap = (width * 0.16).min(4.0);
        html! {
            rect class=(class) x=(rounded(self.x(column as f64) + gap / 2.0)) width=(rounded(width - gap))
                y=(rounded(BOTTOM - base - height)) height=(rounded(height)) { title { (tooltip) } }
        }
    }

    /// The whole chart. The grid lines are drawn over `background`, and `content` over them.
    fn svg(&self, title: &str, ticks: &[Tick], background: Markup, content: Markup) -> Markup {
        html! {
            svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(title) {
                (background)
                @for count in [0, self.top / 2, self.top] {
                    @let y = BOTTOM - self.height(count);
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(rounded(y)) y2=(rounded(y)) {}
                    text x=(LEFT - 8.0) y=(rounded(y + 4.0)) text-anchor="end" { (abbreviated(count)) }
                }
                (content)
                @for tick in ticks {
                    @let x = rounded(self.x(tick.edge as f64));
                    line.axis x1=(x) x2=(x) y1=(BOTTOM) y2=(BOTTOM + 4.0) {}
                    text x=(x) y=(BOTTOM + 18.0) text-anchor="middle" { (tick.label) }
                }
            }
        }
    }

    /// Up to `limit` evenly spaced ticks.
    fn ticks(&self, limit: usize, label_at: impl Fn(usize) -> String) -> Vec<Tick> {
        let spacing = self.columns.div_ceil(limit - 1);
        (0..=self.columns).step_by(spacing).map(|edge| Tick { edge, label: label_at(edge) }).collect()
    }
}

/// A histogram of durations. If there is a `window`, it is shaded, and the bars outside it have another colour.
pub(super) fn histogram(title: &str, distribution: &Distribution, window: Option<Window>) -> Markup {
    let mut bars = distribution.bars(HISTOGRAM_BARS);
    if bars.is_empty() {
        return note("There are none.");
    }
    add_empty_bars(&mut bars, window);
    let plot = Plot::new(bars.iter().map(|bar| bar.count));
    let background = html! { @if let Some(window) = window { (window_shading(&plot, &bars, window)) } };
    let content = html! {
        @for (column, &Bar { from, to, count }) in bars.iter().enumerate() {
            @if count > 0 {
                @let is_outside =
                    from < to && window.is_some_and(|window| from >= window.upper() || to <= window.lower());
                @let class = if is_outside { "outside" } else { "measure" };
                @let tooltip = format!("{from} to {to}: {}", grouped(count));
                (plot.rectangle(column, 0.0, plot.height(count).max(MIN_BAR_HEIGHT), class, &tooltip))
            }
        }
    };
    let mut ticks = plot.ticks(8, |edge| match bars.get(edge) {
        Some(bar) => bar.from.to_string(),
        None => bars[bars.len() - 1].to.to_string(),
    });
    // The bar for durations of exactly zero has the same label at both of its edges.
    ticks.dedup_by(|tick, previous| tick.label == previous.label);
    plot.svg(title, &ticks, background, content)
}

/// Adds empty bars, so that the axis has no gap and covers the whole window. There must be a bar already.
fn add_empty_bars(bars: &mut Vec<Bar>, window: Option<Window>) {
    let empty_bar = |from: Span, to: Span| Bar { from, to, count: 0 };
    // The bars of negative and of positive durations need not meet at zero.
    if let Some(before_gap) = bars.windows(2).position(|pair| pair[0].to < pair[1].from) {
        bars.insert(before_gap + 1, empty_bar(bars[before_gap].to, bars[before_gap + 1].from));
    }
    let Some(window) = window else { return };
    let start = bars[0].from;
    let end = bars[bars.len() - 1].to;
    if window.lower() < start {
        bars.insert(0, empty_bar(window.lower(), start));
    }
    if window.upper() > end {
        bars.push(empty_bar(end, window.upper()));
    }
}

/// The shaded band that shows a join's window in a histogram, with its bounds and its label.
fn window_shading(plot: &Plot, bars: &[Bar], window: Window) -> Markup {
    // A bound may lie within a bar. For example, the middle of the third bar is column 2.5.
    let fractional_column = |column: usize, bound: Span| {
        let [from, to, bound] =
            [bars[column].from, bars[column].to, bound].map(|span| span.as_nanos() as f64);
        column as f64 + ((bound - from) / (to - from).max(1.0)).clamp(0.0, 1.0)
    };
    let start_column = match bars.iter().position(|bar| bar.to >= window.lower()) {
        Some(column) => fractional_column(column, window.lower()),
        None => 0.0,
    };
    let whole_columns = bars.iter().rposition(|bar| bar.to <= window.upper()).map_or(0, |last| last + 1);
    let end_column = if whole_columns < bars.len() {
        fractional_column(whole_columns, window.upper())
    } else {
        whole_columns as f64
    };
    let start = plot.x(start_column);
    let end = plot.x(end_column);
    html! {
        rect.window x=(rounded(start)) width=(rounded(end - start)) y=(TOP - 4.0) height=(BOTTOM - TOP + 4.0) {}
        @for x in [start, end] { line.bound x1=(rounded(x)) x2=(rounded(x)) y1=(TOP - 4.0) y2=(BOTTOM) {} }
        text.bound x=(rounded(end.max(LEFT + 110.0))) y=(TOP - 9.0) text-anchor="end" { "window " (window) }
    }
}

/// One kind of row or difference in a stacked chart.
pub(super) struct Series {
    /// The index of the kind among a column's counts.
    pub index: usize,
    /// The name of the kind, which is also the CSS class that gives it its colour.
    pub name: &'static str,
}

/// Draws a timeline, whose horizontal axis is event time for a join, and the number of records read for a diff.
pub(super) struct TimelineCharts<'a> {
    pub chart: &'a Chart,
    /// Formats a value of the horizontal axis.
    pub format_value: &'a dyn Fn(i64) -> String,
}

impl TimelineCharts<'_> {
    fn label_at(&self, edge: usize) -> String {
        let offset = self.chart.column_width.saturating_mul(edge as i64);
        (self.format_value)(self.chart.start.saturating_add(offset))
    }

    fn svg(&self, plot: &Plot, title: &str, content: Markup) -> Markup {
        plot.svg(title, &plot.ticks(5, |edge| self.label_at(edge)), html! {}, content)
    }

    /// A bar chart with each series on top of those before it, and a legend of the series that occur.
    pub fn stacked_bars(&self, title: &str, all_series: &[Series]) -> Markup {
        let columns = &self.chart.columns;
        let totals =
            columns.iter().map(|column| all_series.iter().map(|series| column.counts[series.index]).sum());
        let plot = Plot::new(totals);
        let mut rectangles = Vec::new();
        for (number, column) in columns.iter().enumerate() {
            let mut base = 0.0;
            for &Series { index, name } in all_series {
                let count = column.counts[index];
                if count == 0 {
                    continue;
                }
                let height = plot.height(count).max(MIN_BAR_HEIGHT);
                let tooltip = format!("{} {name} from {}", grouped(count), self.label_at(number));
                rectangles.push(plot.rectangle(number, base, height, name, &tooltip));
                base += height;
            }
        }
        let occurs = |series: &&Series| columns.iter().any(|column| column.counts[series.index] > 0);
        html! {
            (self.svg(&plot, title, html! { @for rectangle in rectangles { (rectangle) } }))
            p.legend {
                @for series in all_series.iter().filter(occurs) { span { i.swatch.(series.name) {} (series.name) } }
            }
        }
    }

    /// An area chart of how many records are open.
    pub fn open_records(&self, title: &str) -> Markup {
        let counts: Vec<u64> = self.chart.columns.iter().map(|column| column.open.max(0) as u64).collect();
        let plot = Plot::new(counts.iter().copied());
        // The outline goes up or down to each column's count, and then across the column.
        let mut outline = format!("M{LEFT} {BOTTOM}");
        for (column, &count) in counts.iter().enumerate() {
            let y = rounded(BOTTOM - plot.height(count));
            let x = rounded(plot.x(column as f64 + 1.0));
            outline += &format!("V{y}H{x}");
        }
        outline += &format!("V{BOTTOM}");
        self.svg(&plot, title, html! { path.area d=(outline) {} })
    }
}
