//! What each key does to the state, and what it asks of the loop.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::action::{Action, Verb};
use super::pager::{Movement, Pager};
use super::state::{Prompt, State, View};
use crate::error::{Error, Result};
use crate::job::Name;
use crate::ops;
use crate::text::clean;
use crate::view::overview;

const HELP: &str = "\
Move
  ↑ ↓  k j     select a job, or scroll
  PgUp PgDn    by a page; Home and End (g G) go to the first and the last
  ← →  h l     fold or unfold a job's parts
  Enter        open the job's output on the whole screen
  /            filter by name, state, kind, text, model, parent or directory
  Esc          go back, or clear the filter
The selected job
  a            attach to its pane; the pane's last line says how to come back
  s  S         steer it, which continues an ended agent; S interrupts it
  t            take over: pause it, and talk to its agent yourself
  x            stop it, and all that it started
  r  R         restart it; R gives it this terminal's environment
  z            dismiss it from what needs you
Its worktree
  d  c         show the diff; c has only what has changed since the last steer
  A  M         apply the work to the checkout, uncommitted; or merge it
  D            discard the worktree; the work stays in a git ref
The dashboard
  Ctrl-L       paint the screen again
  q  Ctrl-C    quit; the jobs go on";

pub enum Effect {
    Start(Action),
    Attach(Name),
    TakeOver(Name),
    Repaint,
    Quit,
}

pub fn handle(state: &mut State, event: &Event) -> Option<Effect> {
    if let Event::Key(key) = event {
        match (key.code, key.modifiers) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Some(Effect::Quit),
            (KeyCode::Char('l'), KeyModifiers::CONTROL) => return Some(Effect::Repaint),
            _ => state.message = None,
        }
    }
    let effect = match state.prompt.take() {
        Some(prompt) => answer(state, prompt, event),
        None => command(state, event.as_key_event()?).unwrap_or_else(|error| {
            state.message = Some(Err(error));
            None
        }),
    };
    // An impatient second press must not start a second job.
    effect.filter(|effect| !matches!(effect, Effect::Start(new) if state.under_way.contains(new)))
}

fn answer(state: &mut State, mut prompt: Prompt, event: &Event) -> Option<Effect> {
    match (&mut prompt, event.as_key_event().map(|key| key.code)) {
        (Prompt::Confirm(action, _), Some(KeyCode::Char('y' | 'Y'))) => {
            return Some(Effect::Start(action.clone()));
        }
        (Prompt::Steer { job, input, now }, Some(KeyCode::Enter)) => {
            let verb = Verb::Steer { text: input.value().to_owned(), now: *now };
            return Some(Effect::Start(Action { job: job.clone(), verb }));
        }
        (Prompt::Filter(_), Some(KeyCode::Esc)) => {
            state.list.set_filter("");
            return None;
        }
        (Prompt::Confirm(..), Some(_)) | (_, Some(KeyCode::Enter | KeyCode::Esc)) => return None,
        (Prompt::Confirm(..), None) => {}
        (Prompt::Steer { input, .. }, _) => edit(input, event),
        (Prompt::Filter(_), Some(KeyCode::Up)) => state.step(Movement::Rows(-1)),
        (Prompt::Filter(_), Some(KeyCode::Down)) => state.step(Movement::Rows(1)),
        (Prompt::Filter(input), _) => {
            edit(input, event);
            state.list.set_filter(input.value());
        }
    }
    state.prompt = Some(prompt);
    None
}

fn edit(input: &mut Input, event: &Event) {
    if let Event::Paste(text) = event {
        let pasted = clean(&text.trim_end().replace(['\r', '\n', '\t'], " "));
        // Insert it all at once, since each edit walks the whole text.
        let before = input.value().chars();
        let at = input.cursor();
        let all = before.clone().take(at).chain(pasted.chars()).chain(before.skip(at));
        *input = Input::new(all.collect());
        input.handle(InputRequest::SetCursor(at + pasted.chars().count()));
    } else {
        input.handle_event(event);
    }
}

fn command(state: &mut State, key: KeyEvent) -> Result<Option<Effect>> {
    if !(key.modifiers - KeyModifiers::SHIFT).is_empty() {
        return Ok(None);
    }
    match (key.code, &state.view) {
        (KeyCode::Up | KeyCode::Char('k'), _) => state.step(Movement::Rows(-1)),
        (KeyCode::Down | KeyCode::Char('j'), _) => state.step(Movement::Rows(1)),
        (KeyCode::PageUp, _) => state.step(Movement::Pages(-1)),
        (KeyCode::PageDown | KeyCode::Char(' '), _) => state.step(Movement::Pages(1)),
        (KeyCode::Home | KeyCode::Char('g'), _) => state.step(Movement::First),
        (KeyCode::End | KeyCode::Char('G'), _) => state.step(Movement::Last),
        (KeyCode::Left | KeyCode::Char('h'), View::Jobs) => state.list.fold(),
        (KeyCode::Right | KeyCode::Char('l'), View::Jobs) => state.list.unfold(),
        (KeyCode::Char('q'), View::Jobs) => return Ok(Some(Effect::Quit)),
        (KeyCode::Esc, View::Jobs) => state.list.set_filter(""),
        (KeyCode::Enter, View::Jobs) if state.list.selected().is_some() => {
            state.view = View::Output
        }
        (KeyCode::Esc | KeyCode::Enter | KeyCode::Left | KeyCode::Char('q' | 'h'), _)
        | (KeyCode::Char('?'), View::Help(_)) => state.close_view(),
        (KeyCode::Char('?'), _) => state.view = View::Help(Pager::at_start(HELP)),
        (KeyCode::Char('/'), View::Jobs) => {
            state.prompt = Some(Prompt::Filter(state.list.filter().into()));
        }
        (_, View::Help(_)) => {}
        (KeyCode::Char(letter), _) => return on_job(state, letter),
        _ => {}
    }
    Ok(None)
}

/// Whatever stops a job or changes files asks first.
fn on_job(state: &mut State, letter: char) -> Result<Option<Effect>> {
    let Some(job) = state.list.selected() else { return Ok(None) };
    let slug = job.name.slug();
    let action = |verb| Action { job: job.name.clone(), verb };
    let whole = overview::whole(&state.list.jobs, job).map(|whole| whole.name.slug());
    let apart = whole.map(|whole| format!(", apart from {whole}")).unwrap_or_default();
    let (verb, question) = match (letter, &job.workspace.worktree) {
        ('a', _) => return Ok(Some(Effect::Attach(job.name.clone()))),
        ('t', _) => return Ok(Some(Effect::TakeOver(job.name.clone()))),
        ('z', _) if job.is_interrupted() => {
            (Verb::Dismiss, format!("Dismiss {slug}, so that it is not recovered?"))
        }
        ('z', _) => return Ok(Some(Effect::Start(action(Verb::Dismiss)))),
        ('c', _) => {
            let since_steer = !matches!(state.view, View::Diff { since_steer: true, .. });
            return Ok(Some(Effect::Start(action(Verb::Diff { since_steer }))));
        }
        ('s' | 'S', _) => {
            // Refuse now, before the person types a message that could not be sent.
            ops::steer::check_open(job)?;
            state.prompt = Some(Prompt::Steer {
                job: job.name.clone(),
                input: Input::default(),
                now: letter == 'S',
            });
            return Ok(None);
        }
        ('x', _) if job.is_live() => (Verb::Stop, format!("Stop {slug}?")),
        ('x', _) => {
            return Err(Error::refused(format!("{slug} has already ended")).hint("r restarts it"));
        }
        ('R', _) => (
            Verb::Restart { new_env: true },
            format!("Run {slug} again{apart}, in this terminal's environment?"),
        ),
        ('r', _) if job.is_live() => {
            (Verb::Restart { new_env: false }, format!("Stop {slug} and run it again{apart}?"))
        }
        ('r', _) => (Verb::Restart { new_env: false }, format!("Run {slug} again{apart}?")),
        ('A', Some(tree)) if job.kept_worktree().is_some() => {
            (Verb::Apply, format!("Apply the work of {slug} to {}?", tree.checkout.display()))
        }
        ('M', Some(tree)) if job.kept_worktree().is_some() => {
            (Verb::Merge, format!("Merge the work of {slug} into {}?", tree.checkout.display()))
        }
        ('A' | 'M' | 'D', Some(_)) if job.is_live() => {
            return Err(Error::refused(format!("{slug} is still running in that worktree"))
                .hint("d shows its work so far"));
        }
        ('D', Some(tree)) if job.kept_worktree().is_some() => (
            Verb::Discard,
            format!("Discard the worktree of {slug} and the branch {}?", tree.branch),
        ),
        // With no worktree, ask for the diff, whose error explains why there is none.
        ('d' | 'A' | 'M' | 'D', _) => {
            return Ok(Some(Effect::Start(action(Verb::Diff { since_steer: false }))));
        }
        _ => return Ok(None),
    };
    state.prompt = Some(Prompt::Confirm(action(verb), question));
    Ok(None)
}
