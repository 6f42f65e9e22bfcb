//! The remote end of an ssh link. It starts an ordinary job for another machine, and reports on it. The
//! job does not depend on this process, which ends with the link.

mod remote_job;
mod report;

use std::io::{self, Write};
use std::rc::Rc;

use tokio::task::spawn_local;

use self::remote_job::RemoteJob;
use crate::control::{Caller, doorbell, kill};
use crate::error::{Context, OrLog, Result};
use crate::sys::frames::{self, Receiver, Sender};
use crate::sys::{diagnostics, ssh};
use crate::worker::machine::link::{Reply, Request};

pub async fn serve() -> Result<()> {
    let caller = Caller { parent: None, host: None, job: None, ..Caller::from_env()? };
    diagnostics::start(caller.store.diagnostics_path());
    writeln!(io::stdout(), "{}", ssh::GREETING).cannot("greet")?;
    let (sender, receiver) = frames::open(tokio::io::stdin(), tokio::io::stdout());
    match obey(&caller, Rc::new(sender), receiver).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).cannot("serve the link")
        }
        _ => Ok(()),
    }
}

async fn obey(caller: &Caller, sender: Rc<Sender>, mut receiver: Receiver) -> io::Result<()> {
    let (mut pack, mut followed) = (tempfile::tempfile()?, None);
    loop {
        let (request, bytes) = receiver.receive().await?;
        let (store, sender) = (caller.store.clone(), Rc::clone(&sender));
        match (request, followed.clone()) {
            (Request::Check(order), _) => {
                sender
                    .send(
                        &remote_job::check(caller, *order)
                            .await
                            .map_or_else(Reply::Refused, Reply::Checked),
                    )
                    .await?
            }
            (Request::Pack, _) => pack.write_all(&bytes)?,
            (Request::Launch { order, env, members }, _) => {
                let pack = std::mem::replace(&mut pack, tempfile::tempfile()?);
                if let Err(error) = RemoteJob::launch(caller, *order, env, members, pack).await {
                    sender.send(&Reply::Refused(error)).await?;
                }
            }
            (Request::Follow { order, from }, _) => {
                match RemoteJob::find(&store, &order).await.map_err(io::Error::other)? {
                    None => sender.send(&Reply::Unknown).await?,
                    Some((remote_job, job)) => {
                        followed = Some(job.clone());
                        spawn_local(async move {
                            if let Err(error) =
                                report::all(&store, &sender, remote_job, job, *order, from).await
                            {
                                // The other side reads this as why the link has ended, and tries again.
                                eprintln!("{error}");
                                std::process::exit(1);
                            }
                        });
                    }
                }
            }
            (Request::Steer { id, text, now }, Some(job)) => {
                spawn_local(async move {
                    sender
                        .send(&Reply::Steered {
                            id,
                            answer: doorbell::steer(&store, &job, text, now).await,
                        })
                        .await
                });
            }
            (Request::Keys, Some(job)) => {
                let typed =
                    async { kill::server_of(&store.require(&job)?).send_keys(&job, &bytes).await };
                typed.await.or_log("pass keys on");
            }
            (Request::Kill { why }, Some(job)) => {
                spawn_local(
                    async move { kill::kill(&store, &job, &why).await.or_log("kill a job") },
                );
            }
            (Request::Steer { .. } | Request::Keys | Request::Kill { .. }, None) => {}
            (Request::Release { origin, job }, _) => {
                RemoteJob::release(&store, &origin, &job).or_log("release a job");
                sender.send(&Reply::Released).await?;
            }
        }
    }
}
