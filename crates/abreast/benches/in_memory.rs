//! `are_equivalent` beside the plain way to write it, on the trades workload in memory.
//!
//! Arguments: the number of trades, and how many runs to take the median of.

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;
use std::time::Instant;

type Trade<'a> = (&'a str, u64);

const COMPANIES: usize = 5_000;
const MOST_DELAY: usize = 20_000;

/// Reads the feeds in turn, with a queue for each key of the side that is ahead on it.
fn plain<'a>(left: &[Trade<'a>], right: &[Trade<'a>]) -> bool {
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

fn ours<'a>(left: &[Trade<'a>], right: &[Trade<'a>]) -> bool {
    abreast::are_equivalent(left.iter().copied(), right.iter().copied())
}

/// Companies are popular by Zipf's law, and each is delayed in the right feed by its own number of rows.
fn feeds(names: &[String], trades: usize) -> [Vec<Trade<'_>>; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    let add = |total: &mut f64, rank: usize| {
        *total += 1.0 / rank as f64;
        Some(*total)
    };
    let cumulative: Vec<f64> = (1..=COMPANIES).scan(0.0, add).collect();
    let delays: Vec<usize> = (0..COMPANIES).map(|_| rng.usize(..=MOST_DELAY)).collect();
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
    let (trades, runs) = (numbers.next().unwrap_or(20_000_000), numbers.next().unwrap_or(5));
    let names: Vec<String> = (0..COMPANIES).map(|number| format!("C{number:04}")).collect();
    let [left, right] = feeds(&names, trades);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (decide, times) in [ours, plain].into_iter().zip(&mut times) {
            let started = Instant::now();
            assert!(decide(black_box(&left), black_box(&right)));
            times.push(started.elapsed());
        }
    }
    let [ours, plain] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64()
    });
    println!(
        "| Case | `are_equivalent` | `HashMap` of `VecDeque`s | Plain ÷ abreast |\n| --- | --- | --- | --- |"
    );
    println!("| trades, in memory | {ours:.2} s | {plain:.2} s | {:.1}× |", plain / ours);
}
