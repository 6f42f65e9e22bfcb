//! One run of an agent's process: what each event means for the job, and when the run is over.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use tokio::time::{Instant, sleep_until};

use super::budget::Ruling;
use super::event::{Event, Message, Order, Protocol, Stop};
use super::process::Process;
use super::vigil::{Alarm, Vigil};
use super::{Agent, briefing};
use crate::error::{Error, Result};
use crate::job::fault::Fault;
use crate::job::text::one_line;
use crate::job::{Condition, Outcome, Usage, schema};
use crate::worker::inbox::LetterId;

pub enum End {
    Finished(Outcome),
    /// Its words decide whether there is another attempt.
    Failed(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Said {
    /// The prompt, or our own request to go on or to mend the answer.
    Prompt,
    Warning,
    Steer(LetterId),
}

struct Attempt<'a, 'run> {
    agent: &'a mut Agent<'run>,
    process: Process<'a>,
    vigil: Vigil,
    /// The messages that the model has yet to hear.
    unheard: HashMap<u64, Said>,
    /// How many of those the agent has neither accepted nor rejected.
    unanswered: usize,
    busy: bool,
    last_stop: Option<Stop>,
    unsaved: bool,
}

pub async fn run(agent: &mut Agent<'_>, protocol: &impl Protocol, resumes: u32) -> Result<End> {
    let run = agent.run;
    let process = Process::start(run, protocol, agent.profile.model_after(resumes))?;
    run.note(|progress| {
        *progress.attempts.get_or_insert(0) += 1;
        progress.usage.get_or_insert_default();
        progress.condition = None;
    });
    let mut attempt = Attempt {
        agent,
        process,
        vigil: Vigil::new(&run.settings, Instant::now()),
        unheard: HashMap::new(),
        unanswered: 0,
        busy: false,
        last_stop: None,
        unsaved: true,
    };
    attempt.process.order(Order::Probe);
    let prompt = if protocol.remembers_prompt() { briefing::CONTINUE } else { run.plan.work() };
    attempt.say(Said::Prompt, prompt.to_owned());
    run.inbox.open();

    let end = attempt.follow().await;
    let Attempt { agent, process, .. } = attempt;
    agent.transcript.break_off();
    run.note(|progress| progress.result.as_mut().map(|result| agent.answer.break_off(result)));
    if let End::Finished(_) = end {
        run.close_inbox();
    }
    run.save();
    process.end(run.settings.kill_grace).await;
    Ok(end)
}

impl Attempt<'_, '_> {
    async fn follow(&mut self) -> End {
        let run = self.agent.run;
        loop {
            // Not in the midst of a burst, which would write the record once for each event.
            if !self.process.has_events() && std::mem::take(&mut self.unsaved) {
                run.save();
            }
            // A steer that overtook the prompt would start the run in its place.
            let takes_steers = !self.unheard.values().any(|said| *said == Said::Prompt);
            let flow = tokio::select! {
                biased;
                letter = run.inbox.next(), if takes_steers => self.steer(letter),
                event = self.process.next() => match event {
                    Ok(event) => self.on(event),
                    Err(death) => Break(End::Failed(death)),
                },
                () = sleep_until(self.vigil.due()) => self.on_alarm(),
            };
            if let Break(end) = flow {
                return end;
            }
        }
    }

    fn say(&mut self, said: Said, text: String) {
        self.agent.last_message_id += 1;
        let id = self.agent.last_message_id;
        if said != Said::Prompt {
            self.agent.transcript.steer(id, &text);
        }
        self.unheard.insert(id, said);
        self.unanswered += 1;
        self.process.order(Order::Say { id, text });
    }

    fn steer(&mut self, (letter, text): (LetterId, String)) -> ControlFlow<End> {
        // The space keeps an agent from taking a path, say, for one of its commands.
        self.say(
            Said::Steer(letter),
            if text.starts_with('/') { format!(" {text}") } else { text },
        );
        Continue(())
    }

    fn set_condition(&mut self, condition: Option<Condition>) -> bool {
        let was =
            self.agent.run.note(|progress| std::mem::replace(&mut progress.condition, condition));
        self.unsaved |= was != condition;
        was != condition
    }

    fn on_alarm(&mut self) -> ControlFlow<End> {
        match self.vigil.ring(Instant::now()) {
            Alarm::GiveUp(why) => return Break(End::Failed(why)),
            Alarm::Probe { stalled } => {
                if stalled && self.set_condition(Some(Condition::Stalled)) {
                    self.agent.transcript.note("stalled: the agent has been silent for a while");
                }
                self.process.order(Order::Probe);
            }
        }
        Continue(())
    }

    fn on(&mut self, event: Event) -> ControlFlow<End> {
        let run = self.agent.run;
        if self.vigil.notice(&event, Instant::now()) {
            self.set_condition(
                matches!(event, Event::Retrying { .. }).then_some(Condition::Retrying),
            );
        }
        self.agent.transcript.add(&event);
        match event {
            Event::Alive { model, context_window } => run.note(|progress| {
                let is_new = model.is_some() && model.as_ref() != progress.models_tried.last();
                progress.models_tried.extend(model.filter(|_| is_new));
                progress.context_window = context_window.or(progress.context_window);
                self.unsaved |= is_new;
            }),
            Event::Accepted { id } => {
                (self.unanswered, self.busy) = (self.unanswered.saturating_sub(1), true);
                if let Some(Said::Steer(letter)) = self.unheard.get(&id) {
                    run.inbox.accept(*letter);
                }
            }
            Event::Rejected { id, error } => {
                self.unanswered = self.unanswered.saturating_sub(1);
                match self.unheard.remove(&id) {
                    Some(Said::Prompt) => return Break(End::Failed(error)),
                    Some(Said::Steer(letter)) => {
                        run.inbox
                            .settle(letter, Err(Error::failed(format!("not delivered: {error}"))));
                    }
                    _ => {}
                }
                return self.conclude_if_idle();
            }
            Event::Heard { id } => match self.unheard.remove(&id) {
                Some(Said::Steer(letter)) => run.inbox.settle(letter, Ok(())),
                // An earlier attempt's warning may not have got through.
                Some(Said::Prompt) => self.warn(),
                _ => {}
            },
            Event::Asking => self.busy = true,
            Event::Delta { text } if !text.is_empty() => {
                run.note(|p| self.agent.answer.stream(p.result.get_or_insert_default(), &text));
            }
            Event::Message(message) => return self.on_message(message),
            Event::ToolStart { name, summary } => {
                self.spend(Usage { tools: 1, ..Usage::default() });
                run.note(|p| p.last_tool = Some(one_line(&format!("{name} {summary}"), 200)));
            }
            Event::Spent { usage } => drop(self.spend(usage)),
            // pi judges by words, and would retry a 400 that mentions a timeout.
            Event::Retrying { error } if Fault::of(&error) == Fault::Lasting => {
                return Break(End::Failed(error));
            }
            Event::Settled => {
                self.busy = false;
                return self.conclude_if_idle();
            }
            _ => {}
        }
        Continue(())
    }

    /// Returns the new total.
    fn spend(&mut self, more: Usage) -> Usage {
        self.unsaved = true;
        self.agent.run.note(|progress| {
            let usage = progress.usage.get_or_insert_default();
            *usage += more;
            *usage
        })
    }

    fn warn(&mut self) {
        if let Some(warning) = self.agent.budget.warning() {
            self.say(Said::Warning, warning);
        }
    }

    fn on_message(&mut self, message: Message) -> ControlFlow<End> {
        let is_turn = !matches!(message.stop, Stop::Error(_));
        let total = self.spend(Usage { turns: is_turn.into(), ..message.usage });
        self.agent.run.note(|progress| {
            if progress.result.is_some() || !message.text.trim().is_empty() {
                self.agent.answer.conclude(progress.result.get_or_insert_default(), &message);
            }
            progress.context_tokens =
                Some(message.usage.tokens()).filter(|&n| n > 0).or(progress.context_tokens);
        });
        if *self.last_stop.insert(message.stop) != Stop::Tools {
            return Continue(());
        }
        let pending = self.unheard.values().any(|said| *said == Said::Warning);
        match self.agent.budget.after_turn(&total, pending) {
            Ruling::GoOn => {}
            Ruling::WrapUp => self.warn(),
            Ruling::Stop => {
                let limit = self.agent.budget.reached.as_deref().unwrap_or_default();
                return Break(End::Finished(Outcome::partial(format!(
                    "it was stopped at {limit}"
                ))));
            }
        }
        Continue(())
    }

    fn conclude_if_idle(&mut self) -> ControlFlow<End> {
        if self.busy || self.unanswered > 0 {
            return Continue(());
        }
        let outcome = match (self.last_stop.clone(), self.agent.budget.reached.as_deref()) {
            (Some(Stop::Error(why)), _) => return Break(End::Failed(why)),
            (_, Some(limit)) => Outcome::partial(format!("it was told to wrap up at {limit}")),
            (Some(Stop::Cut(why)), _) if self.agent.answer.exists() => Outcome::partial(why),
            (Some(Stop::Cut(why)), _) => Outcome::failed(why),
            _ if !self.agent.answer.exists() => {
                Outcome::failed("the agent ended with an empty answer")
            }
            _ => return self.check_answer(),
        };
        Break(End::Finished(outcome))
    }

    fn check_answer(&mut self) -> ControlFlow<End> {
        let run = self.agent.run;
        if let Some(schema) = &self.agent.profile.output_schema {
            match run.note(|p| schema::validate(schema, p.result.as_deref().unwrap_or_default())) {
                Ok(json) => run.note(|progress| progress.result_json = Some(json)),
                Err(complaint) if std::mem::replace(&mut self.agent.mended, true) => {
                    let why = format!("its answer does not fit the output schema: {complaint}");
                    return Break(End::Finished(Outcome::partial(why)));
                }
                Err(complaint) => {
                    self.agent
                        .transcript
                        .note(format!("the answer does not fit the schema: {complaint}"));
                    self.say(Said::Prompt, briefing::mend(&complaint));
                    return Continue(());
                }
            }
        }
        Break(End::Finished(Outcome::exited(0)))
    }
}
