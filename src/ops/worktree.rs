//! `worktree`: look at ended jobs' work, update it, land it, or discard it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::control::launch::{Launched, launch};
use crate::control::{Caller, landing, prepare};
use crate::error::{Error, OrLog, Result};
use crate::guard;
use crate::job::landing::{Landing, Method, Report};
use crate::job::{Combine, Group, Kind, Members, Plan, Record, Role, Status, Worktree, name};
use crate::sys::blocking::{self, Offloaded};
use crate::sys::crash;
use crate::sys::git::Git;
use crate::text::listed;
use crate::text::value::given;
use crate::worktree::{self, Diff, Lander};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Diff,
    Apply,
    #[serde(alias = "cherry_pick")]
    CherryPick,
    Merge,
    Update,
    Discard,
}

pub struct Reply {
    pub report: Report,
    pub patch: Vec<u8>,
}

pub struct Request {
    /// A group that has no worktree stands for its members.
    pub jobs: Vec<String>,
    pub action: Action,
    pub diff: Diff,
    /// Whether a diff has only what has changed since the last steer.
    pub since_steer: bool,
    pub message: Option<String>,
    /// The branch, if not the one that is checked out.
    pub onto: Option<String>,
    pub checks: Vec<String>,
    /// Whether a worktree goes once its work has landed.
    pub discard: bool,
    /// These skip the checks and the commit hooks. Only a person may.
    pub force: bool,
    pub no_verify: bool,
}

impl Request {
    pub fn new(jobs: Vec<String>, action: Action) -> Self {
        Self {
            jobs,
            action,
            diff: Diff::Readable,
            since_steer: false,
            message: None,
            onto: None,
            checks: Vec::new(),
            discard: false,
            force: false,
            no_verify: false,
        }
    }

    fn commits(&self) -> bool {
        matches!(self.action, Action::Merge | Action::CherryPick)
    }

    fn check(&self, caller: &Caller) -> Result<()> {
        if self.no_verify && caller.lineage().by_model {
            return Err(Error::refused("only a person can skip the commit hooks")
                .hint("leave --no-verify out, and fix what the hooks report"));
        }
        if self.force && caller.lineage().by_model {
            return Err(Error::refused("only a person can land work without its checks")
                .hint("leave --force out, and make the checks pass"));
        }
        let has_branch = self.commits() || self.action == Action::Update;
        if !self.commits() && !self.checks.is_empty() || !has_branch && self.onto.is_some() {
            return Err(Error::refused("checks and a branch are for work that is committed")
                .hint("use merge or cherry-pick, or leave them out"));
        }
        Ok(())
    }
}

/// The jobs with a worktree, newest first, and each worktree once. A race stands for its winner.
pub fn list(caller: &Caller, with_landed: bool) -> Result<Vec<Record>> {
    let mut jobs = caller.store.unsettled()?;
    jobs.retain(|job| caller.parent.is_none() || job.parent == caller.parent);
    jobs.sort_by_key(|job| (job.plan.role == Role::Part, -job.started_at));
    let mut seen = HashSet::new();
    jobs.retain(|job| {
        let tree = job.workspace.worktree.as_ref().filter(|tree| seen.insert(tree.path.clone()));
        tree.and(job.kept_worktree())
            .is_some_and(|tree| worktree::exists(tree) && (with_landed || !tree.landed))
    });
    // A job that was lost, or stopped while git looked at its files, has not counted them.
    for job in jobs.iter_mut().filter(|job| !job.is_live() && job.progress.changes.is_none()) {
        if let Some(tree) = &mut job.workspace.worktree {
            job.progress.changes = worktree::measure(tree).or_log("count a job's changes");
        }
    }
    Ok(jobs)
}

/// Tells `each` what has become of each job, and goes on after one has failed. Work that is to be
/// checked is left to a new job, which is returned.
pub async fn run(
    caller: &Caller,
    mut request: Request,
    mut each: impl FnMut(Result<Reply>) -> Result<()>,
) -> Result<Option<Launched>> {
    request.onto = given(request.onto);
    request.checks.retain(|check| !check.trim().is_empty());
    request.check(caller)?;
    // First, so that a mistyped name changes nothing.
    let jobs = find(caller, &request).await?;
    let mut landing = plan_landing(&request, &jobs)?;
    let has_checks = |job: &Job| landing::checked_job(&job.sharers).is_some();
    let is_checked = request.commits()
        && !request.force
        && (!request.checks.is_empty() || jobs.iter().any(has_checks));

    for job in &jobs {
        match job.run(&request, &landing, is_checked).await {
            Ok(Some(reply)) => each(Ok(reply))?,
            Ok(None) => landing.jobs.push(job.record.name.clone()),
            Err(error) if jobs.len() > 1 => each(Err(error.at(&job.record.name)))?,
            Err(error) => return Err(error),
        }
    }
    let Some(first) = landing.jobs.first() else { return Ok(None) };
    let slug = name::slug(&format!("land-{}", first.slug()));
    let title = format!("Land {} on {}", listed(&landing.jobs), landing.onto.name());
    let kind = Kind::Group(Group::new(title, Members::Named(Vec::new()), Combine::Land).into());
    let checkout = jobs[0].worktree().checkout.clone();
    let plan = Plan { slug, landing: Some(landing), ..Plan::new(kind, checkout) };
    launch(caller, plan.into()).await.map(Some)
}

async fn find<'a>(caller: &'a Caller, request: &Request) -> Result<Vec<Job<'a>>> {
    let store = &caller.store;
    let mut jobs = Vec::<Job>::new();
    for given in &request.jobs {
        let named = landing::resolve_work(caller, given).await?;
        let is_member = named.workspace.worktree.is_none();
        let records = if is_member { members(caller, &named, request)? } else { vec![named] };
        for record in records {
            if !jobs.iter().flat_map(|job| &job.sharers).any(|job| job.name == record.name) {
                let sharers = landing::sharers(store, &record);
                jobs.push(Job { caller, record, sharers, is_member });
            }
        }
    }
    if jobs.is_empty() {
        return Err(Error::refused("no job is named").hint("`pi-bg worktree list` shows them"));
    }
    Ok(jobs)
}

/// Those of a group's members whose work is left.
fn members(caller: &Caller, group: &Record, request: &Request) -> Result<Vec<Record>> {
    let name = &group.name;
    if group.is_live() && group.plan.kind.group().is_some() {
        return Err(Error::refused(format!("{name} is still running"))
            .hint("wait for its end, or name the members that have ended"));
    }
    let mut members = landing::members(&caller.store, group);
    if members.is_empty() {
        return Err(Error::refused(format!("{name} has no worktree"))
            .hint("only a job that was started with one does"));
    }
    members.retain(|job| job.kept_worktree().is_some());
    if members.is_empty() {
        return Err(Error::refused(format!("no member of {name} has a worktree left"))
            .hint(format!("`pi-bg items {name}` shows what has become of each")));
    }
    if group.plan.kind.is_race() && request.action != Action::Discard {
        let names: Vec<_> = members.iter().map(|job| &job.name).collect();
        return Err(Error::refused(format!("{name} has no winner, and so no worktree"))
            .hint(format!("its members have their own: {}", listed(&names))));
    }
    Ok(members)
}

fn plan_landing(request: &Request, jobs: &[Job]) -> Result<Landing> {
    let mut landing = Landing {
        method: match request.action {
            Action::Apply => Method::Apply,
            Action::CherryPick => Method::CherryPick,
            _ => Method::Merge,
        },
        message: given(request.message.clone()),
        discard: request.discard,
        no_verify: request.no_verify,
        checks: request.checks.clone(),
        ..Landing::default()
    };
    if !request.commits() && request.action != Action::Update {
        return Ok(landing);
    }
    let checkout = Git::at(&jobs[0].worktree().checkout);
    if jobs.iter().any(|job| job.worktree().checkout != checkout.top) {
        return Err(Error::refused("these jobs were started in different checkouts")
            .hint("name the jobs of one checkout at a time"));
    }
    if request.commits() && guard::covers(&checkout.common_dir()?) {
        return Err(guard::refusal("merge or cherry-pick"));
    }
    landing.onto = worktree::onto(&checkout, request.onto.as_deref())?;
    if request.action == Action::Update && landing.onto.start.is_some() {
        return Err(Error::refused(format!("there is no branch {}", landing.onto.name()))
            .hint("name the branch that the work is to land on"));
    }
    Ok(landing)
}

/// A job that has, or has had, a worktree.
struct Job<'a> {
    caller: &'a Caller,
    record: Record,
    sharers: Vec<Record>,
    /// Whether only its group was named.
    is_member: bool,
}

impl Job<'_> {
    fn worktree(&self) -> &Worktree {
        self.record.workspace.worktree.as_ref().expect("it was found by its worktree")
    }

    /// Returns `None` for work that may land but has to be checked first.
    async fn run(
        &self,
        request: &Request,
        landing: &Landing,
        is_checked: bool,
    ) -> Result<Option<Reply>> {
        let Self { caller, record, .. } = self;
        let tree = match request.action {
            Action::Diff => prepare::worktree_of(record).await?,
            _ => prepare::idle_worktree(&caller.store, record).await?,
        };
        let tree = if request.since_steer { worktree::since_steer(&tree)? } else { tree };
        let changes = record.progress.changes.clone().unwrap_or_default();
        let mut report = Report::new(record.name.clone(), changes);
        if self.repeat_discard(request, &mut report).await? {
            return Ok(Some(Reply { report, patch: Vec::new() }));
        }
        let lander = landing::lander(&self.sharers, tree, landing).await?;
        report.changes = lander.work.changes.clone();
        let mut patch = Vec::new();
        match request.action {
            Action::Diff => {
                let path = lander.worktree.path.display();
                report.say(format!("{path}: {}.", landing::files(&lander.work)));
                patch = worktree::diff(&lander.worktree, &lander.work, request.diff)?;
            }
            Action::Discard => {
                let discarded = prepare::discard(&caller.store, record, Some(lander.work)).await?;
                crash::point();
                landing::describe_discard(&caller.store, record, discarded, false, &mut report);
            }
            Action::Update => self.update(lander, &mut report).await?,
            Action::Apply | Action::CherryPick | Action::Merge => {
                let objection = landing::objection(&self.sharers, &lander.work);
                self.check_state(request, objection.as_deref())?;
                if is_checked {
                    return Ok(None);
                }
                self.land(lander, landing, &mut report).await?;
                if let Some(why) = objection {
                    report.say(format!("The work is not green: {why}."));
                }
            }
        }
        Ok(Some(Reply { report, patch }))
    }

    fn check_state(&self, request: &Request, objection: Option<&str>) -> Result<()> {
        if let Some(why) = objection
            && request.commits()
            && !request.force
        {
            return Err(landing::refusal(&self.record.name, why));
        }
        let last = self.sharers.last().unwrap_or(&self.record);
        let status = last.status;
        let is_green = landing::checked_job(&self.sharers).is_some_and(landing::has_ended_green);
        if self.is_member && status != Status::Done && !is_green && !request.force {
            return Err(Error::refused(format!("it is {status}, so it is left out"))
                .hint("name it by itself to land its work"));
        }
        Ok(())
    }

    async fn land(&self, lander: Lander, landing: &Landing, report: &mut Report) -> Result<()> {
        // Hooks and signing can take minutes, and a server has other calls to answer meanwhile.
        let (landed, lander) = blocking::run(move || (lander.land(), lander)).await;
        let update = landing.how_to_update(&self.record.name);
        let landed = landed.map_err(|setback| setback.into_error(update))?;
        landing::describe(&lander, landed.as_ref(), report);
        let store = &self.caller.store;
        let lander = Offloaded::new(lander);
        let cleared =
            landing::clear_up(store, &self.record, &lander, landing.discard, report).await;
        cleared.map(drop).map_err(|error| error.after("the work has landed, but"))
    }

    async fn update(&self, lander: Lander, report: &mut Report) -> Result<()> {
        // A recovery goes back to the loop's last checkpoint, and would undo the branch's work.
        if let Some(job) = landing::checked_job(&self.sharers).filter(|job| job.was_cut_short()) {
            return Err(Error::refused(format!("{} was interrupted", job.name))
                .hint("recover it or resume it first"));
        }
        let Lander { mut worktree, work, onto, .. } = lander;
        report.branch = onto.branch.clone();
        let branch = onto.name().to_owned();
        let path = worktree.path.display().to_string();
        let update = move || {
            let updated = worktree::update(&mut worktree, &work, &onto)?;
            Ok::<_, Error>((updated, worktree::measure(&mut worktree)?, worktree))
        };
        let (updated, changes, now) = blocking::run(update).await?;
        prepare::note_update(&self.caller.store, &self.record, &now);
        report.changes = changes;
        if !updated.has_changed {
            report.say(format!("Nothing to do: {path} already has the tip of {branch}."));
        } else if updated.conflicts.is_empty() {
            report.say(format!("Brought {branch} into {path}, with no conflict."));
        } else {
            let files = listed(&updated.conflicts);
            report.say(format!("Brought {branch} into {path}. These files conflict: {files}."));
            report.say("Resolve them there, or resume the agent to do it, and then merge.");
        }
        if updated.has_undone_commits {
            report.say("Its own commits did not apply, and are now uncommitted changes.");
        }
        if let Some(saved) = &updated.saved {
            report.say(format!("The work as it was is in {saved}."));
        }
        if let Some(dir) = updated.rescued {
            landing::note_rescued(dir, report);
        }
        report.conflicts = updated.conflicts;
        report.saved = updated.saved;
        Ok(())
    }

    /// Finishes a discard that was interrupted. True if the request has nothing more to do.
    async fn repeat_discard(&self, request: &Request, report: &mut Report) -> Result<bool> {
        let store = &self.caller.store;
        let tree = self.worktree().clone();
        let Some(discarded) = blocking::run(move || worktree::removed(&tree)).await? else {
            return Ok(false);
        };
        prepare::note(store, &self.record, |tree| {
            tree.removed = true;
            tree.saved = discarded.saved.clone();
        });
        let has_landed = self.worktree().landed && (request.discard || request.commits());
        if has_landed {
            let checkout = self.worktree().checkout.display();
            report.say(format!("Its work has landed in {checkout} already."));
        } else if request.action != Action::Discard {
            return Ok(false);
        }
        landing::describe_discard(store, &self.record, discarded, has_landed, report);
        Ok(true)
    }
}
