//! Agent workers, with the real pi and a scripted model.

use std::time::Instant;

use serde_json::json;

use crate::support::model::Model;
use crate::support::pi::{Pi, set_up, with_model};
use crate::support::{Run, Sandbox};
use crate::{SAMPLES, compare_in, median_ms, proc_sum, time, warm};

pub fn measure() {
    let sandbox = warm();
    let model = Model::start(&sandbox);
    let ours = || {
        let began = Instant::now();
        let job = sandbox.task(&["go"]);
        let (request, took) = (model.next(), began.elapsed());
        request.say("ok");
        sandbox.wrapper_gone(&job);
        took
    };
    let bare = || {
        let began = Instant::now();
        let pi = Pi::start(&mut sandbox.command("pi"));
        pi.prompt("go");
        let (request, took) = (model.next(), began.elapsed());
        request.say("ok");
        pi.settles();
        pi.quit();
        took
    };
    compare_in(21, "launch to the first model request", 1.1, ours, ("bare pi", bare));

    let (installed, _model) = set_up();
    let start_up = |sandbox: &Sandbox| {
        let began = Instant::now();
        let pi = Pi::start(&mut sandbox.command("pi"));
        let (_, took) = (pi.ask(json!({"type": "get_state"})), began.elapsed());
        pi.quit();
        took
    };
    let (other, _model) = with_model();
    other.write(other.agent_dir.join("extensions/empty.ts"), "export default () => {};");
    let (packaged, _model) = with_model();
    packaged.use_registry();
    packaged.sh("pi install npm:pi-bg");
    let floor = || ("an empty one", || start_up(&other));
    compare_in(61, "pi's start-up with the package", 1.04, || start_up(&packaged), floor());
    compare_in(61, "pi's start-up after pi-bg install", 1.04, || start_up(&installed), floor());

    let job = sandbox.task(&["go"]);
    let _thinking = model.next();
    let steers =
        (0..SAMPLES - 2).map(|_| time(&mut sandbox.bg(&["steer", &job, "hello"]))).collect();
    println!("{:36} {:6.2} ms (target: 10 ms)", "a steer is in pi's hands", median_ms(steers));
    sandbox.run(&["kill", &job]).ok();

    let job = sandbox.bg(&["task", "go"]).env("PI_BG_LINGER", "60").run().ok();
    for turn in 0..100 {
        let mut request = model.next();
        (0..1000).for_each(|n| request.begin(&format!("word {n} of a long and rambling turn\n")));
        // An agent that only repeats one call would be stopped.
        request.call("bash", json!({"command": format!("seq {turn} {}", turn + 1999)}));
    }
    model.next().say("done");
    let record = sandbox.ended(&job);
    assert_eq!(record["status"], "done");
    let memory = |label| proc_sum(&record["pid"].to_string(), "status", label);
    let (title, peak, own) = ("a wrapper after 100,000 events", memory("VmHWM"), memory("RssAnon"));
    println!("{title:36} {peak} KB at its peak (target: 10,000 KB), {own} KB its own");
}
