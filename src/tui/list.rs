//! The list of jobs: their order, what is folded or filtered away, and which one is selected.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::pager::Movement;
use crate::job::{Name, Record};
use crate::sys;
use crate::view::overview::{self, Concern, Jobs, Project};

/// How much of a command or a prompt the filter searches.
const SEARCHED_BYTES: usize = 2000;

pub struct Row {
    pub job: Name,
    pub label: String,
    /// How many jobs it is below.
    pub depth: usize,
    /// How many of the jobs right below it are folded away.
    pub folded: usize,
}

#[derive(Default)]
pub struct List {
    pub jobs: Jobs,
    pub rows: Vec<Row>,
    project: Project,
    filter: String,
    at: usize,
    /// The jobs that the person has folded or unfolded. Any other job is unfolded while anything in
    /// it is live.
    unfolded: HashMap<Name, bool>,
    top: usize,
    height: usize,
}

impl List {
    pub fn new(project: Project) -> Self {
        Self { project, ..Self::default() }
    }

    pub fn selected(&self) -> Option<&Record> {
        self.jobs.get(&self.rows.get(self.at)?.job)
    }

    /// Whether the person searches, or has come to the end of the list.
    pub fn looks_further(&self) -> bool {
        !self.filter().is_empty()
            || self.rows.last().map(|row| &row.job) == self.selected().map(|job| &job.name)
    }

    pub fn has_live(&self) -> bool {
        self.jobs.values().any(Record::is_live)
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: &str) {
        filter.trim().clone_into(&mut self.filter);
        self.arrange();
        let is_match = |row: &Row| self.matches(&self.jobs[&row.job]);
        if !self.rows.get(self.at).is_some_and(is_match) {
            self.at = self.rows.iter().position(is_match).unwrap_or(0);
        }
    }

    pub fn step(&mut self, step: Movement) {
        self.at = step.from(self.at, self.height, self.rows.len().saturating_sub(1));
    }

    /// Returns whether the job has a row.
    pub fn select(&mut self, job: &Name) -> bool {
        self.rows.iter().position(|row| row.job == *job).map(|at| self.at = at).is_some()
    }

    pub fn unfold(&mut self) {
        self.unfolded.extend(self.rows.get(self.at).map(|row| (row.job.clone(), true)));
        self.arrange();
    }

    /// Folds the selected job or, if nothing shows below it, the job that it belongs to.
    pub fn fold(&mut self) {
        let Some(depth) = self.rows.get(self.at).map(|row| row.depth) else { return };
        if self.rows.get(self.at + 1).is_none_or(|next| next.depth <= depth) {
            let Some(owner) = self.rows[..self.at].iter().rposition(|row| row.depth < depth) else {
                return;
            };
            self.at = owner;
        }
        self.unfolded.insert(self.rows[self.at].job.clone(), false);
        self.arrange();
    }

    /// Scrolls just enough to show the selected row. Returns the indexes of the first visible row
    /// and of the selected one.
    pub fn fit(&mut self, height: usize) -> (usize, usize) {
        self.height = height;
        let top = self.top.min(self.rows.len().saturating_sub(height));
        self.top = top.max((self.at + 1).saturating_sub(height)).min(self.at);
        (self.top, self.at)
    }

    /// Makes the rows anew. Jobs that wait for an answer come first, and then this project's: the live
    /// ones, those that need the person, and what ended last. The selection stays on its job.
    pub fn arrange(&mut self) {
        let selected = self.rows.get(self.at).map(|row| row.job.clone());
        // A loop's end must not fold away the iteration that someone is reading.
        let above = selected.iter().filter_map(|job| self.jobs.get(job)).flat_map(|j| &j.ancestors);
        self.unfolded.extend(above.map(|job| (job.clone(), true)));
        self.unfolded.retain(|job, _| self.jobs.contains_key(job));

        let live = self.lines_of(Record::is_live);
        let found = self.lines_of(|j| self.matches(j));
        let mut below = HashMap::<_, Vec<_>>::new();
        for job in self.jobs.values().filter(|job| found.contains(&job.name)) {
            let owner = overview::owner(&self.jobs, job).map(|owner| &owner.name);
            below.entry(owner).or_default().push(job);
        }
        let mut tops = below.remove(&None).unwrap_or_default();
        let now = sys::now();
        let urgent = self.lines_of(|job| overview::concerns(job).any(Concern::is_urgent));
        let needy = self.lines_of(|job| overview::needs_person(job, now));
        tops.sort_by_cached_key(|job| {
            let is_live = live.contains(&job.name);
            (
                urgent.contains(&job.name),
                self.project.has(job),
                is_live,
                needy.contains(&job.name),
                if is_live { None } else { job.completed_at },
                job.age_key(),
            )
        });

        let mut rows = Vec::new();
        let mut stack: Vec<_> = tops.into_iter().map(|job| (job, 0)).collect();
        while let Some((job, depth)) = stack.pop() {
            let mut parts = below.remove(&Some(&job.name)).unwrap_or_default();
            let chosen = self.unfolded.get(&job.name).copied();
            if !self.filter.is_empty() || chosen.unwrap_or_else(|| live.contains(&job.name)) {
                parts.sort_by_cached_key(|part| Reverse((number_in(job, part), part.age_key())));
                stack.extend(parts.drain(..).map(|part| (part, depth + 1)));
            }
            let label = self.label(job);
            rows.push(Row { job: job.name.clone(), label, depth, folded: parts.len() });
        }
        self.rows = rows;
        if !selected.is_some_and(|job| self.select(&job)) {
            self.step(Movement::Rows(0));
        }
    }

    /// The jobs that pass a test, and all that are above them.
    fn lines_of(&self, test: impl Fn(&Record) -> bool) -> HashSet<&Name> {
        let passing = self.jobs.values().filter(|job| test(job));
        passing.flat_map(|job| job.ancestors.iter().chain([&job.name])).collect()
    }

    fn matches(&self, job: &Record) -> bool {
        if self.filter.is_empty() {
            return true;
        }
        let work = job.plan.work();
        let state = job.state();
        let concerns: Vec<_> = overview::concerns(job).map(Concern::words).collect();
        let profile = job.plan.kind.agent().map(|agent| &agent.task.profile);
        let fields = [
            job.name.as_str(),
            job.plan.label.as_deref().unwrap_or_default(),
            profile.and_then(|profile| profile.agent.as_deref()).unwrap_or_default(),
            profile.and_then(|profile| profile.backend.as_deref()).unwrap_or_default(),
            &state,
            &concerns.join(" "),
            job.plan.kind.noun(),
            &work[..work.floor_char_boundary(SEARCHED_BYTES)],
            job.model().unwrap_or_default(),
            job.parent.as_deref().unwrap_or_default(),
            &job.workspace.cwd.to_string_lossy(),
        ];
        let text = fields.join("\n").to_lowercase();
        self.filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }

    /// A job's label. A part leaves out the name of its loop or group.
    fn label(&self, job: &Record) -> String {
        let slug = job.name.slug();
        let short = overview::whole(&self.jobs, job).and_then(|whole| {
            let own = slug.strip_prefix(whole.name.slug())?.strip_prefix('-')?;
            Some(whole.plan.kind.part_name(own))
        });
        short.or(job.plan.label.clone()).unwrap_or_else(|| slug.to_owned())
    }
}

/// A member's place in its group, since members that start together are launched in any order.
fn number_in(whole: &Record, part: &Record) -> Option<usize> {
    match whole.plan.kind.group()? {
        group if group.is_list() => part.plan.slug.rsplit('-').next()?.parse().ok(),
        group => group
            .members()
            .iter()
            .position(|it| whole.plan.slug_of_part(&it.name) == part.plan.slug),
    }
}
