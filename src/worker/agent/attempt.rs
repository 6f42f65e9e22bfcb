//! One run of an agent's process: what each event means for the job, and when the run is over.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::briefing;
use super::calls::{Calls, tool_silence, waits_in_queue};
use super::ending::End;
use super::event::{AgentOrder, Event, Message, Protocol, Stop};
use super::limits::{self, LimitRuling};
use super::process::Process;
use super::repeats;
use super::state::AgentState;
use super::watchdog::{Alarm, Watchdog};
use crate::error::Error;
use crate::job::agent::schema;
use crate::job::{Condition, Failure, FailureClass, Outcome, Usage};
use crate::sys::blocking;
use crate::text::{duration, one_line};
use crate::worker::inbox::{Manner, SteerId};

/// How long a tool call's newest line may wait to be stored.
const OUTPUT_PACE: Duration = Duration::from_millis(500);

/// How long an agent gets to drop its unread messages. After that it is stopped anyway, and may get
/// them twice.
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(5);

/// A message that the model has yet to hear.
#[derive(Default)]
struct Said {
    /// The steers that it carries.
    steer_ids: Vec<SteerId>,
    /// Whether it is the prompt, without which the attempt cannot do anything.
    is_prompt: bool,
    is_accepted: bool,
}

struct Attempt<'a, 'run> {
    agent: &'a mut AgentState<'run>,
    process: Process<'a>,
    watchdog: Watchdog,
    /// The first message, until the agent is up.
    opening: Option<String>,
    unheard: HashMap<u64, Said>,
    /// The refusals that it has been told of.
    refusals: HashSet<String>,
    busy: bool,
    tool_calls: Calls,
    /// When to store a call's newest line.
    save_due: Option<Instant>,
    calls: FuturesUnordered<LocalBoxFuture<'run, AgentOrder>>,
    paused: bool,
    out_of_grace: bool,
    unsaved: bool,
}

pub async fn run(
    agent: &mut AgentState<'_>,
    protocol: &impl Protocol,
    fallbacks: u32,
) -> Result<End, Error> {
    let run = agent.run;
    let process = Process::start(run, protocol, agent.profile.model_after(fallbacks)).await?;
    let reopening = agent.reopening.take();
    run.note(|progress| {
        let attempts = progress.attempts.unwrap_or(0) + u32::from(reopening.is_none());
        progress.attempts = Some(attempts.max(1));
        progress.usage.get_or_insert_default();
        progress.condition = None;
    });
    let opening = match protocol.remembers_prompt() {
        true => reopening.as_deref().unwrap_or(briefing::CONTINUE),
        false => run.plan.work(),
    };
    let mut attempt = Attempt {
        agent,
        process,
        watchdog: Watchdog::new(&run.settings, Instant::now()),
        opening: Some(opening.to_owned()),
        unheard: HashMap::new(),
        refusals: HashSet::new(),
        busy: false,
        tool_calls: Calls::new(tool_silence(run), Instant::now()),
        save_due: None,
        calls: FuturesUnordered::new(),
        paused: false,
        out_of_grace: false,
        unsaved: true,
    };
    attempt.process.order(AgentOrder::Probe);
    run.inbox.open();

    let end = attempt.follow().await;
    if let End::Interrupted(_) = end {
        _ = tokio::time::timeout(WITHDRAW_TIMEOUT, attempt.withdraw_messages()).await;
    }
    let Attempt { agent, process, calls, .. } = attempt;
    // This withdraws an open question.
    drop(calls);
    if let End::Interrupted(_) = end {
        process.interrupt(run).await;
    }
    agent.transcript.break_off();
    match end {
        End::Finished(_) => run.close_inbox(),
        End::Failed(_) | End::Interrupted(_) => run.note(|progress| {
            if let Some(result) = &mut progress.result {
                agent.answer.break_off(result);
            }
        }),
    }
    run.note(|progress| {
        progress.delegated = protocol.delegated();
        progress.tool_call = None;
    });
    run.save();
    process.end(run.settings.kill_grace).await;
    Ok(end)
}

impl Attempt<'_, '_> {
    async fn follow(&mut self) -> End {
        let run = self.agent.run;
        loop {
            // Don't save during a burst of events, which would write the record once for each.
            if !self.process.has_events() && std::mem::take(&mut self.unsaved) {
                run.save();
            }
            // A steer that overtook the prompt would start the run in its place.
            let takes_steers =
                self.opening.is_none() && !self.unheard.values().any(|said| said.is_prompt);
            let flow = tokio::select! {
                biased;
                (steer, text) = run.inbox.next(), if takes_steers => self.on_steer(steer, text),
                () = run.pause.wanted() => Break(End::Interrupted(briefing::TAKEN_OVER.into())),
                Some(()) = OptionFuture::from(self.save_due.map(sleep_until)) => {
                    self.save_due = None;
                    run.save();
                    Continue(())
                }
                Some(reply) = self.calls.next() => {
                    self.process.order(reply);
                    Continue(())
                }
                event = self.process.next() => match event {
                    Ok(event) => self.on(event).await,
                    Err(death) if self.opening.is_some() => Break(End::Failed(death.at_start_up())),
                    Err(death) => Break(End::Failed(Failure::transient(death.to_string()))),
                },
                () = sleep_until(self.watchdog.due()) => self.on_alarm(),
                Some(()) = OptionFuture::from(self.tool_calls.due().map(sleep_until)) => {
                    self.on_silent_call().await
                }
            };
            if let Break(end) = flow {
                return end;
            }
        }
    }

    /// The next attempt gets the steers that this one has not heard, so this one must not keep them.
    async fn withdraw_messages(&mut self) {
        if self.unheard.is_empty() {
            return;
        }
        self.process.order(AgentOrder::Withdraw);
        self.process.order(AgentOrder::Probe);
        while let Ok(event) = self.process.next().await {
            match event {
                Event::Alive { .. } => return,
                Event::Heard { .. } | Event::Message(_) | Event::Spent { .. } => {
                    _ = self.on(event).await
                }
                _ => {}
            }
        }
    }

    fn say(&mut self, said: Said, text: String) {
        self.agent.last_message_id += 1;
        let id = self.agent.last_message_id;
        self.unheard.insert(id, said);
        self.process.order(AgentOrder::Say { id, text });
    }

    /// Steers that are waiting go with the first message, so that they come before any action.
    fn open(&mut self, mut text: String) {
        let (steer_ids, steers): (Vec<_>, Vec<_>) =
            std::iter::from_fn(|| self.agent.run.inbox.take()).unzip();
        for steer in steers.into_iter().chain(self.agent.limits.warning()) {
            self.agent.transcript.steer(&steer);
            text = format!("{text}\n\n{steer}");
        }
        self.say(Said { steer_ids, is_prompt: true, ..Said::default() }, text);
    }

    /// While a question is open, the next steer is its answer.
    fn on_steer(&mut self, steer: SteerId, text: String) -> ControlFlow<End> {
        let AgentState { run, messages, .. } = *self.agent;
        let manner = run.inbox.manner(steer);
        if manner != Some(Manner::FromPeer) && messages.answer(text.clone()).is_ok() {
            self.agent.transcript.steer(&text);
            run.inbox.settle(steer, Ok(()));
            self.tool_calls.excuse(Instant::now());
        } else if manner == Some(Manner::Urgent) {
            self.agent.transcript.note("interrupted for a steer");
            let call = self.tool_calls.current();
            return Break(End::Interrupted(briefing::interrupted(call.as_ref())));
        } else {
            self.steer(vec![steer], text);
        }
        Continue(())
    }

    async fn on_silent_call(&mut self) -> ControlFlow<End> {
        let run = self.agent.run;
        if self.agent.messages.is_asking() || waits_in_queue(run) {
            self.tool_calls.excuse(Instant::now());
        } else if self.tool_calls.has_hung(run.processes.cpu_time().await, Instant::now())
            && let Some(call) = self.tool_calls.current()
        {
            let silence = duration::show(tool_silence(run).unwrap_or_default());
            self.agent.transcript.note(format!("stopped a call that was silent for {silence}"));
            return Break(End::Interrupted(briefing::hung(&call, &silence)));
        }
        Continue(())
    }

    /// Keeps the record's view of the running call current.
    fn follow_calls(&mut self, event: &Event) {
        self.tool_calls.notice(event, Instant::now());
        let call = self.tool_calls.current();
        if self.agent.run.record().progress.tool_call == call {
            return;
        }
        self.agent.run.note(|progress| progress.tool_call = call);
        if let Event::ToolOutput { .. } = event {
            self.save_due.get_or_insert(Instant::now() + OUTPUT_PACE);
        } else {
            self.unsaved = true;
        }
    }

    fn steer(&mut self, steer_ids: Vec<SteerId>, text: String) {
        self.agent.transcript.steer(&text);
        // The space keeps an agent from mistaking a path, say, for one of its slash commands.
        let text = if text.starts_with('/') { format!(" {text}") } else { text };
        self.say(Said { steer_ids, ..Said::default() }, text);
    }

    fn set_condition(&mut self, condition: Option<Condition>) -> bool {
        let condition = self.agent.messages.is_asking().then_some(Condition::Asking).or(condition);
        let was =
            self.agent.run.note(|progress| std::mem::replace(&mut progress.condition, condition));
        self.unsaved |= was != condition;
        was != condition
    }

    fn on_alarm(&mut self) -> ControlFlow<End> {
        match self.watchdog.ring(Instant::now()) {
            Alarm::GiveUp(why) => return Break(End::Failed(Failure::transient(why))),
            Alarm::Probe { stalled } => {
                if stalled && self.set_condition(Some(Condition::Stalled)) {
                    self.agent.transcript.note("stalled: the agent has been silent for a while");
                }
                self.process.order(AgentOrder::Probe);
            }
        }
        Continue(())
    }

    async fn on(&mut self, event: Event) -> ControlFlow<End> {
        let run = self.agent.run;
        if self.watchdog.notice(&event, Instant::now()) {
            self.set_condition(
                matches!(event, Event::Retrying { .. }).then_some(Condition::Retrying),
            );
        }
        self.agent.transcript.add(&event);
        self.follow_calls(&event);
        self.check_repeats(&event)?;
        match event {
            Event::Alive { model, context_window } => {
                if let Some(text) = self.opening.take() {
                    self.open(text);
                }
                run.note(|progress| {
                    let is_new = model.is_some() && model.as_ref() != progress.models_tried.last();
                    if is_new {
                        progress.models_tried.extend(model);
                    }
                    progress.context_window = context_window.or(progress.context_window);
                    self.unsaved |= is_new;
                });
            }
            Event::Accepted { id } => {
                self.busy = true;
                if let Some(said) = self.unheard.get_mut(&id) {
                    said.is_accepted = true;
                    said.steer_ids.iter().for_each(|&steer| run.inbox.accept(steer));
                }
            }
            Event::Rejected { id, error } => match self.unheard.remove(&id).unwrap_or_default() {
                said if said.is_prompt => return Break(End::Failed(error)),
                said => {
                    let refusal = Error::failed(format!("not delivered: {error}"));
                    said.steer_ids
                        .iter()
                        .for_each(|&steer| run.inbox.settle(steer, Err(refusal.clone())));
                }
            },
            Event::Heard { id } => {
                for steer in self.unheard.remove(&id).unwrap_or_default().steer_ids {
                    run.inbox.settle(steer, Ok(()));
                    self.agent.ending.on_steer();
                }
            }
            Event::Asking => self.busy = true,
            Event::Delta { text } if !text.is_empty() => {
                run.note(|p| self.agent.answer.stream(p.result.get_or_insert_default(), &text));
            }
            Event::Message(message) => self.on_message(&message).await,
            Event::ToolStart { name, summary, .. } => {
                self.spend(Usage { tools: 1, ..Usage::default() });
                run.note(|p| p.last_tool = Some(one_line(&format!("{name} {summary}"), 200)));
            }
            Event::Call { call, name, args } => {
                let messages = self.agent.messages;
                self.calls.push(
                    async move {
                        AgentOrder::Reply { call, result: messages.call(run, &name, args).await }
                    }
                    .boxed_local(),
                );
            }
            Event::Context { tokens, window } => {
                run.note(|p| {
                    p.context_tokens = Some(tokens);
                    p.context_window = window.or(p.context_window);
                });
            }
            Event::Misplaced { refusal } if self.refusals.insert(refusal.clone()) => {
                self.steer(Vec::new(), format!("[pi-bg] {refusal}"));
            }
            Event::Failed { error } => return Break(End::Failed(error)),
            Event::Pause => {
                self.paused = true;
                // Its workers, and others under the same budget, have spent while its tools ran.
                if self.agent.limits.reached.is_none() {
                    self.check_budget();
                }
            }
            Event::Spent { usage } => self.spend(usage),
            // pi classifies errors by their text, and would retry a 400 that mentions a timeout.
            Event::Retrying { error }
                if !matches!(error.class, FailureClass::Transient | FailureClass::NoKey) =>
            {
                return Break(End::Failed(error));
            }
            Event::Settled => self.busy = false,
            _ => return Continue(()),
        }
        self.move_on()
    }

    fn check_repeats(&mut self, event: &Event) -> ControlFlow<End> {
        match self.agent.repeats.notice(event, Instant::now()) {
            Some(repeats::RepeatRuling::Warn) => {
                self.steer(Vec::new(), repeats::WARNING.into());
                self.agent.repeats.unheard_warning = Some(self.agent.last_message_id);
                self.process.order(AgentOrder::Interrupt);
            }
            Some(repeats::RepeatRuling::Stop(why)) => {
                return Break(End::Finished(Outcome::partial(why)));
            }
            None => {}
        }
        Continue(())
    }

    fn spend(&mut self, more: Usage) {
        self.unsaved = true;
        limits::charge(self.agent.run, more);
        self.agent.run.note(|progress| *progress.usage.get_or_insert_default() += more);
    }

    async fn on_message(&mut self, message: &Message) {
        let is_turn = !matches!(message.stop, Stop::Error(_));
        self.spend(Usage { turns: is_turn.into(), ..message.usage });
        let mut fit = None;
        if message.is_answer()
            && let Some(schema) = self.agent.profile.output_schema.clone()
        {
            // Validate on another thread, since a schema can contain slow regular expressions.
            let answer = message.text.trim().to_owned();
            fit = Some(blocking::run(move || schema::validate(&schema, &answer)).await);
        }
        self.agent.ending.on_message(message, fit);
        self.agent.run.note(|progress| {
            if progress.result.is_some() || !message.text.trim().is_empty() {
                self.agent.answer.conclude(progress.result.get_or_insert_default(), message);
            }
            progress.context_tokens =
                Some(message.usage.tokens()).filter(|&n| n > 0).or(progress.context_tokens);
        });
        if message.stop == Stop::Tools {
            self.check_budget();
        }
    }

    fn check_budget(&mut self) {
        let AgentState { run, limits, .. } = self.agent;
        let turns = run.note(|progress| progress.usage.unwrap_or_default().turns);
        match limits.after_turn(turns, limits::exhausted(run)) {
            LimitRuling::GoOn => {}
            LimitRuling::WrapUp => {
                if let Some(warning) = limits.warning() {
                    self.steer(Vec::new(), warning);
                }
            }
            LimitRuling::Stop => self.out_of_grace = true,
        }
    }

    /// Once the agent has every message, lets it go on from a pause, or ends an idle run.
    fn move_on(&mut self) -> ControlFlow<End> {
        let AgentState { run, limits, ending, .. } = self.agent;
        if self.opening.is_some() || self.unheard.values().any(|said| !said.is_accepted) {
            return Continue(());
        }
        if std::mem::take(&mut self.paused) {
            if self.out_of_grace
                && let Some(limit) = &limits.reached
            {
                return Break(End::Finished(Outcome::partial(format!(
                    "it was stopped at {limit}"
                ))));
            }
            self.process.order(AgentOrder::Proceed);
        }
        if !self.busy {
            match run.note(|progress| ending.decide(limits.reached.as_deref(), progress)) {
                Ok(end) => return Break(end),
                Err(complaint) => {
                    self.agent.transcript.note(format!("the answer does not fit: {complaint}"));
                    self.open(briefing::fix(&complaint));
                }
            }
        }
        Continue(())
    }
}
