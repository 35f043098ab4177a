//! Chooses the settings that meet the target, and other windows to compare them with.

use abreast_core::join::{Rules, Window};
use abreast_core::{Side, Sides, Span};

use super::ProfileJob;
use super::collect::Collected;
use super::findings::{Recommendation, SideProfile, TradeOff};
use super::pairs::PairStats;
use super::target::Target;
use super::windows::{Timeline, narrowest_cardinality, predict};
use crate::base::distribution::{Distribution, rounded_up};
use crate::base::resources::ByteSize;
use crate::join::plan::JoinPlan;

/// The table has a window for each of these shares of the pairs.
const COMPARED_BASIS_POINTS: [u64; 6] = [5_000, 9_000, 9_900, 9_990, 9_999, 10_000];

/// If the delays are all alike, wider windows are added until the table has this many.
const MIN_WINDOWS: usize = 3;

/// Windows are added between those that are far apart until the table has this many.
const MAX_WINDOWS: usize = 8;

/// Two windows are far apart if the upper bound of one is over this many times that of the other.
const MAX_RATIO_BETWEEN_WINDOWS: f64 = 4.0;

// The next five sizes are the parts of a join's memory, as measured.

/// The program itself.
const PROGRAM_BYTES: u64 = 8 << 20;
/// The blocks and rows that one thread has in flight.
const BYTES_PER_THREAD: u64 = 10 << 20;
/// An open record, besides its text.
const BYTES_PER_OPEN_RECORD: u64 = 165;
/// A record that is ahead of the clock, besides its text.
const BYTES_PER_RECORD_AHEAD: u64 = 64;
/// An id that is remembered.
const BYTES_PER_ID: u64 = 150;

/// Recommends settings from what has been measured. There must be at least one pair.
pub(super) struct Recommender<'a> {
    pub job: &'a ProfileJob,
    pub plan: &'a JoinPlan,
    pub collected: &'a Collected,
    pub stats: &'a PairStats,
    pub sides: &'a Sides<SideProfile>,
}

impl Recommender<'_> {
    pub fn recommend(&self) -> Recommendation {
        let window = narrowest_window(&self.stats.delays, self.allowed_losses(), self.job.horizon);
        let cardinality = narrowest_cardinality(&self.collected.records, window, &self.plan.budget);
        let mut rules = Rules::new(window, cardinality);
        let needs_exact_join = self.stats.has_pair_far_behind
            || self.collected.disorder.iter().any(|disorder| disorder.needs_exact_join());
        rules.disorder = if needs_exact_join { None } else { Some(rounded_up(self.worst_disorder())) };
        if self.stats.longest_repeat_gap > width(window) {
            rules.id_for = rounded_up(self.stats.longest_repeat_gap);
        }

        let mut join = self.job.join(rules.clone());
        join.hold_pipes =
            needs_exact_join && self.plan.partitions.iter().any(|partition| partition.is_read_once());
        let command = join.matching_settings().command_line("join", &join.locations());
        Recommendation { rules, command }
    }

    /// How many of the sample's pairs the recommended window may lose.
    fn allowed_losses(&self) -> u64 {
        let allowed = self.job.target.allowed_losses(self.stats.delays.count());
        // A sample may have fewer slow pairs than its share, but hardly three standard deviations fewer.
        let standard_deviation = (allowed as f64 * (1.0 - self.collected.records.share())).sqrt();
        allowed.saturating_sub((3.0 * standard_deviation).ceil() as u64)
    }

    fn worst_disorder(&self) -> Span {
        self.sides.iter().filter_map(|side| side.disorder.quantile(1.0)).max().unwrap_or(Span::ZERO)
    }

    /// Predicts what the join with the recommended rules would give under each of a range of windows.
    pub fn trade_offs(&self, rules: &Rules) -> Vec<TradeOff> {
        let sample = &self.collected.records;
        let delays = &self.stats.delays;
        let windows = windows_to_compare(delays, rules.window, self.job.horizon);
        let timeline = Timeline::new(sample, windows.len(), &self.plan.budget);
        let predictions = predict(sample, &windows, rules.cardinality, &timeline, &self.plan.budget);
        let max_records_within = |span: Span| sample.scale_up(timeline.max_records_within(span));
        let memory = MemoryModel::new(self.plan, self.collected, max_records_within(self.worst_disorder()));

        let mut trade_offs = Vec::new();
        for (window, prediction) in windows.into_iter().zip(predictions) {
            let lost = lost_pairs(delays, window, self.job.horizon);
            let peak_open = sample.scale_up(prediction.peak_open());
            let remembered_ids =
                if sample.has_ids { max_records_within(width(window).max(rules.id_for)) } else { 0 };
            trade_offs.push(TradeOff {
                within: window,
                caught: 1.0 - lost as f64 / delays.count() as f64,
                lost: sample.scale_up(lost),
                matched: sample.scale_up(prediction.pairs),
                pending: sample.scale_up(prediction.unmatched[Side::Left]),
                orphaned: sample.scale_up(prediction.unmatched[Side::Right]),
                peak_open,
                memory: memory.estimate(peak_open, remembered_ids),
            });
        }
        trade_offs
    }
}

fn width(window: Window) -> Span {
    Span::from_nanos(window.upper().as_nanos().saturating_sub(window.lower().as_nanos()))
}

/// The width in nanoseconds. Unlike [`width`] it never saturates, so it orders even the widest windows.
fn exact_width(window: &Window) -> u64 {
    window.upper().as_nanos().abs_diff(window.lower().as_nanos())
}

/// The narrowest window that includes zero, has round bounds, and loses at most `allowed_losses` pairs. No bound is
/// beyond the horizon.
fn narrowest_window(delays: &Distribution, allowed_losses: u64, horizon: Span) -> Window {
    let upper_bounds = delays.counts_beyond(false);
    let mut windows = Vec::new();
    for (reach_back, lost_below) in delays.counts_beyond(true) {
        let is_wide_enough = |&&(_, lost_above): &&(Span, u64)| lost_below + lost_above <= allowed_losses;
        if let Some(&(upper, _)) = upper_bounds.iter().find(is_wide_enough) {
            let window = Window::new(-reach_back.min(horizon), upper.min(horizon));
            windows.push(window.expect("bounds on either side of zero are in order"));
        }
    }
    windows.into_iter().min_by_key(exact_width).expect("the widest window loses no pairs")
}

/// How many pairs are outside a window whose bounds are each round, or else the horizon.
fn lost_pairs(delays: &Distribution, window: Window, horizon: Span) -> u64 {
    let lost_beyond = |is_negative: bool, bound: Span| {
        if bound >= horizon {
            return 0;
        }
        let round_bounds = delays.counts_beyond(is_negative);
        round_bounds.into_iter().find(|&(round_bound, _)| round_bound >= bound).map_or(0, |(_, lost)| lost)
    };
    lost_beyond(true, -window.lower()) + lost_beyond(false, window.upper())
}

/// The windows of the table, narrowest first.
fn windows_to_compare(delays: &Distribution, recommended: Window, horizon: Span) -> Vec<Window> {
    let mut windows = Vec::new();
    for basis_points in COMPARED_BASIS_POINTS {
        let allowed_losses = Target::from_basis_points(basis_points).allowed_losses(delays.count());
        windows.push(narrowest_window(delays, allowed_losses, horizon));
    }
    windows.push(recommended);
    windows.sort_by_key(|window| (exact_width(window), window.upper()));
    windows.dedup();
    add_wider_windows(&mut windows, horizon);
    fill_gaps(&mut windows);
    windows
}

/// Doubles the widest window until there are [`MIN_WINDOWS`], or it has reached the horizon.
fn add_wider_windows(windows: &mut Vec<Window>, horizon: Span) {
    while windows.len() < MIN_WINDOWS
        && let Some(&widest) = windows.last()
        && widest.upper() < horizon
    {
        let doubled = Span::from_nanos(widest.upper().as_nanos().saturating_mul(2)).max(Span::from_secs(1));
        let wider = Window::new(widest.lower(), rounded_up(doubled).min(horizon));
        windows.push(wider.expect("raising the upper bound keeps the bounds in order"));
    }
}

/// Inserts a window into the widest gap between two neighbours, until none are far apart or there are [`MAX_WINDOWS`].
fn fill_gaps(windows: &mut Vec<Window>) {
    while windows.len() < MAX_WINDOWS {
        let upper = |index: usize| windows[index].upper().as_nanos() as f64;
        let ratio_to_previous =
            |index: usize| if upper(index - 1) > 0.0 { upper(index) / upper(index - 1) } else { 0.0 };
        let after_widest_gap = (1..windows.len())
            .filter(|&index| ratio_to_previous(index) > MAX_RATIO_BETWEEN_WINDOWS)
            .max_by(|&one, &other| ratio_to_previous(one).total_cmp(&ratio_to_previous(other)));
        let Some(index) = after_widest_gap else { break };
        let geometric_mean = (upper(index - 1) * upper(index)).sqrt();
        let new_upper = rounded_up(Span::from_nanos(geometric_mean as i64));
        match Window::new(windows[index - 1].lower(), new_upper) {
            Ok(window) if new_upper < windows[index].upper() => windows.insert(index, window),
            _ => break,
        }
    }
}

/// Estimates the memory that a join of the profiled inputs would use.
struct MemoryModel {
    /// The part that does not depend on the window.
    fixed_bytes: u64,
    bytes_per_open_record: u64,
}

impl MemoryModel {
    /// `records_ahead` is the most records that are ahead of the clock at once.
    fn new(plan: &JoinPlan, collected: &Collected, records_ahead: u64) -> Self {
        let usable_bytes: u64 = collected.usable_bytes.iter().sum();
        let text_bytes = usable_bytes / collected.usable_records_of_both_sides().max(1);
        let bytes_per_record = text_bytes + BYTES_PER_RECORD_AHEAD;
        let records_read: u64 = collected.tally.ledger.iter().map(|ledger| ledger.read).sum();
        // A small input cannot fill the threads' queues.
        let in_flight_bytes =
            (BYTES_PER_THREAD * plan.budget.threads as u64).min(records_read * bytes_per_record);
        // A slot holds 64 or 128 bytes of text. A longer text gets an allocation of its own.
        let slot_bytes = if text_bytes <= 128 { text_bytes.next_multiple_of(64) } else { 80 + text_bytes };
        MemoryModel {
            fixed_bytes: PROGRAM_BYTES + in_flight_bytes + records_ahead * bytes_per_record,
            bytes_per_open_record: BYTES_PER_OPEN_RECORD + slot_bytes,
        }
    }

    fn estimate(&self, open_records: u64, remembered_ids: u64) -> ByteSize {
        ByteSize(self.fixed_bytes + open_records * self.bytes_per_open_record + remembered_ids * BYTES_PER_ID)
    }
}
