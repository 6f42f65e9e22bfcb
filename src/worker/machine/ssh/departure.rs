//! Getting a job to its machine: the snapshot, the checks there, and the launch.

use std::path::PathBuf;
use std::sync::Arc;

use super::link::{self, Link, LinkTarget};
use super::messages::{self, Checked, LaunchOrder, Ready, Reply, Request};
use super::{parcel, results};
use crate::checks::definitions;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Budget, Name};
use crate::sys::blocking;
use crate::sys::git::Git;
use crate::worker::Run;
use crate::worker::machine::contact;
use crate::worktree::transfer::{Origin, Outgoing, Setup, Stock};

pub fn order(run: &Run) -> Box<LaunchOrder> {
    let mut order = LaunchOrder::of(&run.store, &run.record(), run.lineage.by_model);
    // The link may be down while it spends, so it cannot draw on an account here as it goes.
    for account in &run.lineage.accounts {
        let mut account = account.clone();
        if account.job == run.name {
            account.sharers = 1;
        }
        order.budget = Budget::least(order.budget, account.share(&run.store.spent(&account.job)));
    }
    order
}

/// Takes the snapshot while the link comes up. A job that waits for others gets their files too, and
/// so only has its machine checked now.
pub async fn prepare(run: &Run) -> Result<()> {
    if run.plan.awaited().next().is_some() {
        return open_checked(run).await.map(drop);
    }
    let (taken, checked) = tokio::join!(take_snapshot(run), open_checked(run));
    let (link, checked) = taken.and(checked)?;
    let ready = offer(run, link, checked).await?;
    run.ready.replace(Some(ready));
    run.update(|_| {})
}

pub async fn take_snapshot(run: &Run) -> Result<()> {
    if run.outgoing.borrow().is_some() {
        return Ok(());
    }
    let on = run.plan.on.clone().unwrap_or_default();
    let dir = run.plan.dir.clone();
    let name = run.name.clone();
    let script = run.settings.worktree_setup.clone();
    let own_checkout = run.plan.isolation.as_ref().map(|it| it.checkout.clone());
    let origin = match (results::worktree_of(run), on.base) {
        (Some(tree), _) => Origin::Worktree(tree.into()),
        (None, Some(commit)) => Origin::Commit(dir.clone(), commit),
        (None, None) => Origin::Files(dir.clone()),
    };
    let take = move || {
        let mut outgoing = Outgoing::default();
        if on.dir.is_some() {
            return outgoing.add_extras(&dir, "".as_ref(), &on.send).map(|()| (outgoing, None));
        }
        let mut code = outgoing.read_project(origin, &name)?;
        // The plan's paths are those of the checkout, even for a job with a worktree.
        code.checkout = own_checkout.unwrap_or(code.checkout);
        let subdir: PathBuf = dir.strip_prefix(&code.checkout).unwrap_or("".as_ref()).into();
        outgoing.add_extras(&dir, &subdir, &on.send)?;
        code.held = outgoing.held();
        if let (Some(project), Some(script)) = (&mut outgoing.project, script) {
            let dependencies = definitions::dependencies(&Git::at(&code.checkout), &code.tree)?;
            project.setup = Some(Setup { script, dependencies });
        }
        Ok::<_, Error>((outgoing, Some(code)))
    };
    let (outgoing, code) = blocking::run(take).await?;
    run.remote(|remote| remote.code = code);
    run.outgoing.replace(Some(Arc::new(outgoing)));
    Ok(())
}

async fn open_checked(run: &Run) -> Result<(Link, Checked)> {
    let is_launch = !run.record().is_on_machine();
    let way = LinkTarget { host: messages::host(&run.plan), node: None, is_launch };
    let mut link = link::open(&run.store, &run.children, way).await?;
    let checked = messages::check(&mut link, order(run)).await.map_err(|it| placed(run, it))?;
    Ok((link, checked))
}

/// A refusal says which machine it is from.
fn placed(run: &Run, error: Error) -> Error {
    match &run.plan.on {
        Some(on) if error.kind == ErrorKind::Refused => error.at(format!("on {}", on.name)),
        _ => error,
    }
}

/// Frees the trees that ended jobs still have there, and finds out what the machine lacks.
async fn offer(run: &Run, mut link: Link, checked: Checked) -> Result<Ready> {
    let order = order(run);
    let is_home = |job: &Name| match run.store.read(job) {
        Ok(Some(job)) if !job.is_live() => job.progress.remote.is_some_and(|it| it.is_home()),
        _ => false,
    };
    for job in checked.remote_jobs.into_iter().filter(is_home) {
        messages::ask(&mut link, &Request::Release { origin: order.origin.clone(), job }).await?;
    }
    let project = run.outgoing.borrow().as_ref().and_then(|it| it.project.clone());
    let mut stock = Stock::default();
    if let Some(project) = project {
        let offer = Request::Offer { order, project: project.into() };
        match messages::ask(&mut link, &offer).await.map_err(|error| placed(run, error))? {
            Reply::Stock(theirs) => stock = theirs,
            _ => return Err(link.end.why()),
        }
    }
    Ok(Ready { link, node: checked.node, stock })
}

pub async fn launch(run: &Run) -> Result<Link> {
    let Ready { link, node, stock } = match run.ready.take() {
        Some(ready) => ready,
        None => {
            let (link, checked) = open_checked(run).await?;
            offer(run, link, checked).await?
        }
    };
    // An earlier try may have started it on another login node, which alone can tell.
    let first = run.remote(|remote| remote.login_node.get_or_insert(node.clone()).clone());
    if first != node && run.record().is_on_machine() {
        return Ok(link);
    }
    run.remote(|remote| remote.login_node = Some(node));
    let outgoing = run.outgoing.borrow().clone().unwrap_or_default();
    let shipment = blocking::run(move || outgoing.shipment(&stock)).await;
    let shipment = shipment.map_err(Error::into_refusal)?;
    parcel::send(&link.sender, &shipment, Request::File)
        .await
        .map_err(|error| if error.kind == ErrorKind::Refused { error } else { link.end.why() })?;

    contact::note_sent(run).await?;
    let names = run.plan.on.iter().flat_map(|on| &on.env);
    let env = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
    let members = run.members.borrow().clone();
    let launch = Request::Launch { order: order(run), env, members };
    link.sender.send(&launch).await.map_err(|_| link.end.why())?;
    Ok(link)
}
