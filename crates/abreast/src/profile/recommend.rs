//! Chooses the settings that meet the target, and what to compare them with.

use abreast_core::join::{Rules, Window};
use abreast_core::{Side, Span};

use super::ProfileJob;
use super::delays::Delays;
use super::findings::{Profile, Recommendation, TradeOff};
use super::gather::Gathered;
use super::target::Target;
use super::windows;
use super::windows::Probes;
use crate::base::distribution::{Distribution, rounded_up};
use crate::base::resources::ByteSize;
use crate::join::plan::JoinPlan;

/// The shares of the pairs that the table has a window for, in ten thousand.
const SHARES: [u64; 6] = [5_000, 9_000, 9_900, 9_990, 9_999, 10_000];

/// Where the delays are all alike, wider windows fill the table up to the first of these; where windows
/// are far apart, others between them fill it up to the second.
const LEAST_WINDOWS: usize = 3;
const MOST_WINDOWS: usize = 8;

/// What a join's memory is made of, as measured: the program; what a thread has on its way through; and
/// what each open record, record ahead of the clock and remembered id needs besides the record's text.
const PROGRAM_BYTES: u64 = 8 << 20;
const THREAD_BYTES: u64 = 10 << 20;
const OPEN_BYTES: u64 = 165;
const AHEAD_BYTES: u64 = 64;
const ID_BYTES: u64 = 150;

/// The narrowest window with round bounds that loses no more than `spare` pairs.
fn narrowest(delays: &Distribution, spare: u64, horizon: Span) -> Window {
    let (negative, positive) = (delays.beyond(true), delays.beyond(false));
    let with_reach_back = |&(back, lost): &(Span, u64)| {
        let &(ahead, _) = positive.iter().find(|&&(_, more)| lost + more <= spare)?;
        Some((back.min(horizon), ahead.min(horizon)))
    };
    let width = |&(back, ahead): &(Span, Span)| i128::from(back.as_nanos()) + i128::from(ahead.as_nanos());
    let (back, ahead) =
        negative.iter().filter_map(with_reach_back).min_by_key(width).expect("the widest loses none");
    Window::new(-back, ahead).expect("zero is within it")
}

fn lost(delays: &Distribution, window: Window, horizon: Span) -> u64 {
    let beyond = |is_negative: bool, bound: Span| {
        let rung = delays.beyond(is_negative).into_iter().find(|&(rung, _)| rung >= bound);
        rung.filter(|_| bound < horizon).map_or(0, |(_, lost)| lost)
    };
    beyond(true, -window.lower()) + beyond(false, window.upper())
}

fn windows_to_compare(delays: &Distribution, recommended: Window, horizon: Span) -> Vec<Window> {
    let for_share = |parts| narrowest(delays, Target::in_ten_thousand(parts).spare(delays.count()), horizon);
    let mut windows: Vec<Window> = SHARES.into_iter().map(for_share).chain([recommended]).collect();
    windows.sort_by_key(|window| {
        (window.upper().as_nanos().abs_diff(window.lower().as_nanos()), window.upper())
    });
    windows.dedup();
    while let Some(&widest) =
        windows.last().filter(|widest| windows.len() < LEAST_WINDOWS && widest.upper() < horizon)
    {
        let doubled = Span::from_nanos(widest.upper().as_nanos().saturating_mul(2)).max(Span::from_secs(1));
        windows.push(Window::new(widest.lower(), rounded_up(doubled).min(horizon)).expect("it only widens"));
    }
    while windows.len() < MOST_WINDOWS {
        let upper = |nth: usize| windows[nth].upper().as_nanos() as f64;
        let ratio = |nth: &usize| if upper(nth - 1) > 0.0 { upper(*nth) / upper(nth - 1) } else { 0.0 };
        let Some(nth) = (1..windows.len())
            .filter(|nth| ratio(nth) > 4.0)
            .max_by(|one, other| ratio(one).total_cmp(&ratio(other)))
        else {
            break;
        };
        let between = rounded_up(Span::from_nanos((upper(nth - 1) * upper(nth)).sqrt() as i64));
        match Window::new(windows[nth - 1].lower(), between) {
            Ok(window) if between < windows[nth].upper() => windows.insert(nth, window),
            _ => break,
        }
    }
    windows
}

/// Adds the recommendation and the table of windows, if there are any pairs.
pub(super) fn recommend(
    job: &ProfileJob,
    plan: &JoinPlan,
    gathered: &Gathered,
    delays: &Delays,
    profile: &mut Profile,
) {
    let (sample, pairs) = (&gathered.records, delays.distribution.count());
    if pairs == 0 {
        return;
    }
    let mut spare = job.target.spare(pairs);
    // A sample may have fewer slow pairs than its share, but hardly three standard deviations fewer.
    spare -= spare.min((3.0 * (spare as f64 * (1.0 - sample.share())).sqrt()).ceil() as u64);
    let window = narrowest(&delays.distribution, spare, job.horizon);
    let mut rules = Rules::new(window, windows::cardinality(sample, window, &plan.budget));
    let is_exact =
        delays.has_pair_far_behind || gathered.disorder.iter().any(|disorder| disorder.needs_exact_join());
    let worst =
        profile.sides.iter().filter_map(|side| side.disorder.quantile(1.0)).max().unwrap_or(Span::ZERO);
    rules.disorder = (!is_exact).then(|| rounded_up(worst));
    if delays.repeat_gap > width(window) {
        rules.id_for = rounded_up(delays.repeat_gap);
    }

    let windows = windows_to_compare(&delays.distribution, window, job.horizon);
    let probes = Probes::new(sample, windows.len(), &plan.budget);
    let predictions = windows::predict(sample, &windows, rules.cardinality, &probes, &plan.budget);
    let memory = Memory::new(plan, gathered, sample.scaled(probes.most_within(worst)));
    for (within, prediction) in windows.into_iter().zip(predictions) {
        let (lost, peak_open) =
            (lost(&delays.distribution, within, job.horizon), sample.scaled(prediction.peak_open()));
        let ids = if sample.has_ids {
            sample.scaled(probes.most_within(width(within).max(rules.id_for)))
        } else {
            0
        };
        profile.windows.push(TradeOff {
            within,
            caught: 1.0 - lost as f64 / pairs as f64,
            lost: sample.scaled(lost),
            matched: sample.scaled(prediction.pairs),
            pending: sample.scaled(prediction.unmatched[Side::Left]),
            orphaned: sample.scaled(prediction.unmatched[Side::Right]),
            peak_open,
            memory: ByteSize(memory.fixed + peak_open * memory.per_open + ids * ID_BYTES),
        });
    }
    let mut join = job.join(rules.clone());
    join.hold_pipes = is_exact && plan.partitions.iter().any(|partition| partition.is_read_once());
    profile.recommended = Some(Recommendation {
        rules,
        command: join.matching_settings().command_line("join", &join.locations()),
    });
}

fn width(window: Window) -> Span {
    Span::from_nanos(window.upper().as_nanos().saturating_sub(window.lower().as_nanos()))
}

struct Memory {
    fixed: u64,
    per_open: u64,
}

impl Memory {
    /// `ahead` is how many records are ahead of the clock at most.
    fn new(plan: &JoinPlan, gathered: &Gathered, ahead: u64) -> Self {
        let records = Side::BOTH.map(|side| gathered.usable(side)).iter().sum::<u64>();
        let text_bytes = gathered.text_bytes.iter().sum::<u64>() / records.max(1);
        let all_bytes = |records: u64| records * (text_bytes + AHEAD_BYTES);
        let read = gathered.tally.ledger.iter().map(|ledger| ledger.read).sum();
        let passing = (THREAD_BYTES * plan.budget.threads as u64).min(all_bytes(read));
        // A slot holds 64 or 128 bytes of text, and a longer text is allocated.
        let slot_bytes = if text_bytes <= 128 { text_bytes.next_multiple_of(64) } else { 80 + text_bytes };
        Memory { fixed: PROGRAM_BYTES + passing + all_bytes(ahead), per_open: OPEN_BYTES + slot_bytes }
    }
}
