//! What it costs a quick call of pi's own `bash` tool that it could have been moved.

use std::time::Instant;

use serde_json::json;

use crate::support::pi::{Pi, set_up};
use crate::{SAMPLES, median_ms};

pub fn measure() {
    let sides = [json!(600), json!("off")].map(|after| {
        let (sandbox, model) = set_up();
        sandbox.configure(json!({"background_after": after}));
        let pi = Pi::start(&mut sandbox.command("pi"));
        pi.prompt("go");
        (pi, model, sandbox)
    });
    let mut requests = sides.each_ref().map(|(_, model, _)| Some(model.next()));
    let mut call = |side: usize| {
        let began = Instant::now();
        requests[side].take().unwrap().bash("true");
        requests[side] = Some(sides[side].1.next());
        began.elapsed()
    };
    let (ours, plain) = (0..SAMPLES).map(|_| (call(0), call(1))).unzip();
    let [ours, plain] = [ours, plain].map(median_ms);
    let title = "a bash call, to the next request";
    println!(
        "{title:36} {ours:6.2} ms {:>12} {plain:6.2} ms {:+6.2} ms (target: 15 ms)",
        "pi's own",
        ours - plain
    );
}
