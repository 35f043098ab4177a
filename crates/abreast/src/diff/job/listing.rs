//! The back of a diff that finds every difference: describes them on any thread, and hands them over in order.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use abreast_core::diff::Reason;

use super::pipeline::DiffPipeline;
use super::plan::Plan;
use super::shard::Finding;
use super::{Differences, Evidence};
use crate::error::{Error, Result};
use crate::heaviest::Heaviest;
use crate::out_dir::{self, SUMMARY, protect_inputs};
use crate::report::{Card, SAMPLED};
use crate::scheduler::{InOrder, Task};

/// How many differences are described at a time.
const CHUNK: usize = 512;

/// Who hears of each difference.
pub(super) enum Listener<'a> {
    None,
    Callback(&'a mut (dyn FnMut(&Evidence) + Send)),
    Writer(&'a mut (dyn Write + Send)),
}

impl Listener<'_> {
    /// The same listener, for no longer than the job's other parts live.
    pub fn reborrow(&mut self) -> Listener<'_> {
        match self {
            Listener::None => Listener::None,
            Listener::Callback(callback) => Listener::Callback(&mut **callback),
            Listener::Writer(writer) => Listener::Writer(&mut **writer),
        }
    }
}

/// Differences, each with its line of JSON if that is wanted.
type Described = Vec<(Evidence, String)>;

fn file_of(directory: &Path, kind: Reason) -> PathBuf {
    directory.join(format!("{kind}.jsonl"))
}

fn own_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    [directory.join(SUMMARY)].into_iter().chain(Reason::KINDS.iter().map(|&kind| file_of(directory, kind)))
}

struct Outlet<'a> {
    listener: Listener<'a>,
    directory: Option<&'a Path>,
    /// One for each kind, once there is something to put in the place of an earlier run's.
    files: Vec<File>,
    by_kind: Vec<(Reason, u64)>,
    by_field: Heaviest,
    by_key: Heaviest,
    first: Vec<Evidence>,
    cards: Vec<(Reason, Card)>,
}

impl Outlet<'_> {
    fn take(&mut self, described: Described) -> Result<()> {
        let lines = |is_wanted: &dyn Fn(Reason) -> bool| -> String {
            described
                .iter()
                .filter(|(each, _)| is_wanted(each.reason))
                .map(|(_, line)| line.as_str())
                .collect()
        };
        self.write_files(|kind| lines(&|each| each == kind))?;
        match &mut self.listener {
            Listener::None => {}
            Listener::Callback(callback) => described.iter().for_each(|(difference, _)| callback(difference)),
            Listener::Writer(writer) => {
                (writer.write_all(lines(&|_| true).as_bytes()).and_then(|()| writer.flush()))
                    .map_err(|cause| Error::output("the output", &cause))?
            }
        }
        for (difference, _) in described {
            let (kind, count) =
                self.by_kind.iter_mut().find(|(kind, _)| *kind == difference.reason).expect("it is a kind");
            *count += 1;
            self.cards.extend((*count <= SAMPLED as u64).then(|| (*kind, Card::of_difference(&difference))));
            difference.fields.iter().for_each(|field| self.by_field.add(&field.name, 1));
            self.by_key.add(&difference.key, 1);
            self.first.extend((self.first.len() < Differences::FIRST).then_some(difference));
        }
        Ok(())
    }

    fn write_files(&mut self, lines_of: impl Fn(Reason) -> String) -> Result<()> {
        let Some(directory) = self.directory else { return Ok(()) };
        if self.files.is_empty() {
            out_dir::clear(directory, own_files(directory))?;
        }
        for (nth, &kind) in Reason::KINDS.iter().enumerate() {
            let path = file_of(directory, kind);
            let mut write = || -> io::Result<()> {
                if self.files.len() == nth {
                    self.files.push(File::create(&path)?);
                }
                self.files[nth].write_all(lines_of(kind).as_bytes())
            };
            write().map_err(|cause| Error::output(path.display(), &cause))?;
        }
        Ok(())
    }
}

pub(super) struct Listing<'a> {
    plan: &'a Plan,
    wants_json: bool,
    findings: VecDeque<Finding>,
    described: InOrder<Described>,
    /// `None` while it is writing.
    outlet: Option<Box<Outlet<'a>>>,
}

impl<'a> Listing<'a> {
    /// Fails if writing would destroy an input.
    pub fn new(plan: &'a Plan, listener: Listener<'a>) -> Result<Self> {
        let directory = plan.job.out.as_deref();
        directory
            .into_iter()
            .flat_map(own_files)
            .try_for_each(|path| protect_inputs("--out", &path, &plan.partitions))?;
        let wants_json = directory.is_some() || matches!(listener, Listener::Writer(_));
        let (files, by_field, by_key, first, cards) = Default::default();
        let by_kind = Reason::KINDS.iter().map(|&kind| (kind, 0)).collect();
        let outlet = Box::new(Outlet { listener, directory, files, by_kind, by_field, by_key, first, cards });
        Ok(Listing {
            plan,
            wants_json,
            findings: VecDeque::new(),
            described: InOrder::default(),
            outlet: Some(outlet),
        })
    }

    pub fn push(&mut self, findings: Vec<Finding>) {
        if self.findings.is_empty() {
            // The end of a feed can bring millions, which are not worth copying.
            self.findings = findings.into();
        } else {
            self.findings.extend(findings);
        }
    }

    pub fn has_room(&self) -> bool {
        self.findings.len() < CHUNK
    }

    pub fn is_idle(&self) -> bool {
        self.findings.is_empty() && self.described.is_empty() && self.outlet.is_some()
    }

    pub fn task(&mut self) -> Option<Task<'a, DiffPipeline<'a>>> {
        if self.described.peek().is_some()
            && let Some(mut outlet) = self.outlet.take()
        {
            let described = self.described.pop()?;
            let write = move || (outlet.take(described), outlet);
            return Some(Task::new("write", write, |pipeline: &mut DiffPipeline<'a>, (written, outlet)| {
                pipeline.listing.outlet = Some(outlet);
                written
            }));
        }
        if self.findings.is_empty() || self.described.len() >= self.plan.budget.depth {
            return None;
        }
        let (plan, wants_json, ticket) = (self.plan, self.wants_json, self.described.reserve());
        let chunk: Vec<Finding> = self.findings.drain(..CHUNK.min(self.findings.len())).collect();
        let describe = move |finding: Finding| {
            let evidence = Evidence::new(plan, &finding.difference);
            let line = if wants_json { evidence.to_json() } else { String::new() };
            (evidence, line)
        };
        let work = move || chunk.into_iter().map(describe).collect();
        Some(Task::new("describe", work, |pipeline: &mut DiffPipeline<'a>, described| {
            pipeline.listing.described.fill(ticket, described);
            Ok(())
        }))
    }

    /// Makes the files that have had no differences, and sums up.
    pub fn finish(self) -> Result<(Differences, Vec<(Reason, Card)>)> {
        let mut outlet = self.outlet.expect("everything has been written");
        outlet.write_files(|_| String::new())?;
        let Outlet { by_kind, by_field, by_key, first, cards, .. } = *outlet;
        Ok((Differences { by_kind, by_field: by_field.ranking(), by_key: by_key.ranking(), first }, cards))
    }
}

pub(super) fn write_summary(directory: &Path, verdict: &str) -> Result<()> {
    let path = directory.join(SUMMARY);
    fs::write(&path, verdict).map_err(|cause| Error::output(path.display(), &cause))
}
