use proptest::prelude::*;

use super::*;
use crate::undo::Seen;

const FILES: usize = 3;

/// Files named by number, where every write has bytes that no other write has.
#[derive(Default)]
struct World {
    files: BTreeMap<PathBuf, State>,
    captures: Vec<Capture>,
    writes: usize,
    /// What each file was when someone other than the agent last wrote it.
    persons: BTreeMap<PathBuf, State>,
}

#[derive(Debug, Clone)]
enum Event {
    /// One message's calls, each of which writes a file or removes it.
    Agent(Vec<(usize, bool)>),
    Failed(usize),
    Blocked(usize),
    Person(usize),
    PersonDuringBlocked(usize),
    PersonDuringDialog(usize),
    Crash {
        file: usize,
        wrote: bool,
    },
}

fn path(file: usize) -> PathBuf {
    file.to_string().into()
}

impl World {
    /// The last file does not exist at first.
    fn after(events: &[Event]) -> Self {
        let mut world = Self::default();
        (0..FILES - 1).for_each(|file| world.person(file));
        events.iter().for_each(|event| world.play(event));
        world
    }

    fn state(&self, path: &Path) -> State {
        self.files.get(path).cloned().unwrap_or(State::Absent)
    }

    fn write(&mut self, file: usize) {
        self.writes += 1;
        self.files.insert(path(file), State::File { hash: self.writes.to_string(), mode: 0o644 });
    }

    fn person(&mut self, file: usize) {
        self.write(file);
        self.persons.insert(path(file), self.state(&path(file)));
    }

    fn chmod(&mut self, file: usize, new: u32) {
        if let Some(State::File { mode, .. }) = self.files.get_mut(&path(file)) {
            *mode = new;
        }
    }

    /// With two files, the call is a move.
    fn capture(&mut self, call: usize, moment: Moment, files: &[usize]) {
        let see = |&file: &usize| {
            let state = match moment {
                Moment::Disturbed => State::Unknown(Obstacle::ChangedDuring),
                _ => self.state(&path(file)),
            };
            Seen { path: path(file), state, missing_dirs: Vec::new(), moved: files.len() > 1 }
        };
        let files = files.iter().map(see).collect();
        self.captures.push(Capture { session: "s".into(), call: call.to_string(), moment, files });
    }

    fn call(&mut self, files: &[usize], during: impl FnOnce(&mut Self), end: Option<Moment>) {
        self.capture(0, Moment::Before, files);
        during(self);
        if let Some(end) = end {
            self.capture(0, end, if end == Moment::Blocked { &[] } else { files });
        }
    }

    fn play(&mut self, event: &Event) {
        match *event {
            Event::Agent(ref calls) => {
                for (call, &(file, _)) in calls.iter().enumerate() {
                    self.capture(call, Moment::Before, &[file]);
                }
                for (call, &(file, removes)) in calls.iter().enumerate() {
                    self.write(file);
                    self.files.retain(|other, _| !removes || *other != path(file));
                    self.capture(call, Moment::Done, &[file]);
                }
            }
            Event::Failed(file) => self.call(&[file], |_| {}, Some(Moment::Failed)),
            Event::Blocked(file) => self.call(&[file], |_| {}, Some(Moment::Blocked)),
            Event::Person(file) => self.person(file),
            Event::PersonDuringBlocked(file) => {
                self.call(&[file], |world| world.person(file), Some(Moment::Blocked));
            }
            Event::PersonDuringDialog(file) => {
                self.call(&[file], |world| world.person(file), Some(Moment::Disturbed));
            }
            Event::Crash { file, wrote: true } => self.call(&[file], |w| w.write(file), None),
            Event::Crash { file, wrote: false } => self.call(&[file], |_| {}, None),
        }
    }

    fn plan(&self) -> Vec<UndoStep> {
        make(&self.captures, |path| self.state(path), |_| true)
    }

    fn undo(&mut self, most_steps: usize) {
        for step in self.plan().into_iter().take(most_steps) {
            self.files.extend(step.goal.map(|goal| (step.path, goal)));
        }
        self.files.retain(|_, state| *state != State::Absent);
    }
}

fn by_the_agent() -> impl Strategy<Value = Event> {
    let calls = prop::collection::vec((0..FILES, prop::bool::weighted(0.2)), 1..4);
    prop_oneof![
        4 => calls.prop_map(Event::Agent),
        1 => (0..FILES).prop_map(Event::Failed),
        1 => (0..FILES).prop_map(Event::Blocked),
    ]
}

fn any_events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        8 => by_the_agent(),
        3 => (0..FILES).prop_map(Event::Person),
        1 => (0..FILES).prop_map(Event::PersonDuringBlocked),
        1 => (0..FILES).prop_map(Event::PersonDuringDialog),
        1 => (0..FILES, any::<bool>()).prop_map(|(file, wrote)| Event::Crash { file, wrote }),
    ];
    prop::collection::vec(event, 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn what_the_agent_did_alone_is_taken_back_whole(
        events in prop::collection::vec(by_the_agent(), 0..12),
    ) {
        let mut world = World::after(&events);
        prop_assert!(world.plan().iter().all(|step| step.obstacle.is_none()));
        world.undo(FILES);
        prop_assert_eq!(world.files, World::after(&[]).files);
    }

    #[test]
    fn no_file_goes_back_past_a_persons_last_write(events in any_events()) {
        let world = World::after(&events);
        let number = |state: &State| match state {
            State::File { hash, .. } => hash.parse::<usize>().ok(),
            _ => None,
        };
        for step in world.plan() {
            let (Some(goal), Some(persons)) = (&step.goal, world.persons.get(&step.path)) else {
                continue;
            };
            prop_assert_ne!(&step.now, persons);
            prop_assert!(number(goal) >= number(persons), "{:?}", step);
        }
    }

    #[test]
    fn a_file_that_is_not_put_back_whole_is_reported(events in any_events()) {
        for step in World::after(&events).plan() {
            prop_assert_eq!(step.obstacle.is_none(), step.goal == Some(step.original));
        }
    }

    #[test]
    fn an_undo_that_is_cut_short_and_repeated_ends_the_same(events in any_events(), cut in 0..=FILES) {
        let mut once = World::after(&events);
        let mut twice = World::after(&events);
        once.undo(FILES);
        twice.undo(cut);
        twice.undo(FILES);
        prop_assert_eq!(once.files, twice.files);
    }
}

#[test]
fn a_mode_that_someone_else_set_stays_and_one_that_the_agent_set_goes() {
    let mut world = World::after(&[Event::Agent(vec![(0, false)])]);
    world.chmod(0, 0o755);
    world.call(&[1], |world| world.chmod(1, 0o600), Some(Moment::Done));
    world.undo(FILES);
    assert_eq!(world.state(&path(0)), State::File { hash: "1".into(), mode: 0o755 });
    assert_eq!(world.state(&path(1)), State::File { hash: "2".into(), mode: 0o644 });
}

#[test]
fn a_moved_file_goes_only_after_it_is_back_where_it_came_from() {
    let mut world = World::after(&[]);
    let rename = |world: &mut World| {
        let state = world.files.remove(&path(1)).unwrap();
        world.files.insert(path(0), state);
    };
    world.call(&[1, 0], rename, Some(Moment::Done));
    let order: Vec<_> = world.plan().into_iter().map(|step| step.path).collect();
    assert_eq!(order, [path(1), path(0)]);

    let steps = make(&world.captures, |path| world.state(path), |hash| hash != "2");
    let verdicts: Vec<_> = steps.into_iter().map(|step| (step.goal, step.obstacle)).collect();
    assert_eq!(verdicts, [(None, Some(Obstacle::Expired)), (None, Some(Obstacle::Moved))]);
}
