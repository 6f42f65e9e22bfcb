//! Agent jobs, with the real pi as the worker. Only the model is scripted.

mod failures;
mod in_pi;
mod interrupting;
mod limits;
mod queue;
mod results;
mod running;
mod sessions;
mod steering;
