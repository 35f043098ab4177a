//! Times `are_equivalent` against a straightforward implementation, on the trades workload in memory.
//!
//! The arguments are the number of trades, and the number of runs whose median is reported.

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::time::Instant;

type Trade<'a> = (&'a str, u64);

const COMPANIES: usize = 5_000;
const MAX_DELAY: usize = 20_000;

/// The straightforward implementation. It reads the feeds in turn. For each key it queues the trades of the
/// side that is ahead on that key.
fn baseline<'a>(left: &[Trade<'a>], right: &[Trade<'a>]) -> bool {
    let mut queues: HashMap<&str, (usize, VecDeque<u64>)> = HashMap::new();
    for (one, other) in left.iter().zip(right) {
        for (side, &(company, trade)) in [one, other].into_iter().enumerate() {
            let (ahead, queue) = queues.entry(company).or_default();
            if queue.is_empty() || *ahead == side {
                *ahead = side;
                queue.push_back(trade);
            } else if queue.pop_front() != Some(trade) {
                return false;
            }
        }
    }
    left.len() == right.len() && queues.values().all(|(_, queue)| queue.is_empty())
}

fn with_abreast<'a>(left: &[Trade<'a>], right: &[Trade<'a>]) -> bool {
    abreast::are_equivalent(left.iter().copied(), right.iter().copied())
}

/// Makes two equivalent feeds. The companies' popularity follows Zipf's law. In the right feed, each
/// company's trades are delayed by a number of rows that is fixed for that company.
fn feeds(names: &[String], trades: usize) -> [Vec<Trade<'_>>; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    let add = |total: &mut f64, rank: usize| {
        *total += 1.0 / rank as f64;
        Some(*total)
    };
    let cumulative: Vec<f64> = (1..=COMPANIES).scan(0.0, add).collect();
    let delays: Vec<usize> = (0..COMPANIES).map(|_| rng.usize(..=MAX_DELAY)).collect();
    let draw = |_| {
        let point = rng.f64() * cumulative[COMPANIES - 1];
        cumulative.partition_point(|&total| total < point)
    };
    let companies: Vec<usize> = (0..trades).map(draw).collect();
    let mut delayed: Vec<usize> = (0..trades).collect();
    delayed.sort_by_key(|&row| row + delays[companies[row]]);
    let trade = |row: usize| (names[companies[row]].as_str(), row as u64);
    [(0..trades).map(trade).collect(), delayed.into_iter().map(trade).collect()]
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let trades = numbers.next().unwrap_or(20_000_000);
    let runs = numbers.next().unwrap_or(5);
    let names: Vec<String> = (0..COMPANIES).map(|number| format!("C{number:04}")).collect();
    let [left, right] = feeds(&names, trades);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (compare, times) in [with_abreast, baseline].into_iter().zip(&mut times) {
            let started = Instant::now();
            assert!(compare(black_box(&left), black_box(&right)));
            times.push(started.elapsed());
        }
    }
    let [with_abreast, baseline] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64()
    });
    println!(
        "| Case | `are_equivalent` | `HashMap` of `VecDeque`s | Plain ÷ abreast |\n| --- | --- | --- | --- |"
    );
    println!(
        "| trades, in memory | {with_abreast:.2} s | {baseline:.2} s | {:.1}× |",
        baseline / with_abreast
    );
}
